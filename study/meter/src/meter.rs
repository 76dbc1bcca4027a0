//! A rank's meter, from `MPI_Init` to `MPI_Finalize`.

use std::cell::Cell;
use std::env;
use std::fs::File;
use std::io::Write;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use netfold_abi::launch::warn_once;
use netfold_abi::{Model, Mpi, Progress, exit, warn};
use netfold_trace::meter::{self, MeterConfig, Summary};
use netfold_trace::{Clock, Header, Nanos};

use crate::clock::{self, is_timed_run, now};
use crate::communicators::Communicators;
use crate::emulator::{Emulator, speed_check};
use crate::requests::Requests;
use crate::tracer::Tracer;

/// The last part of a delay is a pure spin, because a call into MPI could run past the deadline.
const FINAL_SPIN: Nanos = 3000;

static METER: OnceLock<Meter> = OnceLock::new();
static RUNNING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static HOLDS_STATE: Cell<bool> = const { Cell::new(false) };
}

pub struct StateGuard<'a>(MutexGuard<'a, State>);

impl Deref for StateGuard<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl DerefMut for StateGuard<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.0
    }
}

impl Drop for StateGuard<'_> {
    fn drop(&mut self) {
        HOLDS_STATE.set(false);
    }
}

pub struct Meter {
    pub mpi: &'static Mpi,
    /// Set under emulation, where calls are held outside MPI.
    progress: Mutex<Option<Progress<'static>>>,
    pub clock: Clock,
    pub emulates: bool,
    oversubscribed: bool,
    started: Nanos,
    /// It is opened at the start, as the program may end with no file descriptor to spare.
    summary_file: Option<File>,
    /// Never held while MPI blocks.
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub communicators: Communicators,
    pub requests: Requests,
    pub tracer: Option<Tracer>,
    pub emulator: Option<Emulator>,
    pub summary: Summary,
}

impl State {
    /// Writes to the trace, if any. After a write error the program goes on untraced, and its trace reads as cut short.
    pub fn trace(&mut self, write: impl FnOnce(&mut Tracer) -> std::io::Result<()>) {
        if let Some(Err(cause)) = self.tracer.as_mut().map(write) {
            warn(format!("this rank's trace ends here: {cause}"));
            self.tracer = None;
        }
    }
}

impl Meter {
    pub fn get() -> Option<&'static Self> {
        METER.get().filter(|_| RUNNING.load(Ordering::Relaxed))
    }

    pub fn start(model: Model) {
        let Some(config) = env::var(meter::CONFIG)
            .ok()
            .and_then(|text| serde_json::from_str(&text).ok())
        else {
            return;
        };
        // In a timed run, this keeps the meter's start out of the program's work.
        clock::cpu_time();
        match Mpi::start(model) {
            Ok(mpi) if METER.get().is_none() => {
                METER.get_or_init(|| Self::new(mpi, config));
                RUNNING.store(true, Ordering::Relaxed);
            }
            Ok(_) if Self::get().is_some() => {}
            Ok(_) => warn_once(
                "MPI has ended and started again, and calls from here on are left as they are",
            ),
            Err(found) => warn_once(format!("{found}, so its calls are left as they are")),
        }
        clock::resume();
    }

    fn new(mpi: &'static Mpi, config: MeterConfig) -> Self {
        let (rank, ranks) = mpi.world_rank_and_size();
        let folder = env::var_os(meter::FOLDER).map(PathBuf::from);
        let mut state = State::default();

        let trace = env::var_os(meter::TRACE).map(PathBuf::from);
        let clock = if (config.crowded || is_timed_run()) && trace.is_some() {
            Clock::Cpu
        } else {
            Clock::Wall
        };
        let header = Header {
            rank: rank as u32,
            ranks: ranks as u32,
            clock,
        };
        state.tracer = trace.map(|folder| {
            Tracer::create(&folder, header).unwrap_or_else(|cause| {
                let folder = folder.display();
                exit(format!("cannot write a trace in {folder}: {cause}"))
            })
        });
        state.emulator = config.links.zip(folder.clone()).map(|(links, folder)| {
            if ranks > 1 && rank < 2 && mpi.has_world() {
                speed_check::check(mpi, rank, links);
            }
            Emulator::new(links, config.seed, (header.rank, header.ranks), &folder)
                .unwrap_or_else(|cause| exit(format!("the ranks cannot share memory: {cause}")))
        });
        let summary_file = folder.map(|folder| {
            (File::create(meter::summary_file(&folder, header.rank)))
                .unwrap_or_else(|cause| exit(format!("cannot hand over this rank's time: {cause}")))
        });
        // The barrier makes all ranks' times count from the same moment, as those of a timed run already do.
        if !is_timed_run() && mpi.has_world() {
            mpi.barrier();
        }
        state.tracer.as_mut().map(Tracer::start);
        let emulates = state.emulator.is_some();
        Self {
            mpi,
            progress: emulates.then(|| Progress::new(mpi)).into(),
            clock,
            emulates,
            oversubscribed: config.crowded,
            started: now(),
            summary_file,
            state: state.into(),
        }
    }

    pub fn state(&self) -> StateGuard<'_> {
        HOLDS_STATE.set(true);
        StateGuard(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Whether this thread has the state, and so cannot meter a call.
    pub fn is_locked() -> bool {
        HOLDS_STATE.get()
    }

    /// Lets MPI make progress on the program's other messages, and yields the core if ranks share it.
    pub fn idle(&self) {
        if let Ok(Some(progress)) = self.progress.try_lock().as_deref_mut() {
            progress.test_once();
        }
        if self.oversubscribed {
            std::thread::yield_now();
        }
    }

    /// Waits until `due`, and returns the time at which the wait ended.
    pub fn hold_until(&self, due: Nanos) -> Nanos {
        loop {
            match now() {
                time if time >= due => return time,
                time if time + FINAL_SPIN < due => self.idle(),
                _ => std::hint::spin_loop(),
            }
        }
    }

    pub fn end(&self) {
        RUNNING.store(false, Ordering::Relaxed);
        let (elapsed, mut state) = (now() - self.started, self.state());
        state.tracer = None;
        drop(self.progress.lock().map(|mut progress| progress.take()));
        state.summary.elapsed = elapsed;
        let summary = serde_json::to_vec(&state.summary).unwrap_or_default();
        if let Some(Err(cause)) = self
            .summary_file
            .as_ref()
            .map(|mut file| file.write_all(&summary))
        {
            warn(format!("cannot hand over this rank's time: {cause}"));
        }
    }
}
