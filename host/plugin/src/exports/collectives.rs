//! The collectives. `X_c` is MPI 4's form of `X` with 64-bit counts, which mpi4py uses.

use std::ffi::c_int;

use netfold_wire::tally::{Call, Reason};

use super::Address;
use crate::abi::{Buffer, Handle, Mpi};
use crate::collectives::{self, Outcome};
use crate::tally;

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

macro_rules! buffer {
    ($address:ident, $count:ident, $datatype:ident) => {
        // SAFETY: these are the arguments of the call in progress.
        unsafe { Buffer::new($address, $count.into(), $datatype) }
    };
}

export!("Barrier", (comm: Handle), |next| {
    settle(Call::Barrier, |mpi| collectives::barrier(mpi, comm), next)
});

macro_rules! offloaded {
    ($suffix:literal, $count:ty) => {
        export!(
            concat!("Bcast", $suffix),
            (data: Address, count: $count, datatype: Handle, root: c_int, comm: Handle),
            |next| {
                let data = buffer!(data, count, datatype);
                settle(Call::Bcast, |mpi| collectives::bcast(mpi, data, root, comm), next)
            }
        );

        export!(
            concat!("Reduce", $suffix),
            (from: Address, to: Address, count: $count, kind: Handle, op: Handle, root: c_int, comm: Handle),
            |next| {
                let (from, to) = (buffer!(from, count, kind), buffer!(to, count, kind));
                let attempt = |mpi: &Mpi| collectives::reduce(mpi, from, to, op, Some(root), comm);
                settle(Call::Reduce, attempt, next)
            }
        );

        export!(
            concat!("Allreduce", $suffix),
            (from: Address, to: Address, count: $count, kind: Handle, op: Handle, comm: Handle),
            |next| {
                let (from, to) = (buffer!(from, count, kind), buffer!(to, count, kind));
                let attempt = |mpi: &Mpi| collectives::reduce(mpi, from, to, op, None, comm);
                settle(Call::Allreduce, attempt, next)
            }
        );
    };
}

offloaded!("", c_int);
offloaded!("_c", i64);

fn count_only(call: Call, next: impl FnOnce() -> c_int) -> c_int {
    tally::count(call, Err(Reason::UnsupportedCollective));
    next()
}

export!("Ibarrier", (comm: Handle, request: Address), |next| count_only(Call::Ibarrier, next));

/// Collectives that are only counted. Each argument fills one register or one word of the stack,
/// whatever its type, so only their number matters.
macro_rules! counted {
    ($($call:ident: $name:literal ($($argument:ident)+);)+) => {$(
        export!($name, ($($argument: usize),+), |next| count_only(Call::$call, next));
        export!(concat!($name, "_c"), ($($argument: usize),+), |next| count_only(Call::$call, next));
    )+};
}

counted! {
    Gather: "Gather" (a b c d e f g h);
    Gatherv: "Gatherv" (a b c d e f g h i);
    Scatter: "Scatter" (a b c d e f g h);
    Scatterv: "Scatterv" (a b c d e f g h i);
    Allgather: "Allgather" (a b c d e f g);
    Allgatherv: "Allgatherv" (a b c d e f g h);
    Alltoall: "Alltoall" (a b c d e f g);
    Alltoallv: "Alltoallv" (a b c d e f g h i);
    Alltoallw: "Alltoallw" (a b c d e f g h i);
    ReduceScatter: "Reduce_scatter" (a b c d e f);
    ReduceScatterBlock: "Reduce_scatter_block" (a b c d e f);
    Scan: "Scan" (a b c d e f);
    Exscan: "Exscan" (a b c d e f);
    Ibcast: "Ibcast" (a b c d e request);
    Ireduce: "Ireduce" (a b c d e f g request);
    Iallreduce: "Iallreduce" (a b c d e f request);
    Igather: "Igather" (a b c d e f g h request);
    Igatherv: "Igatherv" (a b c d e f g h i request);
    Iscatter: "Iscatter" (a b c d e f g h request);
    Iscatterv: "Iscatterv" (a b c d e f g h i request);
    Iallgather: "Iallgather" (a b c d e f g request);
    Iallgatherv: "Iallgatherv" (a b c d e f g h request);
    Ialltoall: "Ialltoall" (a b c d e f g request);
    Ialltoallv: "Ialltoallv" (a b c d e f g h i request);
    Ialltoallw: "Ialltoallw" (a b c d e f g h i request);
    IreduceScatter: "Ireduce_scatter" (a b c d e f request);
    IreduceScatterBlock: "Ireduce_scatter_block" (a b c d e f request);
    Iscan: "Iscan" (a b c d e f request);
    Iexscan: "Iexscan" (a b c d e f request);
}
