//! What the meter does in each MPI function that it intercepts.

mod collectives;
mod completion;
mod messages;
mod persistent;

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Arc;

use netfold_abi::{
    Abi, CollectiveArgs, CommOrigin, CompletionArgs, Handles, Interceptor, Model, Mpi, Name, Next,
    NextWithStatus, OutInt,
};
use netfold_trace::{Event, Record};
use netfold_wire::calls::Call;

use self::completion::Completion;
use crate::call::InterceptedCall;
use crate::communicators::{COMM_STATES, Communicator};
use crate::meter::Meter;
use crate::requests::Persistent;

netfold_abi::export_mpi!(Meter, messages);

fn created_record(comm: &Communicator, blocks: bool) -> Record {
    Record::Created {
        comm: comm.id,
        rank: comm.rank as u32,
        blocks,
    }
}

impl Interceptor for Meter {
    /// Only the outermost call starts the meter: another wrapper may call `PMPI_Init_thread` from its `MPI_Init`,
    /// before its own set-up is done.
    fn init(model: Model, next: Next) -> c_int {
        thread_local!(static ENTERED: Cell<bool> = const { Cell::new(false) });
        let was_entered = ENTERED.replace(true);
        let code = next();
        if code == 0 && !was_entered {
            Meter::start(model);
        }
        ENTERED.set(was_entered);
        code
    }

    fn finalize(model: Model, next: Next) -> c_int {
        let Some(mpi) = Mpi::get() else {
            return next();
        };
        let name = if model == Model::World {
            "Finalize"
        } else {
            "Session_finalize"
        };
        if let Some(mut call) = (mpi.is_last_user(model))
            .then(|| InterceptedCall::begin(name))
            .flatten()
        {
            let meter = call.meter;
            call.record(Some(Event::End));
            call.end();
            meter.end();
        }
        mpi.finalize(model, next)
    }

    /// A blocking call that all ranks of the parent make counts as a Barrier on the parent.
    fn create_comm(name: Name, origin: CommOrigin, created: Handles, next: Next) -> c_int {
        InterceptedCall::run(name, next, |call| {
            let parent = match origin {
                CommOrigin::Parent(parent) | CommOrigin::Nonblocking(parent) => {
                    call.communicator(parent)
                }
                CommOrigin::Group(_) | CommOrigin::Merged => None,
            };
            if let code @ 1.. = next() {
                return code;
            }
            let (meter, mpi) = (call.meter, call.mpi);
            let (comm, mut key) = (mpi.handle(created, 0), None);
            if let (CommOrigin::Parent(_), Some(parent)) = (origin, &parent) {
                let pending = call.start_collective(parent, true, collectives::BARRIER);
                call.finish(pending, || None);
                key = Some(parent.next_child());
            }
            let known = &mut meter.state().communicators;
            let (made, blocks) = match origin {
                CommOrigin::Nonblocking(_) => (known.add_unused(comm, parent), false),
                _ => (known.get_or_add(mpi, comm, key), true),
            };
            call.record(made.map(|made| created_record(&made, blocks)));
            0
        })
    }

    fn free_comm(name: Name, comm: Handles, next: Next) -> c_int {
        let Some(meter) = Meter::get() else {
            return next();
        };
        // The handle is forgotten even in a nested call, such as an attribute's callback, because MPI will reuse it.
        let comm = meter.mpi.handle(comm, 0);
        let id = meter.state().communicators.forget(meter.mpi, comm);
        COMM_STATES.free(meter.mpi, comm, || {
            InterceptedCall::run(name, next, |call| {
                call.record(id.map(Record::Freed));
                next()
            })
        })
    }

    fn collective(name: Name, args: CollectiveArgs, next: Next) -> c_int {
        InterceptedCall::run(name, next, |call| {
            let (comm, code) = (call.communicator(args.comm), next());
            let Some(comm) = comm.filter(|_| code == 0) else {
                return code;
            };
            // MPICH 5 reports success once a handler of the program's has returned.
            let place = (comm.rank as usize, comm.members.len());
            if call.mpi.constants.abi != Abi::OpenMpi
                && netfold_collectives::is_invalid(call.mpi, &args, place)
            {
                return code;
            }
            let size = collectives::size(call.mpi, &comm, &args);
            if let Some(place) = args.request.filter(|_| args.is_persistent) {
                let own = Arc::new(comm.duplicate());
                call.record(Some(created_record(&own, true)));
                let persistent = &mut call.meter.state().requests.persistent;
                persistent.insert(call.mpi.handle(place, 0), Persistent::Collective(own, size));
                return code;
            }
            let pending = call.start_collective(&comm, args.request.is_none(), size);
            match args.request {
                Some(request) => return call.track_request(pending, request, code),
                None => call.finish(pending, || None),
            }
            code
        })
    }

    fn neighborhood(name: Name, _: Call, _: Option<Handles>, next: Next) -> c_int {
        InterceptedCall::run(name, next, |call| {
            call.meter.state().summary.unmetered += 1;
            next()
        })
    }

    fn start_persistent(name: Name, array: Handles, next: Next) -> c_int {
        InterceptedCall::run(name, next, |call| persistent::start(call, array, next))
    }

    fn free_request(name: Name, request: Handles, next: Next) -> c_int {
        InterceptedCall::run(name, next, |call| {
            persistent::forget(call, request);
            next()
        })
    }

    fn complete(name: Name, args: CompletionArgs, next: NextWithStatus) -> c_int {
        let unmetered = || next(args.statuses);
        InterceptedCall::run(name, unmetered, |call| {
            Completion::new(call, args).run(next)
        })
    }

    /// `MPI_Request_get_status` completes nothing, so a trace counts it as an empty poll.
    fn get_status(
        name: Name,
        request: Handles,
        flag: OutInt,
        status: usize,
        next: NextWithStatus,
    ) -> c_int {
        let next = || next(status);
        InterceptedCall::run(name, next, |call| {
            call.is_empty_poll = true;
            if flag.is_null() || call.is_due(call.mpi.handle(request, 0), 0) {
                return next();
            }
            flag.set(0);
            call.meter.idle();
            0
        })
    }
}
