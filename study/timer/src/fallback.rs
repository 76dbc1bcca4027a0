//! A collective that the cards do not do. The simulator times the baseline's messages, and relays the blocks.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::atomic::Ordering;

use netfold_abi::{Blocks, Buffer, CollectiveArgs, CollectiveData, Handle, Handles, Held, Mpi};
use netfold_trace::action::{Action, ByteBuf, Pattern};
use netfold_trace::timer::{Exchange, ExchangeId, Request};
use netfold_wire::Collective;
use netfold_wire::control::FoldScope;

use crate::communicators::Communicator;
use crate::messages::pack;
use crate::requests::{Operation, Pending, Target};
use crate::timer::Timer;

/// Which blocks a rank gives and takes.
#[derive(Default)]
struct Plan {
    /// No block, one for all ranks, or one for each.
    gives: Vec<Buffer>,
    sources: Range<usize>,
    /// A buffer for each source's block, or one for their fold by `op`.
    targets: Vec<Buffer>,
    op: Option<Handle>,
    root: usize,
    /// As in [`Pattern::Regular`]. `None` where ranks do not know each other's sizes.
    bytes: Option<u64>,
}

/// Where a rank's blocks go, once they have come.
pub struct Delivery {
    targets: Vec<Target>,
    op: Option<Handle>,
    _held: Held,
    /// Set if other ranks need the same fold.
    shared_as: Option<ExchangeId>,
}

/// `None` for arguments that MPI should refuse.
fn plan(mpi: &Mpi, data: CollectiveData, rank: usize, ranks: usize) -> Option<Plan> {
    use CollectiveData::*;
    let as_rank = |root: c_int| usize::try_from(root).ok().filter(|&root| root < ranks);
    let or_in_place = |send: Buffer, own: Buffer| if mpi.is_in_place(&send) { own } else { send };
    let size = |buffer: Buffer| {
        if buffer.count() == 0 {
            Some(0)
        } else {
            Some(mpi.size(&buffer)? as u64)
        }
    };
    let total = |blocks: &[Buffer]| blocks.iter().map(|&block| size(block)).sum::<Option<u64>>();
    let consecutive = |buffer: Buffer, counts: &mut dyn Iterator<Item = i64>| {
        size(buffer.with_count(1))?;
        let place = |first: &mut i64, count| {
            Some(mpi.items(buffer, std::mem::replace(first, *first + count), count))
        };
        Some(Vec::from_iter(counts.scan(0, place)))
    };
    let equal = |buffer: Buffer| match buffer.count() {
        0 => Some(vec![Buffer::NONE; ranks]),
        count => consecutive(buffer, &mut std::iter::repeat_n(count, ranks)),
    };
    let varied = |buffer, counts, displs| mpi.blocks(Blocks::of(buffer, counts, displs), ranks);
    let gather = |send, targets: Vec<Buffer>, root, bytes| Plan {
        gives: vec![
            targets
                .get(rank)
                .map_or(send, |&own| or_in_place(send, own)),
        ],
        sources: 0..targets.len(),
        targets,
        op: None,
        root,
        bytes,
    };
    let scatter = |gives, receive: Buffer, root: usize, takes: bool, bytes| Plan {
        gives,
        sources: root..root + usize::from(takes),
        targets: Vec::from_iter(takes.then_some(receive)),
        op: None,
        root,
        bytes,
    };
    let fold = |gives: Vec<Buffer>, receive: Buffer, op, sources: Range<usize>, root| {
        Some(Plan {
            bytes: Some(total(&gives)?),
            gives,
            targets: Vec::from_iter((!sources.is_empty()).then_some(receive)),
            sources,
            op: Some(op),
            root,
        })
    };
    let all_to_all = |gives: Option<Vec<Buffer>>, targets: Vec<Buffer>, bytes| Plan {
        gives: gives.unwrap_or_else(|| targets.clone()),
        sources: 0..ranks,
        targets,
        bytes,
        ..Plan::default()
    };
    let all = |block| Some(Some(size(block)? * ranks as u64));
    Some(match data {
        Barrier => Plan {
            bytes: Some(0),
            ..Plan::default()
        },
        Bcast(buffer, root) => {
            let (root, bytes) = (as_rank(root)?, Some(size(buffer)?));
            scatter(
                Vec::from_iter((root == rank).then_some(buffer)),
                buffer,
                root,
                root != rank,
                bytes,
            )
        }
        Reduce(send, receive, op, root) => {
            let root = root.map_or(Some(None), |root| as_rank(root).map(Some))?;
            let sources = 0..if root.is_none_or(|root| root == rank) {
                ranks
            } else {
                0
            };
            fold(
                vec![or_in_place(send, receive)],
                receive,
                op,
                sources,
                root.unwrap_or(0),
            )?
        }
        Scan(send, receive, op, scope) => {
            let sources = 0..rank + usize::from(scope == FoldScope::Inclusive);
            fold(vec![or_in_place(send, receive)], receive, op, sources, 0)?
        }
        ReduceScatter(send, receive, op, counts) => {
            let input = or_in_place(send, receive);
            let gives = match counts {
                Some(counts) => consecutive(input, &mut counts.of(ranks)?)?,
                None => equal(input.with_count(receive.count()))?,
            };
            let own = receive.with_count(gives[rank].count());
            fold(gives, own, op, 0..ranks, 0)?
        }
        Gather(send, _, Some(root)) if as_rank(root)? != rank => {
            gather(send, Vec::new(), root as usize, all(send)?)
        }
        Gather(send, receive, root) => gather(
            send,
            equal(receive)?,
            root.unwrap_or(0) as usize,
            all(receive)?,
        ),
        Gatherv(send, .., Some(root)) if as_rank(root)? != rank => {
            gather(send, Vec::new(), root as usize, None)
        }
        Gatherv(send, receive, counts, displs, root) => {
            let targets = varied(receive, counts, displs)?;
            let bytes = Some(total(&targets)?).filter(|_| root.is_none());
            gather(send, targets, root.unwrap_or(0) as usize, bytes)
        }
        Scatter(_, receive, root) if as_rank(root)? != rank => {
            scatter(Vec::new(), receive, root as usize, true, all(receive)?)
        }
        Scatter(send, receive, _) => scatter(
            equal(send)?,
            receive,
            rank,
            !mpi.is_in_place(&receive),
            all(send)?,
        ),
        Scatterv(_, receive, .., root) if as_rank(root)? != rank => {
            scatter(Vec::new(), receive, root as usize, true, None)
        }
        Scatterv(send, receive, counts, displs, _) => scatter(
            varied(send, counts, displs)?,
            receive,
            rank,
            !mpi.is_in_place(&receive),
            None,
        ),
        Alltoall(send, receive) => {
            let gives = if mpi.is_in_place(&send) {
                None
            } else {
                Some(equal(send)?)
            };
            all_to_all(gives, equal(receive)?, all(receive)?)
        }
        Alltoallv(send, receive) => {
            let gives = if mpi.is_in_place(&send.buffer) {
                None
            } else {
                Some(mpi.blocks(send, ranks)?)
            };
            all_to_all(gives, mpi.blocks(receive, ranks)?, None)
        }
    })
}

impl Plan {
    /// Empty blocks are not sent.
    fn pattern(&self, mpi: &Mpi, collective: Collective, rank: usize) -> Pattern {
        let Some(bytes) = self.bytes else {
            let messages = |first: usize, blocks: &[Buffer]| {
                let sized = (first as u32..).zip(blocks.iter().map(|block| mpi.bytes(block)));
                sized
                    .filter(|&(peer, bytes)| peer as usize != rank && bytes > 0)
                    .collect()
            };
            return Pattern::Direct {
                sends: messages(
                    self.root * usize::from(collective == Collective::Gather),
                    &self.gives,
                ),
                receives: messages(self.sources.start, &self.targets),
            };
        };
        let root = self.root as u32;
        Pattern::Regular {
            collective,
            root,
            bytes,
        }
    }
}

impl Timer {
    pub fn fall_back(&mut self, comm: &Communicator, args: &CollectiveArgs) -> Option<()> {
        self.start_fallback(comm, args.data, args.request)
    }

    pub fn barrier(&mut self, comm: &Communicator) {
        self.start_fallback(comm, CollectiveData::Barrier, None);
    }

    fn start_fallback(
        &mut self,
        comm: &Communicator,
        data: CollectiveData,
        place: Option<Handles>,
    ) -> Option<()> {
        let (mpi, rank, ranks, collective) =
            (self.mpi, comm.rank, comm.members.len(), data.collective());
        let plan = plan(mpi, data, rank, ranks)?;
        let gives = plan.gives.iter().map(|&block| pack(mpi, block));
        let (gives, request) = (gives.collect::<Option<Vec<_>>>()?, self.requests.next_id());
        let (id, bytes) = (
            (comm.id, comm.fallbacks.fetch_add(1, Ordering::Relaxed)),
            gives.iter().map(|block| block.len()).sum(),
        );
        let exchange = Exchange {
            id,
            request,
            rank: rank as u32,
            ranks: ranks as u32,
            gives,
            sources: plan.sources.start as u32..plan.sources.end as u32,
        };
        self.simulator.queue(Request::Exchange(exchange), bytes);
        let (comm, pattern) = (comm.id, plan.pattern(mpi, collective, rank));
        self.simulator.tell(
            Action::Fallback {
                request,
                comm,
                pattern,
            },
            0,
        );
        let target = |buffer| Target::new(mpi, buffer, place.is_none());
        let delivery = Delivery {
            targets: plan.targets.into_iter().map(target).collect(),
            op: plan.op,
            _held: mpi.hold(None, plan.op),
            shared_as: (collective == Collective::Allreduce).then_some(id),
        };
        self.begin(
            Operation::Pending(request, Pending::Fallback(delivery)),
            place,
        );
        Some(())
    }

    pub fn deliver(&mut self, delivery: Delivery, mut blocks: Vec<ByteBuf>) {
        let mpi = self.mpi;
        if let (Some(op), [first, _, ..]) = (delivery.op, &blocks[..])
            && !first.is_empty()
        {
            let inputs = Vec::from_iter(blocks.iter().map(|block| &block[..]));
            let result = mpi.fold_packed(op, delivery.targets[0].buffer, &inputs);
            let failed = |code| {
                mpi.abort(format!(
                    "MPI refused the op or the datatype of a reduction, with code {code}"
                ))
            };
            blocks = vec![result.unwrap_or_else(failed).into()];
            if let Some(id) = delivery.shared_as {
                self.simulator
                    .queue(Request::Folded(id, blocks[0].clone()), blocks[0].len());
            }
        }
        for (target, block) in delivery.targets.into_iter().zip(blocks) {
            target.fill(mpi, &block);
        }
    }
}
