//! Relates each rank's clock to rank 0's.
//!
//! A rank asks rank 0 for the time. That was read between the question and the answer, so taking it
//! for the middle errs by half the round trip at most, however unlike the two ways are. Between two
//! such fixes a clock with a steady drift is on the line through them, and errs by no more.

use std::time::Duration;

use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use nix::time::ClockId;

/// The round trips of a fix, of which the shortest counts.
const TRIPS: usize = 30;
const TAG: i32 = 1;

/// This rank's own clock, in nanoseconds.
pub fn now() -> i64 {
    ClockId::CLOCK_MONOTONIC
        .now()
        .map_or(0, |time| Duration::from(time).as_nanos() as i64)
}

#[derive(Clone, Copy)]
struct Fix {
    own: i64,
    /// Rank 0's time less its own.
    offset: i64,
    bound: i64,
}

impl Fix {
    fn take(world: &SimpleCommunicator) -> Self {
        if world.rank() == 0 {
            for rank in (1..world.size()).flat_map(|rank| [world.process_at_rank(rank); TRIPS]) {
                rank.receive_with_tag::<u8>(TAG);
                rank.send_with_tag(&now(), TAG);
            }
            return Self {
                own: now(),
                offset: 0,
                bound: 0,
            };
        }
        let trip = |_| {
            let (master, asked) = (world.process_at_rank(0), now());
            master.send_with_tag(&0u8, TAG);
            let (time, answered) = (master.receive_with_tag::<i64>(TAG).0, now());
            let own = asked.midpoint(answered);
            // A thousandth covers the drift within the trip, and 2 ns the rounding.
            Self {
                own,
                offset: time - own,
                bound: (answered - asked) * 501 / 1000 + 2,
            }
        };
        (0..TRIPS)
            .map(trip)
            .min_by_key(|fix| fix.bound)
            .expect("there is a trip")
    }

    fn drift(self, later: Self) -> f64 {
        (later.offset - self.offset) as f64 / (later.own - self.own).max(1) as f64
    }

    fn convert(self, drift: f64, own: i64) -> i64 {
        own + self.offset + (drift * (own - self.own) as f64) as i64
    }
}

pub struct Clock {
    first: Fix,
    before: Fix,
    latest: Fix,
}

impl Clock {
    /// All ranks call it.
    pub fn new(world: &SimpleCommunicator) -> Self {
        let first = Fix::take(world);
        // Long enough for the next fix to give a first idea of the drift.
        std::thread::sleep(Duration::from_millis(200));
        Self {
            first,
            before: first,
            latest: first,
        }
    }

    /// All ranks call it.
    pub fn fix(&mut self, world: &SimpleCommunicator) {
        (self.before, self.latest) = (self.latest, Fix::take(world));
    }

    /// Rank 0's time now, as far as that can be told before the next fix.
    pub fn estimate(&self) -> i64 {
        self.latest.convert(self.first.drift(self.latest), now())
    }

    /// Rank 0's time for a reading between the last two fixes.
    pub fn correct(&self, own: i64) -> i64 {
        self.before.convert(self.before.drift(self.latest), own)
    }

    /// The most by which that errs.
    pub fn bound(&self) -> i64 {
        self.before.bound.max(self.latest.bound)
    }
}
