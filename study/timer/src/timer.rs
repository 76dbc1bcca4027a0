//! A rank's timer, from `MPI_Init` to `MPI_Finalize`.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use netfold_abi::{Model, Mpi, Name, exit};
use netfold_trace::action::Action;
use netfold_trace::{Nanos, timer};

use crate::communicators::Communicators;
use crate::connection::Connection;
use crate::requests::Requests;
use crate::{clock, sleep};

/// The least time of `MPI_Wtime`, so that a loop that waits for the clock ends.
const WTIME: Nanos = 20;

static TIMER: Mutex<Option<Timer>> = Mutex::new(None);
/// The virtual time at which the latest call returned.
static RETURNED_AT: AtomicU64 = AtomicU64::new(0);
/// How many calls have begun, and the number of the one in progress or else 0.
static CALLS: AtomicU64 = AtomicU64::new(0);
static CALL_IN_PROGRESS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The number of this thread's latest call.
    static OWN_CALL: Cell<u64> = const { Cell::new(u64::MAX) };
}

pub struct Timer {
    pub mpi: &'static Mpi,
    pub simulator: Connection,
    pub communicators: Communicators,
    pub requests: Requests,
    pub is_off: bool,
}

fn lock() -> MutexGuard<'static, Option<Timer>> {
    TIMER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends the job over something that cannot be timed.
pub fn refuse(what: impl std::fmt::Display) -> ! {
    exit(format!(
        "--timed cannot time {what}: run the program without --timed"
    ))
}

impl Timer {
    pub fn start() {
        let mpi = Mpi::start(Model::World)
            .unwrap_or_else(|found| exit(format!("{found}, so it cannot be timed")));
        let (rank, _) = mpi.world_rank_and_size();
        let mut timer = Self {
            mpi,
            simulator: Connection::open(rank),
            communicators: Communicators::default(),
            requests: Requests::default(),
            is_off: std::env::var_os(timer::OFF).is_some(),
        };
        if std::env::var_os(timer::NO_COMPUTE).is_none() {
            clock::measure_work();
        }
        timer.simulator.ask(Action::Time);
        OWN_CALL.set(0);
        clock::start();
        *lock() = Some(timer);
    }

    /// Returns once all ranks have come here. Until [`Self::resume_after`], they run at once, and nothing is timed.
    pub fn stop() -> Option<Self> {
        Self::run("Finalize", |timer| {
            timer.simulator.end();
            timer.requests.free_handles(timer.mpi);
            Some(0)
        })?;
        lock().take()
    }

    /// Waits for this rank's turn to run to its end, so that the ranks' last words keep their order.
    pub fn resume_after(mut self) {
        self.simulator.ask(Action::Time);
        // The simulator takes the closing of the socket for the end of the process.
        std::mem::forget(self);
    }

    /// Runs `body` as the MPI call `name`. Returns `None`, as `body` may, if MPI should do the call: before `MPI_Init`,
    /// after `MPI_Finalize`, or inside another call.
    pub fn run(name: Name, body: impl FnOnce(&mut Self) -> Option<c_int>) -> Option<c_int> {
        if CALL_IN_PROGRESS.load(Ordering::Acquire) == OWN_CALL.get() && OWN_CALL.get() != 0 {
            return None;
        }
        let number = CALLS.fetch_add(1, Ordering::Relaxed) + 1;
        if CALL_IN_PROGRESS.swap(number, Ordering::AcqRel) != 0 {
            refuse(format!(
                "MPI_{name} while another thread of the rank is in MPI"
            ));
        }
        OWN_CALL.set(number);
        let code = lock().as_mut().and_then(|timer| {
            timer
                .simulator
                .begin_call(name, clock::stop(), sleep::take());
            let code = body(timer);
            timer.end_call();
            code
        });
        CALL_IN_PROGRESS.store(0, Ordering::Release);
        code
    }

    fn end_call(&mut self) {
        self.simulator.limit_batch();
        RETURNED_AT.store(self.simulator.known_time(), Ordering::Relaxed);
        sleep::take();
        clock::start();
    }

    /// Only the thread that made the latest call has a clock. Others get the time at which that call returned.
    pub fn wtime() -> f64 {
        let has_clock = OWN_CALL.get() == CALLS.load(Ordering::Relaxed);
        if let Some(Ok(Some(timer))) = has_clock
            .then(|| TIMER.try_lock())
            .as_mut()
            .map(Result::as_deref_mut)
        {
            timer
                .simulator
                .begin_call("Wtime", clock::stop().max(WTIME), sleep::take());
            timer.simulator.time();
            timer.end_call();
        }
        RETURNED_AT.load(Ordering::Relaxed) as f64 / 1e9
    }
}
