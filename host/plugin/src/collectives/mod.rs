//! Turns each of MPI's collectives into a [`CallSpec`]: the ranges of one vector that a rank sends and
//! receives.
//!
//! Each function returns MPI's code for a call that it handled, or the reason to fall back to the library. In
//! a correct program, a reason depends only on what is the same on all ranks. For a call without arithmetic,
//! that is the number of bytes and never the datatype.

mod broadcast;
mod gather;
mod reduce;
mod reduction;

use std::ffi::c_int;

use netfold_abi::{Buffer, CollectiveArgs, CollectiveData, Mpi};
use netfold_driver::CallSpec;
use netfold_wire::tally::Reason;

use self::reduce::{Recipients, reduce};
use crate::communicator::Communicator;
use crate::job::{Input, Job, Output};
use crate::requests;

pub type Outcome = Result<c_int, Reason>;

/// One collective call that the program has made.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub mpi: &'static Mpi,
    pub args: &'a CollectiveArgs,
}

impl Invocation<'_> {
    fn with_comm(self, job: impl FnOnce(&mut Communicator) -> Outcome) -> Outcome {
        if self.args.request.is_some_and(|place| place.is_null()) {
            return Err(Reason::InvalidArgument);
        }
        Communicator::with(self.mpi, self.args.comm, job)
    }

    /// `data` is called only once the call is sure to be offloaded, so that a fallback packs nothing.
    fn offload(
        self,
        comm: &mut Communicator,
        spec: CallSpec,
        data: impl FnOnce(&CallSpec) -> Result<(Input, Output), Reason>,
    ) -> Outcome {
        let (collective, request) = (self.args.data.collective(), self.args.request);
        let (group, number) = comm.group_for(self.mpi, collective, &spec, request.is_none())?;
        let (input, output) = data(&spec)?;
        let mut job = Job {
            spec,
            input,
            output,
        };
        let Some(place) = request else {
            group.run(self.mpi, &mut job, number);
            return Ok(job.finish(self.mpi).err().unwrap_or(0));
        };
        requests::add(self.mpi, place, group.start(job, number));
        Ok(0)
    }

    /// The bytes of a buffer.
    fn size(self, buffer: &Buffer) -> Result<usize, Reason> {
        let in_place = self.mpi.is_in_place(buffer);
        let size = self.mpi.size(buffer).filter(|_| !in_place);
        size.ok_or(Reason::InvalidArgument)
    }

    /// Checks that a rank's two descriptions of its own block agree.
    fn expect_size(self, buffer: &Buffer, size: usize) -> Result<(), Reason> {
        (self.size(buffer)? == size)
            .then_some(())
            .ok_or(Reason::InvalidArgument)
    }
}

#[inline]
pub fn offload(mpi: &'static Mpi, args: &CollectiveArgs) -> Outcome {
    use {CollectiveData::*, Recipients::*};
    let call = Invocation { mpi, args };
    match args.data {
        _ if !args.is_offloadable() => Err(Reason::UnsupportedCollective),
        Barrier => call
            .with_comm(|comm| call.offload(comm, CallSpec::barrier(), |_| Ok(Default::default()))),
        Bcast(buffer, root) => broadcast::bcast(call, buffer, root),
        Scatter(send, receive, root) => broadcast::scatter(call, send, receive, root),
        Reduce(send, receive, op, root) => reduce(call, send, receive, op, Root(root)),
        Scan(send, receive, op, scope) => reduce(call, send, receive, op, Prefix(scope)),
        ReduceScatter(send, receive, op, counts) => reduce(call, send, receive, op, Blocks(counts)),
        Gather(send, receive, root) => gather::gather(call, send, receive, root),
        Gatherv(send, receive, counts, displs, None) => {
            gather::allgatherv(call, send, receive, counts, displs)
        }
        Alltoall(send, receive) => gather::alltoall(call, send, receive),
        Gatherv(..) | Scatterv(..) | Alltoallv(..) => Err(Reason::UnsupportedCollective),
    }
}

fn is_root(comm: &Communicator, root: c_int) -> Result<bool, Reason> {
    let root = usize::try_from(root).ok().filter(|&root| root < comm.size);
    Ok(root.ok_or(Reason::InvalidArgument)? == comm.rank)
}

/// The length of a vector of `blocks` blocks. Any rank may need to pack it, so the length must fit an int.
fn vector_len(block: usize, blocks: usize) -> Result<usize, Reason> {
    match block.saturating_mul(blocks) {
        0 => Err(Reason::Empty),
        bytes if bytes > c_int::MAX as usize => Err(Reason::TooLarge),
        bytes => Ok(bytes),
    }
}

fn block(size: usize, index: usize) -> std::ops::Range<usize> {
    index * size..(index + 1) * size
}

/// Given each rank's count of items, returns the range of `rank`'s items and the total count.
fn own_items(
    counts: impl Iterator<Item = i64>,
    rank: usize,
) -> Result<(std::ops::Range<usize>, usize), Reason> {
    let (mut own, mut all) = (0..0, 0usize);
    for (owner, count) in counts.enumerate() {
        let end = all.saturating_add(count.try_into().map_err(|_| Reason::InvalidArgument)?);
        if owner == rank {
            own = all..end;
        }
        all = end;
    }
    Ok((own, all))
}
