//! What the plugin does in each MPI function that it intercepts.

use std::ffi::c_int;

use netfold_abi::{
    CollectiveArgs, CommOrigin, CompletionArgs, CompletionForm, Handles, Interceptor, Model, Mpi,
    Name, Next, NextWithStatus, OutInt,
};
use netfold_wire::calls::{Call, Reason};

use crate::communicator::{Attributes, COMMUNICATORS, Communicator};
use crate::requests::OwnRequests;
use crate::{persistent, tally};

struct Plugin;

netfold_abi::export_mpi!(Plugin, status_arrays);

/// Hands a call on, and counts it now or, if it returns a `persistent` request, whenever that is started.
fn fall_back(call: Call, reason: Reason, persistent: Option<Handles>, next: Next) -> c_int {
    let code = next();
    match (Mpi::get(), persistent) {
        (Some(mpi), Some(place)) if code == 0 => {
            persistent::add_fallback(mpi.handle(place, 0), call, reason)
        }
        (Some(_), _) => tally::count(call, Err(reason)),
        (None, _) => {}
    }
    code
}

impl Interceptor for Plugin {
    fn init(model: Model, next: Next) -> c_int {
        let code = next();
        match (code == 0).then(|| Mpi::start(model)) {
            Some(Ok(mpi)) => {
                tally::start(mpi, model);
                if model == Model::World {
                    Communicator::on_created(mpi, mpi.world());
                }
            }
            Some(Err(found)) => {
                netfold_abi::launch::warn_once(format!("{found}, so nothing is offloaded"))
            }
            None => {}
        }
        code
    }

    fn finalize(model: Model, next: Next) -> c_int {
        let Some(mpi) = Mpi::get() else {
            return next();
        };
        if model == Model::World && mpi.has_world() {
            tally::sum_counts(mpi);
        }
        // The repair thread goes on meanwhile.
        let code = mpi.finalize(model, next);
        if Mpi::get().is_none() {
            crate::group::settle_all();
        }
        code
    }

    fn create_comm(_: Name, _: CommOrigin, created: Handles, next: Next) -> c_int {
        let code = next();
        if let Some(mpi) = Mpi::get().filter(|_| code == 0) {
            Communicator::on_created(mpi, mpi.handle(created, 0));
        }
        code
    }

    fn free_comm(_: Name, comm: Handles, next: Next) -> c_int {
        Mpi::get().map_or_else(next, |mpi| {
            COMMUNICATORS.free(mpi, mpi.handle(comm, 0), next)
        })
    }

    fn collective(_: Name, args: CollectiveArgs, next: Next) -> c_int {
        let Some(mpi) = Mpi::get() else {
            return next();
        };
        let outcome = netfold_collectives::offload(mpi, &args, Attributes);
        if args.is_persistent {
            return outcome.map_or_else(
                |reason| fall_back(args.call, reason, args.request, next),
                |_| 0,
            );
        }
        tally::count(
            args.call,
            outcome.as_ref().map(drop).map_err(|&reason| reason),
        );
        match outcome {
            Ok(job) => job.map_or((), |job| mpi.or_abort(job.finish(mpi))),
            // An empty call ends here: Open MPI loses the Bcast after an empty one whose ranks give different
            // datatypes.
            Err(Reason::Empty) => {
                _ = (args.request).inspect(|&place| mpi.complete_request(mpi.start_request(place)))
            }
            Err(_) => return next(),
        }
        0
    }

    fn neighborhood(_: Name, call: Call, persistent: Option<Handles>, next: Next) -> c_int {
        fall_back(call, Reason::UnsupportedCollective, persistent, next)
    }

    #[inline]
    fn start_persistent(_: Name, requests: Handles, next: Next) -> c_int {
        let code = next();
        (Mpi::get().filter(|_| code == 0)).inspect(|mpi| persistent::start(mpi, requests));
        code
    }

    fn free_request(_: Name, request: Handles, next: Next) -> c_int {
        Mpi::get().inspect(|mpi| persistent::forget(mpi, request));
        next()
    }

    /// Completes the plugin's own requests first, so that MPI's Wait or Test finds them complete.
    #[inline]
    fn complete(_: Name, args: CompletionArgs, next: NextWithStatus) -> c_int {
        let code = OwnRequests::among(args.requests).and_then(|mut own| {
            match args.form {
                _ if !args.is_wait => own.test(),
                CompletionForm::All => own.wait_for_all(),
                _ => return own.wait_for_one(Some(&args)),
            }
            None
        });
        code.unwrap_or_else(|| next(args.statuses))
    }

    #[inline]
    fn get_status(
        _: Name,
        requests: Handles,
        _: OutInt,
        status: usize,
        next: NextWithStatus,
    ) -> c_int {
        if let Some(own) = OwnRequests::among(requests) {
            own.test();
        }
        next(status)
    }
}
