//! Sends, receives and probes.

use std::ffi::c_int;

use netfold_abi::{
    Envelope, Handles, MessageInterceptor, Mpi, Name, Next, NextWithStatus, OutInt, Status,
    Transfer,
};

use crate::call::InterceptedCall;
use crate::clock::now;
use crate::meter::Meter;
use crate::requests::Persistent;

/// Calls `next` with a valid status, even if the program ignores it. Returns the error code, and the envelope of the
/// message that the call found, if any. A call with no `flag` finds a message whenever it succeeds.
fn with_status(
    mpi: &Mpi,
    status: usize,
    flag: Option<OutInt>,
    next: NextWithStatus,
) -> (c_int, Option<Envelope>) {
    let mut spare = [Status::default()];
    let status = mpi.statuses(status, &mut spare);
    let code = next(status);
    let found = code == 0 && flag.is_none_or(|flag| flag.get() != 0);
    // SAFETY: a call that finds a message fills its status.
    (code, found.then(|| unsafe { mpi.status(status, 0) }.0))
}

impl MessageInterceptor for Meter {
    fn receive(
        name: Name,
        send: Option<Transfer>,
        receive: Transfer,
        status: usize,
        next: NextWithStatus,
    ) -> c_int {
        let unmetered = || next(status);
        InterceptedCall::run(name, unmetered, |call| {
            let started = [send, Some(receive)].map(|transfer| Some(call.start(transfer?, true)));
            let (code, envelope) = with_status(call.mpi, status, None, next);
            for pending in started.into_iter().flatten() {
                call.finish(pending, || envelope);
            }
            code
        })
    }

    fn send(name: Name, send: Transfer, next: Next) -> c_int {
        InterceptedCall::run(name, next, |call| {
            let (pending, code) = (call.start(send, true), next());
            call.finish(pending, || None);
            code
        })
    }

    fn start_nonblocking(name: Name, transfer: Transfer, request: Handles, next: Next) -> c_int {
        InterceptedCall::run(name, next, |call| {
            let pending = call.start(transfer, false);
            call.track_request(pending, request, next())
        })
    }

    fn create_persistent(name: Name, transfer: Transfer, request: Handles, next: Next) -> c_int {
        InterceptedCall::run(name, next, |call| {
            let code = next();
            if code == 0 {
                let persistent = &mut call.meter.state().requests.persistent;
                persistent.insert(call.mpi.handle(request, 0), Persistent::Transfer(transfer));
            }
            code
        })
    }

    /// `MPI_Mprobe` takes a message, so it counts as a receive.
    fn probe(
        name: Name,
        wanted: Transfer,
        message: Option<Handles>,
        status: usize,
        next: NextWithStatus,
    ) -> c_int {
        if message.is_some() {
            return Self::receive(name, None, wanted, status, next);
        }
        let unmetered = || next(status);
        InterceptedCall::run(name, unmetered, |call| {
            let (code, envelope) = with_status(call.mpi, status, None, next);
            call.delay(call.arrival(wanted.comm, envelope), true);
            code
        })
    }

    /// The probe is not passed to MPI while the message that it would find is still on the emulated network.
    fn poll_probe(
        name: Name,
        wanted: Transfer,
        message: Option<Handles>,
        flag: OutInt,
        status: usize,
        next: NextWithStatus,
    ) -> c_int {
        let unmetered = || next(status);
        InterceptedCall::run(name, unmetered, |call| {
            let has_arrived = |envelope| call.arrival(wanted.comm, envelope) <= now();
            let is_there = !call.meter.emulates
                || (call.mpi.probe(wanted.peer, wanted.tag, wanted.comm)).is_some_and(has_arrived);
            let (code, envelope) = if is_there || flag.is_null() {
                with_status(call.mpi, status, Some(flag), next)
            } else {
                flag.set(0);
                (0, None)
            };
            call.is_empty_poll = envelope.is_none();
            if message.is_some() && envelope.is_some() {
                let pending = call.start(wanted, true);
                call.finish(pending, || envelope);
            }
            code
        })
    }
}
