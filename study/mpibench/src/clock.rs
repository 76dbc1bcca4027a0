//! Relates each rank's clock to rank 0's.
//!
//! A rank asks rank 0 for the time. Rank 0 reads its clock between the request and the reply, so assuming the midpoint
//! errs by at most half the round trip, however asymmetric the path is. Between two such sync points, a clock with a
//! steady drift is interpolated linearly, with no greater error.

use std::time::Duration;

use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use nix::time::ClockId;

/// The round trips that one sync point takes. Only the shortest is used.
const ROUND_TRIPS: usize = 30;
const TAG: i32 = 1;

/// This rank's own clock, in nanoseconds.
pub fn now() -> i64 {
    ClockId::CLOCK_MONOTONIC
        .now()
        .map_or(0, |time| Duration::from(time).as_nanos() as i64)
}

#[derive(Clone, Copy)]
struct SyncPoint {
    own: i64,
    /// Rank 0's time minus this rank's.
    offset: i64,
    bound: i64,
}

impl SyncPoint {
    fn measure(world: &SimpleCommunicator) -> Self {
        if world.rank() == 0 {
            for rank in
                (1..world.size()).flat_map(|rank| [world.process_at_rank(rank); ROUND_TRIPS])
            {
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
            let (root, asked) = (world.process_at_rank(0), now());
            root.send_with_tag(&0u8, TAG);
            let (time, answered) = (root.receive_with_tag::<i64>(TAG).0, now());
            let own = asked.midpoint(answered);
            // A thousandth covers the drift within the trip, and 2 ns the rounding.
            Self {
                own,
                offset: time - own,
                bound: (answered - asked) * 501 / 1000 + 2,
            }
        };
        (0..ROUND_TRIPS)
            .map(trip)
            .min_by_key(|point| point.bound)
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
    first: SyncPoint,
    previous: SyncPoint,
    latest: SyncPoint,
}

impl Clock {
    /// Takes the first sync point. All ranks must call this together.
    pub fn new(world: &SimpleCommunicator) -> Self {
        let first = SyncPoint::measure(world);
        // Long enough for the next sync point to give a first estimate of the drift.
        std::thread::sleep(Duration::from_millis(200));
        Self {
            first,
            previous: first,
            latest: first,
        }
    }

    /// Takes a further sync point. All ranks must call this together.
    pub fn sync(&mut self, world: &SimpleCommunicator) {
        (self.previous, self.latest) = (self.latest, SyncPoint::measure(world));
    }

    /// Estimates rank 0's current time, by extrapolating from the latest sync point.
    pub fn estimate(&self) -> i64 {
        self.latest.convert(self.first.drift(self.latest), now())
    }

    /// Converts a reading taken between the last two sync points to rank 0's time.
    pub fn correct(&self, own: i64) -> i64 {
        self.previous.convert(self.previous.drift(self.latest), own)
    }

    /// The largest error of [`Self::correct`].
    pub fn bound(&self) -> i64 {
        self.previous.bound.max(self.latest.bound)
    }
}
