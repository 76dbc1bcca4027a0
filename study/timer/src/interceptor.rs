//! What the timer does in each MPI function that it intercepts.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use netfold_abi::{
    Buffer, CollectiveArgs, CommOrigin, CompletionArgs, Handle, Handles, Interceptor,
    MessageInterceptor, Model, Mpi, Name, Next, NextWithStatus, OutInt, TakeoverInterceptor,
    Transfer,
};
use netfold_wire::calls::Call;

use crate::requests::Operation;
use crate::timer::{Timer, refuse};

struct Hooks;

netfold_abi::export_mpi!(Hooks, messages, takeover);

impl Interceptor for Hooks {
    /// Only the outermost call starts the timer: another wrapper may call `PMPI_Init_thread` from its `MPI_Init`.
    fn init(model: Model, next: Next) -> c_int {
        if model != Model::World {
            refuse("MPI_Session_init");
        }
        static ENTERED: AtomicBool = AtomicBool::new(false);
        let is_outer = !ENTERED.swap(true, Ordering::Relaxed);
        let code = next();
        if code == 0 && is_outer {
            Timer::start();
        }
        code
    }

    fn finalize(model: Model, next: Next) -> c_int {
        let Some(timer) = Timer::stop() else {
            return next();
        };
        let code = timer.mpi.finalize(model, next);
        timer.resume_after();
        code
    }

    fn create_comm(name: Name, origin: CommOrigin, created: Handles, next: Next) -> c_int {
        Timer::run(name, |timer| {
            timer.create_communicator(name, origin, created, next)
        })
        .unwrap_or_else(next)
    }

    /// MPI frees the communicator outside the timed call, so that the calls of an attribute's callback are timed.
    fn free_comm(name: Name, comm: Handles, next: Next) -> c_int {
        let (handle, code) = (Mpi::get().map(|mpi| mpi.handle(comm, 0)), next());
        if let Some(handle) = handle.filter(|_| code == 0) {
            Timer::run(name, |timer| {
                timer.forget_communicator(handle);
                None
            });
        }
        code
    }

    fn collective(name: Name, args: CollectiveArgs, next: Next) -> c_int {
        if args.is_persistent {
            refuse(format!("MPI_{name}"));
        }
        Timer::run(name, |timer| timer.collective(&args)).unwrap_or_else(next)
    }

    fn neighborhood(name: Name, _: Call, _: Option<Handles>, _: Next) -> c_int {
        refuse(format!("MPI_{name}"))
    }

    fn start_persistent(name: Name, requests: Handles, next: Next) -> c_int {
        Timer::run(name, |timer| timer.start_persistent(requests)).unwrap_or_else(next)
    }

    fn free_request(name: Name, request: Handles, next: Next) -> c_int {
        Timer::run(name, |timer| timer.free_request(request)).unwrap_or_else(next)
    }

    fn complete(name: Name, args: CompletionArgs, next: NextWithStatus) -> c_int {
        Timer::run(name, |timer| timer.complete(args)).unwrap_or_else(|| next(args.statuses))
    }

    fn get_status(
        name: Name,
        request: Handles,
        flag: OutInt,
        status: usize,
        next: NextWithStatus,
    ) -> c_int {
        let peek = |timer: &mut Timer| {
            timer
                .peek(request, status)
                .map(|is_done| succeed(flag, is_done))
        };
        Timer::run(name, peek).unwrap_or_else(|| next(status))
    }
}

fn succeed(flag: OutInt, value: bool) -> c_int {
    flag.set(value.into());
    0
}

impl MessageInterceptor for Hooks {
    fn receive(
        name: Name,
        send: Option<Transfer>,
        receive: Transfer,
        status: usize,
        next: NextWithStatus,
    ) -> c_int {
        let body = |timer: &mut Timer| {
            timer.check(&receive)?;
            if let Some(send) = send {
                timer.start_transfer(send, true)?;
            }
            let operation = timer.start_transfer(receive, true)?;
            timer.wait_for([operation])[0].report(timer.mpi, status, 0);
            Some(0)
        };
        Timer::run(name, body).unwrap_or_else(|| next(status))
    }

    fn send(name: Name, send: Transfer, next: Next) -> c_int {
        let body = |timer: &mut Timer| {
            let operation = timer.start_transfer(send, true)?;
            timer.begin(operation, None);
            Some(0)
        };
        Timer::run(name, body).unwrap_or_else(next)
    }

    fn start_nonblocking(name: Name, transfer: Transfer, request: Handles, next: Next) -> c_int {
        let body = |timer: &mut Timer| {
            let operation =
                (!request.is_null()).then(|| timer.start_transfer(transfer, false))??;
            timer.begin(operation, Some(request));
            Some(0)
        };
        Timer::run(name, body).unwrap_or_else(next)
    }

    fn create_persistent(name: Name, transfer: Transfer, request: Handles, next: Next) -> c_int {
        let body = |timer: &mut Timer| {
            timer.check(&transfer).filter(|_| !request.is_null())?;
            timer.create_persistent(transfer, request);
            Some(0)
        };
        Timer::run(name, body).unwrap_or_else(next)
    }

    fn probe(
        name: Name,
        wanted: Transfer,
        message: Option<Handles>,
        status: usize,
        next: NextWithStatus,
    ) -> c_int {
        let body = |timer: &mut Timer| timer.probe(wanted, message, true, status).map(|_| 0);
        Timer::run(name, body).unwrap_or_else(|| next(status))
    }

    fn poll_probe(
        name: Name,
        wanted: Transfer,
        message: Option<Handles>,
        flag: OutInt,
        status: usize,
        next: NextWithStatus,
    ) -> c_int {
        let body =
            |timer: &mut Timer| Some(succeed(flag, timer.probe(wanted, message, false, status)?));
        Timer::run(name, body).unwrap_or_else(|| next(status))
    }
}

impl TakeoverInterceptor for Hooks {
    fn cancel(name: Name, request: Handles, next: Next) -> c_int {
        Timer::run(name, |timer| timer.cancel(request)).unwrap_or_else(next)
    }

    fn receive_matched(
        name: Name,
        buffer: Buffer,
        message: Handles,
        status: usize,
        next: NextWithStatus,
    ) -> c_int {
        let body = |timer: &mut Timer| {
            timer
                .receive_matched(buffer, message)
                .report(timer.mpi, status, 0);
            Some(0)
        };
        Timer::run(name, body).unwrap_or_else(|| next(status))
    }

    fn start_matched(
        name: Name,
        buffer: Buffer,
        message: Handles,
        request: Handles,
        next: Next,
    ) -> c_int {
        let body = |timer: &mut Timer| {
            let outcome = timer.receive_matched(buffer, message);
            timer.begin(Operation::Done(outcome), Some(request));
            Some(0)
        };
        Timer::run(name, body).unwrap_or_else(next)
    }

    fn open_file(name: Name, comm: Handle, next: Next) -> c_int {
        let body = |timer: &mut Timer| match timer.communicator(comm)?.members.len() {
            1 => Some(next()),
            _ => refuse("MPI_File_open on several ranks"),
        };
        Timer::run(name, body).unwrap_or_else(next)
    }

    fn refuse(name: Name) -> c_int {
        refuse(format!("MPI_{name}"))
    }
}
