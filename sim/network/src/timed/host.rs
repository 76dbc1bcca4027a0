//! A host of one core, which runs a program's calls through the real driver's loop.

use netfold_driver::{Call, Driver, Engine, FrameIo, Mismatch, Step};
use netfold_planning::conditions::{Conditions, Picos, picos};

use super::host_io::TimedIo;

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
    Begin,
    InCall,
    Ended,
}

pub struct Host {
    rank: usize,
    pub driver: Driver,
    pub io: TimedIo,
    phase: Phase,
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
        let Self {
            rank, driver, io, ..
        } = self;
        if self.phase != Phase::Ended {
            io.free_at = io.free_at.max(now);
        }
        while io.free_at <= now {
            self.phase = match self.phase {
                Phase::Prepare => program.prepare(*rank).map_or(Phase::Ended, |work| {
                    io.free_at += work;
                    if let Some(Overlap { compute, .. }) = program.overlap() {
                        io.free_at += conditions.call_cost;
                        (self.computed_at, self.busy_before) = (io.free_at + compute, io.busy);
                    }
                    io.active_at = io.free_at;
                    Phase::Begin
                }),
                Phase::Begin => {
                    driver.begin(io.now(), &mut program.call(*rank))?;
                    Phase::InCall
                }
                Phase::InCall => match driver.step(&mut program.call(*rank), io)? {
                    Step::Busy => Phase::InCall,
                    Step::Idle(deadline) => {
                        let arrival = io.inbox.next_due().unwrap_or(Picos::MAX);
                        return Ok(Some(arrival.min(picos(deadline))));
                    }
                    Step::Done => {
                        if let Some(Overlap { spare_core, .. }) = program.overlap() {
                            let io_time = io.busy - self.busy_before;
                            let taken = if spare_core { 0 } else { io_time };
                            io.free_at = io.free_at.max(self.computed_at + taken);
                        }
                        program.finish(*rank);
                        Phase::Prepare
                    }
                },
                Phase::Ended => return Ok(None),
            };
        }
        Ok(Some(io.free_at))
    }
}
