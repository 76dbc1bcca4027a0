//! What the plugin does in each MPI function that it intercepts.

use std::ffi::c_int;
use std::sync::atomic::Ordering;

use netfold_abi::{
    CollectiveArgs, CommOrigin, CompletionArgs, CompletionForm, Handles, Interceptor, Mpi, Name,
    Next, NextWithStatus, OutInt,
};
use netfold_wire::tally::Reason;

use crate::communicator::{Attributes, COMMUNICATORS, Communicator};
use crate::requests::OwnRequests;
use crate::tally;

struct Plugin;

netfold_abi::export_mpi!(Plugin, status_arrays);

impl Interceptor for Plugin {
    fn init(next: Next) -> c_int {
        let code = next();
        match (code == 0).then(Mpi::start) {
            Some(Some(mpi)) => {
                netfold_abi::check_world(mpi.rank_and_size(mpi.world()).1);
                mpi.private_comm();
                tally::SINGLE_THREADED.store(!mpi.is_multithreaded(), Ordering::Relaxed);
                Communicator::on_created(mpi, mpi.world());
            }
            Some(None) => {
                crate::warn("this MPI is neither Open MPI nor MPICH, so nothing is offloaded")
            }
            None => {}
        }
        code
    }

    fn finalize(next: Next) -> c_int {
        Mpi::get().inspect(|mpi| tally::sum_counts(mpi));
        // The repair thread goes on meanwhile, and MPI's own callbacks may make further calls.
        let code = next();
        crate::group::settle_all();
        Mpi::end();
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
        tally::count(args.call, outcome.map(drop));
        match outcome {
            Ok(code) => code,
            // An empty call ends here: Open MPI loses the Bcast after an empty one whose ranks give different
            // datatypes.
            Err(Reason::Empty) => {
                (args.request).inspect(|&place| mpi.complete_request(mpi.start_request(place)));
                0
            }
            Err(_) => next(),
        }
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
