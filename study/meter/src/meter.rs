//! A rank's meter, from `MPI_Init` to `MPI_Finalize`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{env, fs};

use netfold_abi::{Mpi, Progress, exit, warn};
use netfold_trace::meter::{self, MeterConfig, Summary};
use netfold_trace::{Clock, Header, Nanos};

use crate::clock::now;
use crate::communicators::Communicators;
use crate::emulator::{Emulator, reach};
use crate::requests::Requests;
use crate::tracer::Tracer;

/// The end of a hold has no call into MPI, which could run past it.
const LAST_STRETCH: Nanos = 3000;

static METER: OnceLock<Meter> = OnceLock::new();
static RUNNING: AtomicBool = AtomicBool::new(false);

pub struct Meter {
    pub mpi: &'static Mpi,
    /// Set under emulation, where calls are held outside MPI.
    progress: Mutex<Option<Progress<'static>>>,
    pub clock: Clock,
    pub emulates: bool,
    crowded: bool,
    rank: u32,
    started: Nanos,
    folder: Option<PathBuf>,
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
    /// A program goes on without its trace, which is then read as cut short.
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

    pub fn start() {
        let Some(orders) = env::var(meter::ORDERS)
            .ok()
            .and_then(|text| serde_json::from_str(&text).ok())
        else {
            return;
        };
        let mpi = Mpi::start().unwrap_or_else(|| exit("this MPI is neither Open MPI nor MPICH"));
        METER.get_or_init(|| Self::new(mpi, orders));
        RUNNING.store(true, Ordering::Relaxed);
    }

    fn new(mpi: &'static Mpi, orders: MeterConfig) -> Self {
        let MeterConfig {
            links,
            seed,
            crowded,
        } = orders;
        let (rank, ranks) = mpi.rank_and_size(mpi.constants.world);
        netfold_abi::check_world(ranks);
        let (folder, mut state) = (
            env::var_os(meter::FOLDER).map(PathBuf::from),
            State::default(),
        );
        state.communicators.get(mpi, mpi.constants.world);

        let trace = env::var_os(meter::TRACE).map(PathBuf::from);
        let clock = if crowded && trace.is_some() {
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
                exit(format!(
                    "cannot write a trace in {}: {cause}",
                    folder.display()
                ))
            })
        });
        state.emulator = links.zip(folder.clone()).map(|(links, folder)| {
            if ranks > 1 && rank < 2 {
                reach::check(mpi, rank, links);
            }
            mpi.private_comm();
            Emulator::new(links, seed, header.rank, folder)
                .unwrap_or_else(|cause| exit(format!("the ranks cannot share memory: {cause}")))
        });
        // So all ranks' times count from one moment.
        mpi.barrier();
        state.tracer.as_mut().map(Tracer::start);
        let emulates = state.emulator.is_some();
        Self {
            mpi,
            progress: emulates.then(|| Progress::new(mpi)).into(),
            clock,
            emulates,
            crowded,
            rank: header.rank,
            started: now(),
            folder,
            state: state.into(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Moves the program's other messages, and lets other ranks have the core.
    pub fn idle(&self) {
        if let Ok(Some(progress)) = self.progress.try_lock().as_deref_mut() {
            progress.test_once();
        }
        if self.crowded {
            std::thread::yield_now();
        }
    }

    /// Returns the time.
    pub fn hold_until(&self, due: Nanos) -> Nanos {
        loop {
            match now() {
                time if time >= due => return time,
                time if time + LAST_STRETCH < due => self.idle(),
                _ => std::hint::spin_loop(),
            }
        }
    }

    pub fn end(&self) {
        RUNNING.store(false, Ordering::Relaxed);
        let (elapsed, mut state) = (now() - self.started, self.state());
        state.tracer = None;
        drop(self.progress.lock().map(|mut progress| progress.take()));
        let summary = serde_json::to_vec(&Summary {
            elapsed,
            ..state.summary
        })
        .unwrap_or_default();
        if let Some(Err(cause)) = (self.folder.as_ref())
            .map(|folder| fs::write(meter::summary_file(folder, self.rank), summary))
        {
            warn(format!("cannot hand over this rank's time: {cause}"));
        }
    }
}
