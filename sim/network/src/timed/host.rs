//! A host of one core, which runs a program's calls through the real driver's loop.

use netfold_driver::{
    Call, Driver, Engine, FrameIo, MAX_REPAIR_PERIOD, MIN_REPAIR_PERIOD, Mismatch, Step,
};
use netfold_planning::conditions::{Conditions, Picos, picos};

use super::LatencyBreakdown;
use super::host_io::TimedIo;

/// When a host runs next, if only a frame or its program can wake it.
pub const NEVER: Picos = Picos::MAX;

/// What the ranks do.
pub trait Program {
    /// Readies the rank's next call, and returns how long it works first. `None` after its last.
    fn prepare(&mut self, rank: usize) -> Option<Picos>;
    /// The call that [`Self::prepare`] readied.
    fn call(&mut self, rank: usize) -> Call<'_>;
    /// Called when the rank's call has returned.
    fn finish(&mut self, rank: usize);
    /// `Some` if the calls are nonblocking.
    fn overlap(&self) -> Option<Overlap>;
    /// Whether the rank's next call is not known yet. [`Network::wake`](super::Network::wake) then makes it ask again.
    fn is_waiting(&self, _rank: usize) -> bool {
        false
    }
}

/// Nonblocking calls: a rank hands each call to a thread, at the cost of one system call, computes, and then waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overlap {
    pub compute: Picos,
    /// The thread has a core of its own. Otherwise its time is taken from the rank's.
    pub spare_core: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Prepare,
    /// The rank has this much work left before its next call.
    Work(Picos),
    /// The repair thread has the core, and the rank has this much work left if its next call is known.
    Repair(Option<Picos>),
    Begin,
    InCall,
    /// After its last call the rank waits until it owes nothing, as it does in `MPI_Finalize`.
    Settle,
    Ended,
}

pub struct Host {
    rank: usize,
    pub driver: Driver,
    pub io: TimedIo,
    phase: Phase,
    /// When the rank returned from its latest call, and where that time went.
    pub returned: (Picos, LatencyBreakdown),
    /// When the repair thread next wakes for this rank. Setting that time and each waking cost a system call.
    repair_at: Option<Picos>,
    /// In a nonblocking call: when the rank would finish computing, and [`TimedIo::busy`] when it began computing.
    computed_at: Picos,
    busy_before: Picos,
}

impl Host {
    pub fn new(rank: usize, engine: Engine, io: TimedIo) -> Self {
        Self {
            rank,
            driver: Driver::new(engine),
            io,
            phase: Phase::Prepare,
            returned: Default::default(),
            repair_at: None,
            computed_at: 0,
            busy_before: 0,
        }
    }

    /// Runs until a step takes simulated time, and returns when to run next.
    pub fn run(
        &mut self,
        conditions: &Conditions,
        now: Picos,
        program: &mut impl Program,
    ) -> Result<Option<Picos>, Mismatch> {
        if self.phase != Phase::Ended {
            self.io.free_at = self.io.free_at.max(now);
        }
        while self.io.free_at <= now {
            let (rank, driver, io) = (self.rank, &mut self.driver, &mut self.io);
            let step = match self.phase {
                Phase::InCall => driver.step(&mut program.call(rank), io)?,
                Phase::Repair(_) | Phase::Settle => driver.settle(io)?,
                _ => Step::Done,
            };
            self.phase = match (self.phase, step) {
                (phase, Step::Busy) => phase,
                (Phase::Repair(work), _) => {
                    let delay = driver.repair_delay(io.now());
                    self.repair_at = delay.map(|delay| io.free_at + picos(delay));
                    work.map_or(Phase::Prepare, Phase::Work)
                }
                (_, Step::Idle(deadline)) => {
                    let arrival = io.inbox.next_due().unwrap_or(Picos::MAX);
                    return Ok(Some(arrival.min(picos(deadline))));
                }
                (Phase::Prepare, _) if program.is_waiting(rank) => {
                    if self.repair_at.take_if(|at| *at <= now).is_none() {
                        return Ok(Some(self.repair_at.unwrap_or(NEVER)));
                    }
                    io.free_at += conditions.call_cost;
                    Phase::Repair(None)
                }
                (Phase::Prepare, _) => program.prepare(rank).map_or(Phase::Settle, Phase::Work),
                (Phase::Work(work), _) => self.work(conditions, work, program.overlap()),
                (Phase::Begin, _) => {
                    driver.begin(io.now(), &mut program.call(rank))?;
                    Phase::InCall
                }
                (Phase::InCall, _) => {
                    self.end_call(conditions, program.overlap());
                    program.finish(rank);
                    Phase::Prepare
                }
                (Phase::Settle, _) => Phase::Ended,
                (Phase::Ended, _) => return Ok(None),
            };
        }
        Ok(Some(self.io.free_at))
    }

    /// Works until the next call, or until the repair thread takes the core.
    fn work(&mut self, conditions: &Conditions, work: Picos, overlap: Option<Overlap>) -> Phase {
        let io = &mut self.io;
        if let Some(at) = self.repair_at.take_if(|at| *at < io.free_at + work) {
            let done = at.saturating_sub(io.free_at);
            io.free_at += done + conditions.call_cost;
            return Phase::Repair(Some(work - done));
        }
        io.free_at += work;
        if let Some(Overlap { compute, .. }) = overlap {
            io.free_at += conditions.call_cost;
            (self.computed_at, self.busy_before) = (io.free_at + compute, io.busy);
        }
        io.active_at = io.free_at;
        Phase::Begin
    }

    fn end_call(&mut self, conditions: &Conditions, overlap: Option<Overlap>) {
        let io = &mut self.io;
        // The thread woke during the call, and found the member in use.
        if self.repair_at.take_if(|at| *at <= io.free_at).is_some() {
            io.free_at += conditions.call_cost;
        }
        if let Some(delay) = self.driver.repair_delay(io.now()) {
            let at = io.free_at + picos(delay);
            if self
                .repair_at
                .is_none_or(|set| set > at + picos(MIN_REPAIR_PERIOD))
            {
                // At its longest period the thread wakes without being told.
                io.free_at += conditions.call_cost * u64::from(delay < MAX_REPAIR_PERIOD);
                self.repair_at = Some(at);
            }
        }
        if let Some(Overlap { spare_core, .. }) = overlap {
            let taken = if spare_core {
                0
            } else {
                io.busy - self.busy_before
            };
            io.free_at = io.free_at.max(self.computed_at + taken);
        }
        self.returned = (io.free_at, io.latency);
    }
}
