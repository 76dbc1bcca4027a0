//! The collectives, blocking and not.

use std::ffi::c_int;

use netfold_abi::Handle;
use netfold_wire::Collective::{self, *};

use super::keep;
use crate::communicators::Communicator;
use crate::mpi::Mpi;
use crate::visit::Gathering;

/// Reads those of a collective's arguments that count on this rank.
struct Reader<'a>(&'a Mpi, &'a Communicator);

impl Reader<'_> {
    fn moving(
        &self,
        collective: Collective,
        root: c_int,
        count: impl Into<i64>,
        kind: Handle,
    ) -> Gathering {
        Gathering {
            collective,
            root,
            bytes: self.0.bytes(count.into(), kind),
            offloadable: true,
        }
    }

    fn folding(
        &self,
        collective: Collective,
        root: c_int,
        count: impl Into<i64>,
        kind: Handle,
        op: Handle,
    ) -> Gathering {
        Gathering {
            offloadable: self.0.folds(op, kind),
            ..self.moving(collective, root, count, kind)
        }
    }

    /// With the mean of the blocks that cross the busiest link. `counts` has one for each rank, and
    /// the program has passed it. If they are `shared` by all ranks, any link may be the busiest.
    fn varying<C: Copy + Into<i64>>(
        &self,
        counts: *const C,
        shared: bool,
        gathering: impl Fn(usize, i64) -> Gathering,
    ) -> Gathering {
        let ranks = if counts.is_null() {
            0
        } else {
            self.1.members.len()
        };
        // SAFETY: see above.
        let bytes =
            (0..ranks).map(|rank| gathering(rank, unsafe { *counts.add(rank) }.into()).bytes);
        let staying = if shared {
            bytes.clone().min()
        } else {
            bytes.clone().nth(self.1.rank as usize)
        };
        let moving = bytes.sum::<u64>() - staying.unwrap_or(0);
        Gathering {
            bytes: moving.div_ceil(ranks.max(2) as u64 - 1),
            ..gathering(0, 0)
        }
    }

    fn is(&self, root: c_int) -> bool {
        self.1.rank == root
    }
}

/// Exports a collective whose last argument is the communicator, and its nonblocking form. Each
/// name is followed by whether the plugin offloads that function.
macro_rules! collective {
    ($name:expr => $offloaded:literal, $nonblocking:expr => $also:literal, ($($argument:ident: $type:ty),*), |$reader:ident| $gathering:expr) => {
        meter!($name, ($($argument: $type,)* comm: Handle), |visit, next| {
            let pending = collective!(@start visit, comm, true, $offloaded, $reader, $gathering);
            let code = next($($argument,)* comm);
            visit.finish(pending, || None);
            code
        });
        meter!($nonblocking, ($($argument: $type,)* comm: Handle, place: usize), |visit, next| {
            let pending = collective!(@start visit, comm, false, $also, $reader, $gathering);
            let code = next($($argument,)* comm, place);
            // SAFETY: it is the call's place for its request.
            unsafe { keep(visit, pending, code, place) }
        });
    };
    (@start $visit:ident, $comm:ident, $blocking:literal, $offloaded:literal, $reader:ident, $gathering:expr) => {{
        let mpi = $visit.mpi;
        $visit.gather($comm, $blocking, |communicator| {
            let $reader = Reader(mpi, communicator);
            let gathering = $gathering;
            Gathering { offloadable: gathering.offloadable & $offloaded, ..gathering }
        })
    }};
}

collective!("Barrier" => true, "Ibarrier" => true, (), |r| r.moving(Barrier, 0, 0, 0));

macro_rules! with_counts_of {
    ($count:ty, $suffix:literal) => {
        with_counts_of! {@each $suffix,
            "Bcast" true "Ibcast" true (a: usize, count: $count, kind: Handle, root: c_int)
                |r| r.moving(Bcast, root, count, kind);
            "Reduce" true "Ireduce" true (a: usize, b: usize, count: $count, kind: Handle, op: Handle, root: c_int)
                |r| r.folding(Reduce, root, count, kind, op);
            "Allreduce" true "Iallreduce" true (a: usize, b: usize, count: $count, kind: Handle, op: Handle)
                |r| r.folding(Allreduce, 0, count, kind, op);
            "Scan" true "Iscan" false (a: usize, b: usize, count: $count, kind: Handle, op: Handle)
                |r| r.folding(Scan, 0, count, kind, op);
            "Exscan" true "Iexscan" false (a: usize, b: usize, count: $count, kind: Handle, op: Handle)
                |r| r.folding(Exscan, 0, count, kind, op);
            "Reduce_scatter_block" true "Ireduce_scatter_block" false (a: usize, b: usize, count: $count, kind: Handle, op: Handle)
                |r| r.folding(ReduceScatter, 0, count, kind, op);
            "Reduce_scatter" true "Ireduce_scatter" false (a: usize, b: usize, counts: *const $count, kind: Handle, op: Handle)
                |r| r.varying(counts, true, |_, count| r.folding(ReduceScatter, 0, count, kind, op));
            "Gather" true "Igather" false (a: usize, own: $count, of: Handle, b: usize, count: $count, kind: Handle, root: c_int)
                |r| if r.is(root) { r.moving(Gather, root, count, kind) } else { r.moving(Gather, root, own, of) };
            "Gatherv" false "Igatherv" false (a: usize, own: $count, of: Handle, b: usize, counts: *const $count, c: usize, kind: Handle, root: c_int)
                |r| if r.is(root) { r.varying(counts, false, |_, count| r.moving(Gather, root, count, kind)) } else { r.moving(Gather, root, own, of) };
            "Scatter" true "Iscatter" false (a: usize, count: $count, kind: Handle, b: usize, own: $count, of: Handle, root: c_int)
                |r| if r.is(root) { r.moving(Scatter, root, count, kind) } else { r.moving(Scatter, root, own, of) };
            "Scatterv" false "Iscatterv" false (a: usize, counts: *const $count, b: usize, kind: Handle, c: usize, own: $count, of: Handle, root: c_int)
                |r| if r.is(root) { r.varying(counts, false, |_, count| r.moving(Scatter, root, count, kind)) } else { r.moving(Scatter, root, own, of) };
            "Allgather" true "Iallgather" false (a: usize, b: $count, c: Handle, d: usize, count: $count, kind: Handle)
                |r| r.moving(Allgather, 0, count, kind);
            "Allgatherv" true "Iallgatherv" false (a: usize, b: $count, c: Handle, d: usize, counts: *const $count, e: usize, kind: Handle)
                |r| r.varying(counts, true, |_, count| r.moving(Allgather, 0, count, kind));
            "Alltoall" true "Ialltoall" false (a: usize, b: $count, c: Handle, d: usize, count: $count, kind: Handle)
                |r| r.moving(Alltoall, 0, count, kind);
            "Alltoallv" false "Ialltoallv" false (a: usize, b: usize, c: usize, d: Handle, e: usize, counts: *const $count, f: usize, kind: Handle)
                |r| r.varying(counts, false, |_, count| r.moving(Alltoall, 0, count, kind));
            "Alltoallw" false "Ialltoallw" false (a: usize, b: usize, c: usize, d: usize, e: usize, counts: *const $count, f: usize, kinds: usize)
                // SAFETY: the program has passed a datatype for each rank.
                |r| r.varying(counts, false, |rank, count| r.moving(Alltoall, 0, count, unsafe { r.0.handle(kinds, rank) }));
        }
    };
    (@each $suffix:literal, $($name:literal $offloaded:literal $nonblocking:literal $also:literal ($($argument:ident: $type:ty),+) |$reader:ident| $gathering:expr;)+) => {$(
        collective!(concat!($name, $suffix) => $offloaded, concat!($nonblocking, $suffix) => $also, ($($argument: $type),+), |$reader| $gathering);
    )+};
}

with_counts_of!(c_int, "");
with_counts_of!(i64, "_c");
