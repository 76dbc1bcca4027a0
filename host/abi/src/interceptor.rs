//! What a preloaded library is told of each call that it intercepts.
//!
//! Every hook gets the function's name without `MPI_`, and `next`, which hands the call on to the
//! next wrapper or to the MPI library. A hook returns MPI's error code.

use std::ffi::c_int;

use netfold_wire::Collective;
use netfold_wire::calls::Call;
use netfold_wire::control::FoldScope;

use crate::{Blocks, Buffer, Counts, Handle, Handles, OutInt};

pub type Name = &'static str;
pub type Next<'a> = &'a dyn Fn() -> c_int;
/// Hands the call on with this address in place of the program's `MPI_Status` argument.
pub type NextWithStatus<'a> = &'a dyn Fn(usize) -> c_int;

/// The two ways in which a program starts and ends its use of MPI.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Model {
    World,
    /// With the info of `MPI_Session_init`.
    Session(Handle),
}

/// The hooks that both the plugin and the meter need.
pub trait Interceptor {
    fn init(model: Model, next: Next) -> c_int;
    fn finalize(model: Model, next: Next) -> c_int;
    /// `created` is where MPI writes the new communicator.
    fn create_comm(name: Name, origin: CommOrigin, created: Handles, next: Next) -> c_int;
    fn free_comm(name: Name, comm: Handles, next: Next) -> c_int;
    fn collective(name: Name, args: CollectiveArgs, next: Next) -> c_int;
    /// A neighbourhood collective. `persistent` is where a persistent one returns its request.
    fn neighborhood(name: Name, call: Call, persistent: Option<Handles>, next: Next) -> c_int;
    fn start_persistent(name: Name, requests: Handles, next: Next) -> c_int;
    fn free_request(name: Name, request: Handles, next: Next) -> c_int;
    /// Every form of Wait and Test.
    fn complete(name: Name, args: CompletionArgs, next: NextWithStatus) -> c_int;
    /// `MPI_Request_get_status` and its forms for arrays, which complete nothing.
    fn get_status(
        name: Name,
        requests: Handles,
        flag: OutInt,
        status: usize,
        next: NextWithStatus,
    ) -> c_int;
}

/// The hooks for point-to-point messages, which only a library that needs them exports.
pub trait MessageInterceptor {
    /// A blocking receive, with the send of an `MPI_Sendrecv`.
    fn receive(
        name: Name,
        send: Option<Transfer>,
        receive: Transfer,
        status: usize,
        next: NextWithStatus,
    ) -> c_int;
    fn send(name: Name, send: Transfer, next: Next) -> c_int;
    /// A nonblocking send or receive.
    fn start_nonblocking(name: Name, transfer: Transfer, request: Handles, next: Next) -> c_int;
    /// Creates a persistent request.
    fn create_persistent(name: Name, transfer: Transfer, request: Handles, next: Next) -> c_int;
    /// `MPI_Probe`, or `MPI_Mprobe` if it takes the message and returns a handle in `message`.
    fn probe(
        name: Name,
        wanted: Transfer,
        message: Option<Handles>,
        status: usize,
        next: NextWithStatus,
    ) -> c_int;
    /// `MPI_Iprobe` or `MPI_Improbe`.
    fn poll_probe(
        name: Name,
        wanted: Transfer,
        message: Option<Handles>,
        flag: OutInt,
        status: usize,
        next: NextWithStatus,
    ) -> c_int;
}

/// The further hooks of a library that carries all messages in MPI's place.
pub trait TakeoverInterceptor {
    fn cancel(name: Name, request: Handles, next: Next) -> c_int;
    /// `MPI_Mrecv`.
    fn receive_matched(
        name: Name,
        buffer: Buffer,
        message: Handles,
        status: usize,
        next: NextWithStatus,
    ) -> c_int;
    /// `MPI_Imrecv`.
    fn start_matched(
        name: Name,
        buffer: Buffer,
        message: Handles,
        request: Handles,
        next: Next,
    ) -> c_int;
    fn open_file(name: Name, comm: Handle, next: Next) -> c_int;
    /// Any other function through which ranks would wait for each other.
    fn refuse(name: Name) -> c_int;
}

/// Which ranks call a function that creates a communicator.
#[derive(Clone, Copy)]
pub enum CommOrigin {
    /// All ranks of this communicator.
    Parent(Handle),
    /// Only the ranks of this group.
    Group(Handle),
    /// Both sides of an intercommunicator.
    Merged,
    /// All ranks of this communicator, in `MPI_Comm_idup`. The new one cannot be used yet.
    Nonblocking(Handle),
}

#[derive(Clone, Copy)]
pub struct CollectiveArgs {
    pub call: Call,
    pub comm: Handle,
    /// Where a nonblocking or persistent call returns its request.
    pub request: Option<Handles>,
    /// The call only creates a request, for `MPI_Start`.
    pub is_persistent: bool,
    pub data: CollectiveData,
}

/// A collective's buffers, with the send buffer first. A root of `None` means that all ranks receive. A
/// buffer that goes with [`Counts`] has a count of 0.
#[derive(Clone, Copy)]
pub enum CollectiveData {
    Barrier,
    Bcast(Buffer, c_int),
    /// The buffers, the op and the root.
    Reduce(Buffer, Buffer, Handle, Option<c_int>),
    /// The buffers, the op, and whether the scan is inclusive.
    Scan(Buffer, Buffer, Handle, FoldScope),
    /// The buffers, the op, and the counts unless all blocks are equal.
    ReduceScatter(Buffer, Buffer, Handle, Option<Counts>),
    Gather(Buffer, Buffer, Option<c_int>),
    /// The buffers, the counts, the displacements and the root.
    Gatherv(Buffer, Buffer, Counts, Counts, Option<c_int>),
    Scatter(Buffer, Buffer, c_int),
    /// The buffers, the counts, the displacements and the root.
    Scatterv(Buffer, Buffer, Counts, Counts, c_int),
    Alltoall(Buffer, Buffer),
    /// An Alltoallv or an Alltoallw.
    Alltoallv(Blocks, Blocks),
}

impl CollectiveData {
    /// Points the arrays that matter to `rank` at copies, which are returned and must outlive their use.
    pub fn copy_arrays(&mut self, rank: usize, ranks: usize) -> Vec<Box<[i64]>> {
        let arrays = match self {
            Self::ReduceScatter(.., Some(counts)) => vec![counts],
            Self::Gatherv(_, _, counts, displs, None) => vec![counts, displs],
            Self::Gatherv(_, _, counts, displs, Some(root))
            | Self::Scatterv(_, _, counts, displs, root)
                if *root as usize == rank =>
            {
                vec![counts, displs]
            }
            _ => Vec::new(),
        };
        arrays
            .into_iter()
            .filter_map(|array| array.copy(ranks))
            .collect()
    }

    pub fn op(&self) -> Option<Handle> {
        match *self {
            Self::Reduce(_, _, op, _)
            | Self::Scan(_, _, op, _)
            | Self::ReduceScatter(_, _, op, _) => Some(op),
            _ => None,
        }
    }

    pub fn collective(&self) -> Collective {
        match self {
            Self::Barrier => Collective::Barrier,
            Self::Bcast(..) => Collective::Bcast,
            Self::Reduce(.., Some(_)) => Collective::Reduce,
            Self::Reduce(.., None) => Collective::Allreduce,
            Self::Scan(.., FoldScope::Exclusive) => Collective::Exscan,
            Self::Scan(..) => Collective::Scan,
            Self::ReduceScatter(..) => Collective::ReduceScatter,
            Self::Gather(.., Some(_)) | Self::Gatherv(.., Some(_)) => Collective::Gather,
            Self::Gather(.., None) | Self::Gatherv(.., None) => Collective::Allgather,
            Self::Scatter(..) | Self::Scatterv(..) => Collective::Scatter,
            Self::Alltoall(..) | Self::Alltoallv(..) => Collective::Alltoall,
        }
    }
}

/// The arguments of a Wait or a Test.
#[derive(Clone, Copy)]
pub struct CompletionArgs {
    pub requests: Handles,
    pub form: CompletionForm,
    pub is_wait: bool,
    /// The `flag` argument, which every Test but `MPI_Testsome` has.
    pub flag: Option<OutInt>,
    pub statuses: usize,
}

/// Where a Wait or a Test says which requests it has completed.
#[derive(Clone, Copy)]
pub enum CompletionForm {
    All,
    /// The `index` argument of a Waitany or a Testany.
    Any(OutInt),
    /// The `outcount` and `indices` arguments of a Waitsome or a Testsome.
    Several(OutInt, OutInt),
}

/// The arguments of a send or a receive.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub buffer: Buffer,
    pub comm: Handle,
    pub peer: c_int,
    pub tag: c_int,
    pub direction: Direction,
}

#[derive(Clone, Copy)]
pub enum Direction {
    Receive,
    Send { bytes: u64, synchronous: bool },
}
