//! Turns each of MPI's collectives into a [`CallSpec`]: the ranges of one vector that a rank sends and
//! receives. The plugin and the timer both do that here, each with its own [`Offloader`].
//!
//! Each function offloads a call, or returns the reason to fall back to the library. In a correct program, a reason depends
//! only on what is the same on all ranks. For a call without arithmetic, that is the number of bytes and never the datatype.
//! Arguments are checked before the offloader hears of a call, so a rank may correct a mistake and call again.

mod broadcast;
mod gather;
mod host_fold;
pub mod job;
mod reduce;
mod reduction;
mod uneven;

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::sync::Arc;

use netfold_abi::{Blocks, Buffer, CollectiveArgs, CollectiveData, Handle, Held, Mpi};
use netfold_driver::CallSpec;
use netfold_wire::calls::Reason;

pub use self::reduce::folds_on_hosts;
use self::reduce::{Recipients, reduce};
use crate::job::{Input, Job, Output};

/// A job that is returned has been run. The caller finishes it, which may run the program's own op.
pub type Outcome = Result<Option<Box<Job>>, Reason>;
/// The bytes of each rank's block.
pub type BlockSizes = Arc<[u64]>;

/// Where a library keeps its state for each communicator.
pub trait Communicators {
    type State: Offloader;

    /// Runs `job` on the state of `comm`, unless all that communicator's calls fall back.
    fn with(
        &mut self,
        mpi: &Mpi,
        comm: Handle,
        job: impl FnOnce(&mut Self::State) -> Outcome,
    ) -> Outcome;
}

/// The state itself, where a call can be on only one communicator.
impl<T: Offloader> Communicators for &mut T {
    type State = T;

    fn with(&mut self, _: &Mpi, _: Handle, job: impl FnOnce(&mut T) -> Outcome) -> Outcome {
        job(self)
    }
}

/// A library's state for one communicator.
pub trait Offloader {
    fn rank_and_size(&self) -> (usize, usize);
    /// Offloads a call or turns it down. `job` packs the call's data, so a fallback must not call it. The job of a
    /// persistent call has no data, and only holds the call's handles.
    fn offload(
        &mut self,
        mpi: &Mpi,
        args: &CollectiveArgs,
        spec: CallSpec,
        job: impl FnOnce(CallSpec) -> Result<Job, Reason>,
    ) -> Outcome;

    /// The sizes of a Gatherv's or a Scatterv's blocks, which only the root knows. `share` has it tell the others, and blocks.
    fn block_sizes(
        &mut self,
        _mpi: &Mpi,
        _args: &CollectiveArgs,
        _share: impl FnOnce() -> Result<BlockSizes, Reason>,
    ) -> Result<BlockSizes, Reason> {
        Err(Reason::CountsAtRoot)
    }
}

struct Communicator<'a, C> {
    rank: usize,
    size: usize,
    state: &'a mut C,
}

impl<C> Communicator<'_, C> {
    /// Makes a Reduce's or a Gather's spec one with a root. A communicator of several ranks that is offloaded has
    /// several members, as that needs.
    fn with_root(&self, spec: CallSpec, root: Option<c_int>) -> CallSpec {
        match root.filter(|_| self.size > 1) {
            Some(root) => spec.to_root(root as usize),
            None => spec,
        }
    }
}

/// One collective call that the program has made.
struct Invocation<'a, C> {
    mpi: &'static Mpi,
    args: &'a CollectiveArgs,
    communicators: RefCell<C>,
    /// In a call with a request, the buffers that have been checked, which are those that matter to this rank.
    checked: Cell<[Option<Buffer>; 2]>,
}

impl<C: Communicators> Invocation<'_, C> {
    fn with_comm(&self, job: impl FnOnce(&mut Communicator<C::State>) -> Outcome) -> Outcome {
        if self.args.request.is_some_and(|place| place.is_null()) {
            return Err(Reason::InvalidArgument);
        }
        self.communicators
            .borrow_mut()
            .with(self.mpi, self.args.comm, |state| {
                let (rank, size) = state.rank_and_size();
                job(&mut Communicator { rank, size, state })
            })
    }

    /// `data` is called only once the call is sure to be offloaded.
    fn offload(
        &self,
        comm: &mut Communicator<C::State>,
        spec: CallSpec,
        data: impl FnOnce(&CallSpec) -> Result<(Input, Output), Reason>,
    ) -> Outcome {
        comm.state.offload(self.mpi, self.args, spec, |spec| {
            let (input, output) = match self.args.is_persistent {
                true => Default::default(),
                false => data(&spec)?,
            };
            let is_needed_later = self.args.is_persistent
                || (self.args.request.is_some() && matches!(output, Output::Staged(..)));
            let held = match is_needed_later {
                true => self.mpi.hold(
                    self.checked.get().into_iter().flatten(),
                    self.args.data.op(),
                ),
                false => Held::default(),
            };
            Ok(Job {
                spec,
                input,
                output,
                held,
            })
        })
    }

    /// Checks a buffer that matters to this rank, and returns its bytes.
    #[inline]
    fn size(&self, buffer: &Buffer) -> Result<usize, Reason> {
        let size = (!self.mpi.is_in_place(buffer)).then(|| self.mpi.checked_size(buffer));
        // Each start of a persistent call checks the datatype again, even for no items.
        let has_datatype =
            || self.args.is_persistent && self.mpi.size(&buffer.with_count(1)).is_some();
        if self.args.request.is_some() && (buffer.count() > 0 || has_datatype()) {
            self.checked.set([Some(*buffer), self.checked.get()[0]]);
        }
        size.flatten().ok_or(Reason::InvalidArgument)
    }

    /// Checks that a rank's two descriptions of its own block agree, unless `buffer` is `MPI_IN_PLACE` and may be.
    fn expect_size(&self, buffer: &Buffer, size: usize) -> Result<(), Reason> {
        (self.mpi.is_in_place(buffer) || self.size(buffer)? == size)
            .then_some(())
            .ok_or(Reason::InvalidArgument)
    }
}

#[inline]
pub fn offload(
    mpi: &'static Mpi,
    args: &CollectiveArgs,
    communicators: impl Communicators,
) -> Outcome {
    use CollectiveData::*;
    use Recipients::{Prefix, Root};
    let call = &Invocation {
        mpi,
        args,
        communicators: communicators.into(),
        checked: Cell::default(),
    };
    match args.data {
        Barrier => call
            .with_comm(|comm| call.offload(comm, CallSpec::barrier(), |_| Ok(Default::default()))),
        Bcast(buffer, root) => broadcast::bcast(call, buffer, root),
        Scatter(send, receive, root) => broadcast::scatter(call, send, receive, root),
        Reduce(send, receive, op, root) => reduce(call, send, receive, op, Root(root)),
        Scan(send, receive, op, scope) => reduce(call, send, receive, op, Prefix(scope)),
        ReduceScatter(send, receive, op, counts) => {
            reduce(call, send, receive, op, Recipients::Blocks(counts))
        }
        Gather(send, receive, root) => gather::gather(call, send, receive, root),
        Gatherv(send, receive, counts, displs, root) => {
            uneven::gatherv(call, send, Blocks::of(receive, counts, displs), root)
        }
        Scatterv(send, receive, counts, displs, root) => {
            uneven::scatterv(call, Blocks::of(send, counts, displs), receive, root)
        }
        Alltoall(send, receive) => gather::alltoall(call, send, receive),
        Alltoallv(..) => Err(Reason::UnsupportedCollective),
    }
}

/// Whether a call has an argument that MPI must judge, on a rank of a communicator of some size.
pub fn is_invalid(mpi: &'static Mpi, args: &CollectiveArgs, rank_and_size: (usize, usize)) -> bool {
    struct Checker((usize, usize));

    impl Offloader for Checker {
        fn rank_and_size(&self) -> (usize, usize) {
            self.0
        }

        fn offload(
            &mut self,
            _: &Mpi,
            _: &CollectiveArgs,
            _: CallSpec,
            _: impl FnOnce(CallSpec) -> Result<Job, Reason>,
        ) -> Outcome {
            Ok(None)
        }
    }

    offload(mpi, args, &mut Checker(rank_and_size)).err() == Some(Reason::InvalidArgument)
}

fn is_root<C>(comm: &Communicator<C>, root: c_int) -> Result<bool, Reason> {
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
