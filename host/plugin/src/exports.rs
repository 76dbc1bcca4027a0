//! The functions that take the place of MPI's.

#![allow(non_snake_case)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use netfold_driver::variable;
use netfold_wire::tally::{Call, Reason};

use crate::abi::{Buffer, Handle, Mpi, symbols};
use crate::collectives::{self, Outcome};
use crate::{launch, states, tally};

type Address = *mut c_void;

/// Calls the next definition of `$name`: another wrapper's, or the library's.
macro_rules! next {
    ($name:ident($($argument:ident: $type:ty),*) -> $output:ty) => {{
        type Function = unsafe extern "C" fn($($type),*) -> $output;
        static NEXT: OnceLock<usize> = OnceLock::new();
        let address = *NEXT.get_or_init(|| find_next(concat!(stringify!($name), "\0")));
        // SAFETY: it is the function that the caller meant, with the caller's arguments.
        unsafe { std::mem::transmute::<usize, Function>(address)($($argument),*) }
    }};
}

fn find_next(name: &str) -> usize {
    let found = CStr::from_bytes_with_nul(name.as_bytes())
        .ok()
        .and_then(symbols::function);
    found
        .map(|address| address.as_ptr() as usize)
        .unwrap_or_else(|| {
            crate::warn(format!(
                "no library in this process has {}",
                name.trim_end_matches('\0')
            ));
            std::process::exit(125)
        })
}

fn settle(
    call: Call,
    attempt: impl FnOnce(&Mpi) -> Outcome,
    fall_back: impl FnOnce() -> c_int,
) -> c_int {
    let Some(outcome) = Mpi::get().map(attempt) else {
        return fall_back();
    };
    tally::count(call, outcome.map(drop));
    match outcome {
        Ok(code) => code,
        // Open MPI loses the Bcast that follows one whose ranks describe nothing in different ways.
        Err(Reason::Empty) => 0,
        Err(_) => fall_back(),
    }
}

macro_rules! offloaded {
    ($($call:ident: $name:ident($($argument:ident: $type:ty),*) => $attempt:expr;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            settle(Call::$call, $attempt, || next!($name($($argument: $type),*) -> c_int))
        }
    )+};
}

macro_rules! buffer {
    ($address:ident, $count:ident, $datatype:ident) => {
        // SAFETY: these are the arguments of the call in progress.
        unsafe { Buffer::new($address, $count, $datatype) }
    };
}

offloaded! {
    Barrier: MPI_Barrier(comm: Handle) => |mpi| collectives::barrier(mpi, comm);

    Bcast: MPI_Bcast(data: Address, count: c_int, datatype: Handle, root: c_int, comm: Handle)
    => |mpi| collectives::bcast(mpi, buffer!(data, count, datatype), root, comm);

    Reduce: MPI_Reduce(
        send: Address, receive: Address, count: c_int, datatype: Handle, op: Handle, root: c_int,
        comm: Handle
    ) => |mpi| {
        let (send, receive) = (buffer!(send, count, datatype), buffer!(receive, count, datatype));
        collectives::reduce(mpi, send, receive, op, Some(root), comm)
    };

    Allreduce: MPI_Allreduce(
        send: Address, receive: Address, count: c_int, datatype: Handle, op: Handle, comm: Handle
    ) => |mpi| {
        let (send, receive) = (buffer!(send, count, datatype), buffer!(receive, count, datatype));
        collectives::reduce(mpi, send, receive, op, None, comm)
    };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Init(argc: Address, argv: Address) -> c_int {
    started(next!(MPI_Init(argc: Address, argv: Address) -> c_int))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Init_thread(
    argc: Address,
    argv: Address,
    level: c_int,
    got: Address,
) -> c_int {
    started(
        next!(MPI_Init_thread(argc: Address, argv: Address, level: c_int, got: Address) -> c_int),
    )
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Finalize() -> c_int {
    Mpi::get().inspect(|mpi| launch::sum_counts(mpi));
    next!(MPI_Finalize() -> c_int)
}

fn started(code: c_int) -> c_int {
    if let Some(mpi) = Mpi::get() {
        launch::check_world(mpi);
        mpi.private();
    }
    code
}

macro_rules! freeing {
    ($($name:ident),+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(comm: *mut Handle) -> c_int {
            let free = || next!($name(comm: *mut Handle) -> c_int);
            let Some(mpi) = Mpi::get() else {
                return free();
            };
            // SAFETY: the program passes the address of a handle.
            states::freeing(mpi, unsafe { mpi.read_handle(comm) }, free)
        }
    )+};
}

freeing!(MPI_Comm_free, MPI_Comm_disconnect);

/// Collectives that are only counted. Each argument fills one register or one word of the stack,
/// whatever its type, so only their number matters.
macro_rules! counted {
    ($($call:ident: $name:ident($($argument:ident)+);)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: usize),+) -> c_int {
            tally::count(Call::$call, Err(Reason::UnsupportedCollective));
            next!($name($($argument: usize),+) -> c_int)
        }
    )+};
}

counted! {
    Gather: MPI_Gather(a b c d e f g h);
    Gatherv: MPI_Gatherv(a b c d e f g h i);
    Scatter: MPI_Scatter(a b c d e f g h);
    Scatterv: MPI_Scatterv(a b c d e f g h i);
    Allgather: MPI_Allgather(a b c d e f g);
    Allgatherv: MPI_Allgatherv(a b c d e f g h);
    Alltoall: MPI_Alltoall(a b c d e f g);
    Alltoallv: MPI_Alltoallv(a b c d e f g h i);
    Alltoallw: MPI_Alltoallw(a b c d e f g h i);
    ReduceScatter: MPI_Reduce_scatter(a b c d e f);
    ReduceScatterBlock: MPI_Reduce_scatter_block(a b c d e f);
    Scan: MPI_Scan(a b c d e f);
    Exscan: MPI_Exscan(a b c d e f);
    Ibarrier: MPI_Ibarrier(a request);
    Ibcast: MPI_Ibcast(a b c d e request);
    Ireduce: MPI_Ireduce(a b c d e f g request);
    Iallreduce: MPI_Iallreduce(a b c d e f request);
    Igather: MPI_Igather(a b c d e f g h request);
    Igatherv: MPI_Igatherv(a b c d e f g h i request);
    Iscatter: MPI_Iscatter(a b c d e f g h request);
    Iscatterv: MPI_Iscatterv(a b c d e f g h i request);
    Iallgather: MPI_Iallgather(a b c d e f g request);
    Iallgatherv: MPI_Iallgatherv(a b c d e f g h request);
    Ialltoall: MPI_Ialltoall(a b c d e f g request);
    Ialltoallv: MPI_Ialltoallv(a b c d e f g h i request);
    Ialltoallw: MPI_Ialltoallw(a b c d e f g h i request);
    IreduceScatter: MPI_Ireduce_scatter(a b c d e f request);
    IreduceScatterBlock: MPI_Ireduce_scatter_block(a b c d e f request);
    Iscan: MPI_Iscan(a b c d e f request);
    Iexscan: MPI_Iexscan(a b c d e f request);
}

/// Debian's MPICH waits by spinning on this, and has no setting to yield instead. With more ranks
/// than cores, that starves the ranks that have work, and the simulator.
#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_worker_progress(worker: Address) -> c_uint {
    static YIELD: OnceLock<bool> = OnceLock::new();
    let events = next!(ucp_worker_progress(worker: Address) -> c_uint);
    if events == 0 && *YIELD.get_or_init(|| std::env::var_os(variable::YIELD).is_some()) {
        std::thread::yield_now();
    }
    events
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mkstemp(template: *mut c_char) -> c_int {
    let file = next!(mkstemp(template: *mut c_char) -> c_int);
    if file >= 0 {
        // SAFETY: the template is a C string, and now holds the file's path.
        launch::note_temporary(unsafe { CStr::from_ptr(template) });
    }
    file
}
