//! What the meter does in each MPI function that it intercepts.

mod collectives;
mod completion;
mod messages;

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use netfold_abi::{
    CollectiveArgs, CommOrigin, CompletionArgs, Handles, Interceptor, Mpi, Name, Next,
    NextWithStatus, OutInt,
};
use netfold_trace::{Event, Record};

use self::completion::Completion;
use crate::call::InterceptedCall;
use crate::communicators::COMM_STATES;
use crate::meter::Meter;

netfold_abi::export_mpi!(Meter, messages);

impl Interceptor for Meter {
    /// Only the outermost call starts the meter: another wrapper may call `PMPI_Init_thread` from its `MPI_Init`,
    /// before its own set-up is done.
    fn init(next: Next) -> c_int {
        static ENTERED: AtomicBool = AtomicBool::new(false);
        let is_outer = !ENTERED.swap(true, Ordering::Relaxed);
        let code = next();
        if code == 0 && is_outer {
            Meter::start();
        }
        code
    }

    fn finalize(next: Next) -> c_int {
        if let Some(mut call) = InterceptedCall::begin("Finalize") {
            let meter = call.meter;
            call.events.push(Event::End);
            call.end();
            meter.end();
            Mpi::end();
        }
        next()
    }

    /// A blocking call that all ranks of the parent make counts as a Barrier on the parent.
    fn create_comm(name: Name, origin: CommOrigin, created: Handles, next: Next) -> c_int {
        InterceptedCall::run(name, next, |call| {
            let pending = match origin {
                CommOrigin::Parent(parent) => {
                    call.start_collective(parent, true, |_| collectives::BARRIER)
                }
                _ => Default::default(),
            };
            let code = next();
            call.finish(pending, || None);
            if code == 0 {
                let (mpi, known) = (call.mpi, &mut call.meter.state().communicators);
                let parent = match origin {
                    CommOrigin::Parent(parent) | CommOrigin::Nonblocking(parent) => {
                        known.get(mpi, parent)
                    }
                    CommOrigin::Group(_) | CommOrigin::Merged => None,
                };
                let comm = mpi.handle(created, 0);
                let key = parent.map(|parent| parent.next_child());
                let (made, blocks) = match origin {
                    CommOrigin::Nonblocking(parent) => {
                        (known.add_unused(mpi, comm, parent, key), false)
                    }
                    _ => (known.get_or_add(mpi, comm, key), true),
                };
                call.comm_record = made.map(|made| Record::Created {
                    comm: made.id,
                    rank: made.rank as u32,
                    blocks,
                });
            }
            code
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
                call.comm_record = id.map(Record::Freed);
                next()
            })
        })
    }

    fn collective(name: Name, args: CollectiveArgs, next: Next) -> c_int {
        InterceptedCall::run(name, next, |call| {
            let mpi = call.mpi;
            let size = |comm: &_| collectives::size(mpi, comm, &args);
            let pending = call.start_collective(args.comm, args.request.is_none(), size);
            let code = next();
            match args.request {
                Some(request) => return call.track_request(pending, request, code),
                None => call.finish(pending, || None),
            }
            code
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
