//! Starts and frees persistent requests.

use std::ffi::c_int;

use netfold_abi::{Handles, Next};
use netfold_trace::{Event, Record};

use crate::call::InterceptedCall;
use crate::requests::Persistent;

pub fn start(call: &mut InterceptedCall, array: Handles, next: Next) -> c_int {
    let (mpi, mut started) = (call.mpi, Vec::new());
    for (index, request) in mpi.handles(array).enumerate() {
        let found = call.meter.state().requests.persistent.remove(&request);
        if let Some(persistent) = found {
            let pending = match &persistent {
                Persistent::Transfer(transfer) => call.start(*transfer, false),
                Persistent::Collective(comm, size) => call.start_collective(comm, false, *size),
            };
            started.push((index, persistent, pending));
        }
    }
    let code = next();
    // Open MPI may have replaced a request with another.
    for (index, persistent, pending) in started {
        let (request, requests) = (mpi.handle(array, index), &mut call.meter.state().requests);
        requests.persistent.insert(request, persistent);
        requests.add(request, pending);
    }
    code
}

/// Forgets a request of any kind that the program is about to free.
pub fn forget(call: &mut InterceptedCall, request: Handles) {
    let request = call.mpi.handle(request, 0);
    let (pending, mut state) = (call.take_pending(request), call.meter.state());
    if let Some(Persistent::Collective(comm, _)) = state.requests.persistent.remove(&request) {
        call.record(Some(Record::Freed(comm.id)));
    }
    if let Some(mut pending) = pending {
        call.record(pending.trace_request.map(Event::Forget));
        if let Some((address, number)) = pending.posted_receive() {
            state.requests.remove_posted(address, number);
        }
        if let Some(emulator) = &mut state.emulator {
            pending.time_receive(emulator, None);
        }
    }
}
