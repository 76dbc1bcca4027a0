//! Sends, receives and probes. `X_c` is MPI 4's form of `X` with 64-bit counts.

use std::ffi::c_int;

use netfold_abi::Handle;

use super::keep;
use crate::mpi::{Envelope, Status};
use crate::requests::{Transfer, Way};
use crate::system::now;
use crate::visit::Visit;

fn outgoing(visit: &Visit, count: impl Into<i64>, kind: Handle, synchronous: bool) -> Way {
    Way::Out {
        bytes: visit.mpi.bytes(count.into(), kind),
        synchronous,
    }
}

/// Runs `call` with a place for its status, and gives what that says of a message.
fn with_status(
    visit: &Visit,
    status: usize,
    call: impl FnOnce(usize) -> (c_int, bool),
) -> (c_int, Option<Envelope>) {
    let mut spare = [Status::default()];
    let status = visit.mpi.statuses(status, &mut spare);
    let (code, found) = call(status);
    // SAFETY: the call has succeeded, and so filled it.
    (
        code,
        (code == 0 && found).then(|| unsafe { visit.mpi.status(status, 0) }.0),
    )
}

/// A blocking call that receives, and may send too.
fn exchange(
    visit: &mut Visit,
    send: Option<Transfer>,
    receive: Transfer,
    status: usize,
    call: impl FnOnce(usize) -> c_int,
) -> c_int {
    let (send, receive) = (
        send.map(|send| visit.start(send, true)),
        visit.start(receive, true),
    );
    let (code, envelope) = with_status(visit, status, |status| (call(status), true));
    send.into_iter()
        .chain([receive])
        .for_each(|pending| visit.finish(pending, || envelope));
    code
}

/// Exports the nonblocking and the persistent form of a send or a receive.
macro_rules! requested {
    ($count:ty, $nonblocking:expr, $persistent:expr, |$visit:ident, $items:ident, $kind:ident| $way:expr) => {
        meter!($nonblocking, (data: usize, $items: $count, $kind: Handle, peer: c_int, tag: c_int, comm: Handle, place: usize), |$visit, next| {
            let pending = $visit.start(Transfer { comm, peer, tag, way: $way }, false);
            let code = next(data, $items, $kind, peer, tag, comm, place);
            // SAFETY: it is the call's place for its request.
            unsafe { keep($visit, pending, code, place) }
        });
        meter!($persistent, (data: usize, $items: $count, $kind: Handle, peer: c_int, tag: c_int, comm: Handle, place: usize), |$visit, next| {
            let code = next(data, $items, $kind, peer, tag, comm, place);
            if code == 0 {
                // SAFETY: MPI has just written a handle there.
                let (request, way) = (unsafe { $visit.mpi.handle(place, 0) }, $way);
                $visit.meter.state().requests.persistent.insert(request, Transfer { comm, peer, tag, way });
            }
            code
        });
    };
}

macro_rules! sends {
    ($count:ty, $suffix:literal, $($name:literal $nonblocking:literal $synchronous:literal;)+) => {$(
        meter!(concat!($name, $suffix), (data: usize, items: $count, kind: Handle, peer: c_int, tag: c_int, comm: Handle), |visit, next| {
            let pending = visit.start(Transfer { comm, peer, tag, way: outgoing(visit, items, kind, $synchronous) }, true);
            let code = next(data, items, kind, peer, tag, comm);
            visit.finish(pending, || None);
            code
        });
        requested!($count, concat!($nonblocking, $suffix), concat!($name, "_init", $suffix), |visit, items, kind| outgoing(visit, items, kind, $synchronous));
    )+};
}

macro_rules! with_counts_of {
    ($count:ty, $suffix:literal) => {
        sends!($count, $suffix, "Send" "Isend" false; "Bsend" "Ibsend" false; "Rsend" "Irsend" false; "Ssend" "Issend" true;);
        requested!($count, concat!("Irecv", $suffix), concat!("Recv_init", $suffix), |visit, items, kind| Way::In);
        meter!(concat!("Recv", $suffix), (data: usize, items: $count, kind: Handle, peer: c_int, tag: c_int, comm: Handle, status: usize), |visit, next| {
            let receive = Transfer { comm, peer, tag, way: Way::In };
            exchange(visit, None, receive, status, |status| next(data, items, kind, peer, tag, comm, status))
        });
        meter!(
            concat!("Sendrecv", $suffix),
            (data: usize, items: $count, kind: Handle, to: c_int, mark: c_int, a: usize, b: $count, c: Handle, from: c_int, tag: c_int, comm: Handle, status: usize),
            |visit, next| {
                let send = Transfer { comm, peer: to, tag: mark, way: outgoing(visit, items, kind, false) };
                let receive = Transfer { comm, peer: from, tag, way: Way::In };
                exchange(visit, Some(send), receive, status, |status| next(data, items, kind, to, mark, a, b, c, from, tag, comm, status))
            }
        );
        meter!(
            concat!("Sendrecv_replace", $suffix),
            (data: usize, items: $count, kind: Handle, to: c_int, mark: c_int, from: c_int, tag: c_int, comm: Handle, status: usize),
            |visit, next| {
                let send = Transfer { comm, peer: to, tag: mark, way: outgoing(visit, items, kind, false) };
                let receive = Transfer { comm, peer: from, tag, way: Way::In };
                exchange(visit, Some(send), receive, status, |status| next(data, items, kind, to, mark, from, tag, comm, status))
            }
        );
    };
}

with_counts_of!(c_int, "");
with_counts_of!(i64, "_c");

/// # Safety
///
/// The arguments are those of the `MPI_Startall` in progress.
unsafe fn start_all(
    visit: &mut Visit,
    count: c_int,
    array: usize,
    call: impl FnOnce() -> c_int,
) -> c_int {
    let mpi = visit.mpi;
    // SAFETY: the caller vouches for it.
    let handle = |index| unsafe { mpi.handle(array, index) };
    let mut started = Vec::new();
    for index in 0..if array == 0 { 0 } else { count.max(0) as usize } {
        let transfer = visit
            .meter
            .state()
            .requests
            .persistent
            .remove(&handle(index));
        started.extend(transfer.map(|transfer| (index, transfer, visit.start(transfer, false))));
    }
    let code = call();
    // Open MPI may have replaced a request with another.
    for (index, transfer, pending) in started {
        let requests = &mut visit.meter.state().requests;
        requests.persistent.insert(handle(index), transfer);
        requests.add(handle(index), pending);
    }
    code
}

meter!("Start", (request: usize), |visit, next| {
    // SAFETY: these are the arguments of the call in progress.
    unsafe { start_all(visit, 1, request, || next(request)) }
});

meter!("Startall", (count: c_int, array: usize), |visit, next| {
    // SAFETY: likewise.
    unsafe { start_all(visit, count, array, || next(count, array)) }
});

meter!("Probe", (peer: c_int, tag: c_int, comm: Handle, status: usize), |visit, next| {
    let (code, envelope) = with_status(visit, status, |status| (next(peer, tag, comm, status), true));
    visit.delay(visit.arrival(comm, envelope), true);
    code
});

// A matched probe takes the message, so it counts as the receive.
meter!("Mprobe", (peer: c_int, tag: c_int, comm: Handle, message: usize, status: usize), |visit, next| {
    let receive = Transfer { comm, peer, tag, way: Way::In };
    exchange(visit, None, receive, status, |status| next(peer, tag, comm, message, status))
});

/// Runs a nonblocking probe, unless all that it could find is still on the emulated network.
///
/// # Safety
///
/// `flag` is the probe's.
unsafe fn poll(
    visit: &mut Visit,
    wanted: Transfer,
    flag: *mut c_int,
    status: usize,
    call: impl FnOnce(usize) -> c_int,
) -> (c_int, Option<Envelope>) {
    let Transfer {
        comm, peer, tag, ..
    } = wanted;
    let is_there = !visit.meter.emulates
        || visit
            .mpi
            .probe(peer, tag, comm)
            .is_some_and(|envelope| visit.arrival(comm, envelope) <= now());
    // SAFETY: the caller vouches for the flag, which MPI has written if it succeeded.
    let outcome = with_status(visit, status, |status| unsafe {
        if !is_there && !flag.is_null() {
            flag.write(0);
            return (0, false);
        }
        let code = call(status);
        (code, code == 0 && *flag != 0)
    });
    visit.is_fruitless = outcome.1.is_none();
    outcome
}

meter!("Iprobe", (peer: c_int, tag: c_int, comm: Handle, flag: *mut c_int, status: usize), |visit, next| {
    let wanted = Transfer { comm, peer, tag, way: Way::In };
    // SAFETY: it is the probe's flag.
    unsafe { poll(visit, wanted, flag, status, |status| next(peer, tag, comm, flag, status)) }.0
});

meter!("Improbe", (peer: c_int, tag: c_int, comm: Handle, flag: *mut c_int, message: usize, status: usize), |visit, next| {
    let wanted = Transfer { comm, peer, tag, way: Way::In };
    // SAFETY: it is the probe's flag.
    let (code, envelope) = unsafe { poll(visit, wanted, flag, status, |status| next(peer, tag, comm, flag, message, status)) };
    if envelope.is_some() {
        let pending = visit.start(wanted, true);
        visit.finish(pending, || envelope);
    }
    code
});
