//! The collectives. `X_c` is MPI 4's form of `X` with 64-bit counts, which mpi4py uses.

use std::ffi::c_int;

use netfold_wire::control::Fold;
use netfold_wire::tally::{Call, Reason};

use crate::abi::{Buffer, Counts, Handle, Mpi, Requests};
use crate::collectives::{self, Invocation, Outcome, gather, reduce, spread};
use crate::tally;

fn settle(
    call: Call,
    comm: Handle,
    request: Option<usize>,
    attempt: impl FnOnce(Invocation) -> Outcome,
    fall_back: impl FnOnce() -> c_int,
) -> c_int {
    let Some(mpi) = Mpi::get() else {
        return fall_back();
    };
    // SAFETY: it is an argument of the call in progress.
    let request = request.map(|place| unsafe { Requests::new(place, 1) });
    let outcome = attempt(Invocation {
        mpi,
        call,
        comm,
        request,
    });
    tally::count(call, outcome.map(drop));
    match outcome {
        Ok(code) => code,
        // Open MPI loses the Bcast that follows one whose ranks describe nothing in different ways.
        Err(Reason::Empty) => {
            request.inspect(|&place| mpi.complete_request(mpi.start_request(place)));
            0
        }
        Err(_) => fall_back(),
    }
}

macro_rules! buffer {
    ($address:ident, $count:expr, $datatype:ident) => {
        // SAFETY: these are the arguments of the call in progress.
        unsafe { Buffer::new($address, $count.into(), $datatype) }
    };
}

macro_rules! counts {
    ($array:ident) => {
        // SAFETY: it is an argument of the call in progress.
        unsafe { Counts::new($array) }
    };
}

/// Exports a collective whose last argument is the communicator, and its nonblocking form if one is
/// named.
macro_rules! collective {
    ($call:ident: $name:expr, ($($argument:ident: $type:ty),*), $attempt:expr) => {
        export!($name, ($($argument: $type,)* comm: Handle), |next| {
            settle(Call::$call, comm, None, $attempt, next)
        });
    };
    ($call:ident: $name:expr, $nonblocking:ident: $other_name:expr, ($($argument:ident: $type:ty),*), $attempt:expr) => {
        collective!($call: $name, ($($argument: $type),*), $attempt);
        export!($other_name, ($($argument: $type,)* comm: Handle, request: usize), |next| {
            settle(Call::$nonblocking, comm, Some(request), $attempt, next)
        });
    };
}

collective!(Barrier: "Barrier", Ibarrier: "Ibarrier", (), collectives::barrier);

macro_rules! with_counts_of {
    ($count:ty, $suffix:literal) => {
        collective!(
            Bcast: concat!("Bcast", $suffix),
            Ibcast: concat!("Ibcast", $suffix),
            (data: usize, count: $count, kind: Handle, root: c_int),
            |call| spread::bcast(call, buffer!(data, count, kind), root)
        );
        collective!(
            Scatter: concat!("Scatter", $suffix),
            (from: usize, sent: $count, of: Handle, to: usize, count: $count, kind: Handle, root: c_int),
            |call| spread::scatter(call, buffer!(from, sent, of), buffer!(to, count, kind), root)
        );
        collective!(
            Reduce: concat!("Reduce", $suffix),
            Ireduce: concat!("Ireduce", $suffix),
            (from: usize, to: usize, count: $count, kind: Handle, op: Handle, root: c_int),
            |call| reduce::reduce(call, buffer!(from, count, kind), buffer!(to, count, kind), op, Some(root))
        );
        collective!(
            Allreduce: concat!("Allreduce", $suffix),
            Iallreduce: concat!("Iallreduce", $suffix),
            (from: usize, to: usize, count: $count, kind: Handle, op: Handle),
            |call| reduce::reduce(call, buffer!(from, count, kind), buffer!(to, count, kind), op, None)
        );
        collective!(
            ReduceScatterBlock: concat!("Reduce_scatter_block", $suffix),
            (from: usize, to: usize, count: $count, kind: Handle, op: Handle),
            |call| reduce::reduce_scatter(call, buffer!(from, 0, kind), buffer!(to, count, kind), op, None)
        );
        collective!(
            ReduceScatter: concat!("Reduce_scatter", $suffix),
            (from: usize, to: usize, counts: *const $count, kind: Handle, op: Handle),
            |call| reduce::reduce_scatter(call, buffer!(from, 0, kind), buffer!(to, 0, kind), op, Some(counts!(counts)))
        );
        collective!(
            Scan: concat!("Scan", $suffix),
            (from: usize, to: usize, count: $count, kind: Handle, op: Handle),
            |call| reduce::scan(call, buffer!(from, count, kind), buffer!(to, count, kind), op, Fold::Inclusive)
        );
        collective!(
            Exscan: concat!("Exscan", $suffix),
            (from: usize, to: usize, count: $count, kind: Handle, op: Handle),
            |call| reduce::scan(call, buffer!(from, count, kind), buffer!(to, count, kind), op, Fold::Exclusive)
        );
        collective!(
            Gather: concat!("Gather", $suffix),
            (from: usize, sent: $count, of: Handle, to: usize, count: $count, kind: Handle, root: c_int),
            |call| gather::gather(call, buffer!(from, sent, of), buffer!(to, count, kind), Some(root))
        );
        collective!(
            Allgather: concat!("Allgather", $suffix),
            (from: usize, sent: $count, of: Handle, to: usize, count: $count, kind: Handle),
            |call| gather::gather(call, buffer!(from, sent, of), buffer!(to, count, kind), None)
        );
        collective!(
            Allgatherv: concat!("Allgatherv", $suffix),
            (from: usize, sent: $count, of: Handle, to: usize, counts: *const $count, places: *const $count, kind: Handle),
            |call| gather::allgatherv(call, buffer!(from, sent, of), buffer!(to, 0, kind), counts!(counts), counts!(places))
        );
        collective!(
            Alltoall: concat!("Alltoall", $suffix),
            (from: usize, sent: $count, of: Handle, to: usize, count: $count, kind: Handle),
            |call| gather::alltoall(call, buffer!(from, sent, of), buffer!(to, count, kind))
        );
    };
}

with_counts_of!(c_int, "");
with_counts_of!(i64, "_c");

fn count_only(call: Call, next: impl FnOnce() -> c_int) -> c_int {
    tally::count(call, Err(Reason::UnsupportedCollective));
    next()
}

/// Collectives that are only counted. Each argument fills one register or one word of the stack,
/// whatever its type, so only their number matters.
macro_rules! counted {
    ($($call:ident: $name:literal ($($argument:ident)+);)+) => {$(
        export!($name, ($($argument: usize),+), |next| count_only(Call::$call, next));
        export!(concat!($name, "_c"), ($($argument: usize),+), |next| count_only(Call::$call, next));
    )+};
}

counted! {
    Gatherv: "Gatherv" (a b c d e f g h i);
    Scatterv: "Scatterv" (a b c d e f g h i);
    Alltoallv: "Alltoallv" (a b c d e f g h i);
    Alltoallw: "Alltoallw" (a b c d e f g h i);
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
