//! A network in which each rank has a full-duplex link to one switch. The formulas are netfold's own.

use std::collections::VecDeque;

use netfold_wire::Collective;
use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::{CollectiveCall, Nanos};

/// The mean burst of competing traffic, in bytes.
const BURST: f64 = 65536.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkParams {
    /// One way, for an empty message.
    pub latency: Nanos,
    /// Bits a second. `None` is no limit.
    pub bandwidth: Option<u64>,
    /// The share of each link that other traffic takes, below 1.
    pub traffic: f64,
}

impl LinkParams {
    /// The bytes that may still wait for the link when a send completes.
    pub const BUFFER: u64 = 64 << 10;

    /// How long some bytes take up what other traffic leaves of a link.
    pub fn busy(&self, bytes: u64) -> Nanos {
        self.time_of(bytes as f64) as Nanos
    }

    fn time_of(&self, bytes: f64) -> f64 {
        self.bandwidth.map_or(0.0, |rate| {
            8e9 * bytes / (rate as f64 * (1.0 - self.traffic))
        })
    }

    /// The latency, and any wait behind other traffic, as in an M/M/1 queue of bursts.
    pub fn delay(&self, rng: &mut impl Rng) -> Nanos {
        if self.traffic == 0.0 {
            return self.latency;
        }
        let bursts = (self.traffic / (1.0 - rng.random::<f64>())).ln().max(0.0);
        self.latency + self.time_of(bursts * BURST) as Nanos
    }

    /// The time from the start of a collective until its end, and how much of that a rank's link is busy.
    pub fn collective(&self, meeting: &CollectiveCall, rng: &mut impl Rng) -> (Nanos, Nanos) {
        let (ranks, bytes) = (u64::from(meeting.ranks), meeting.bytes);
        let steps = u64::from(ranks.next_power_of_two().ilog2());
        let choices = match meeting.collective.has_blocks() {
            true => [(steps, bytes.saturating_mul(ranks - 1)); 2],
            // A tree or a doubling moves the whole message in each step. Halving and then
            // doubling takes twice the steps, and moves it about twice in all.
            false => [
                (steps, bytes.saturating_mul(steps)),
                (2 * steps, (bytes / ranks).saturating_mul(2 * (ranks - 1))),
            ],
        };
        let [whole, halved] = choices.map(|(steps, bytes)| (steps, self.busy(bytes)));
        let time = |(steps, busy): (u64, Nanos)| busy.saturating_add(steps * self.latency);
        let (steps, busy) = if time(halved) < time(whole) && bytes >= ranks {
            halved
        } else {
            whole
        };
        (
            busy.saturating_add((0..steps).map(|_| self.delay(rng)).sum()),
            busy,
        )
    }
}

/// Who waits for whom in a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataFlow {
    FromRoot,
    ToRoot,
    AmongAll,
}

impl DataFlow {
    pub fn of(collective: Collective) -> Self {
        match collective {
            Collective::Bcast | Collective::Scatter => Self::FromRoot,
            Collective::Reduce | Collective::Gather => Self::ToRoot,
            _ => Self::AmongAll,
        }
    }

    /// Whether others wait for this rank.
    pub fn gives(self, is_root: bool) -> bool {
        self == Self::AmongAll || is_root == (self == Self::FromRoot)
    }

    /// Whether it waits for others.
    pub fn takes(self, is_root: bool) -> bool {
        self == Self::AmongAll || !self.gives(is_root)
    }
}

/// A rank's link to the switch. Messages leave in the order in which they were sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uplink {
    free_at: Nanos,
}

impl Uplink {
    /// Queues a message, and returns when it starts to leave.
    pub fn send(&mut self, now: Nanos, busy: Nanos) -> Nanos {
        let start = self.free_at.max(now);
        self.free_at = start.saturating_add(busy);
        start
    }
}

/// The switch's link to a rank. Messages may be told of in any order, and share it.
#[derive(Clone, Debug, Default)]
pub struct Downlink {
    /// The latest times in which it is taken, in order and apart.
    taken: VecDeque<(Nanos, Nanos)>,
}

impl Downlink {
    const REMEMBERED: usize = 64;

    /// Takes the first `busy` of free time from `start` on, and returns when that ends.
    pub fn receive(&mut self, start: Nanos, busy: Nanos) -> Nanos {
        if busy == 0 {
            return start;
        }
        let place = self.taken.partition_point(|&(_, until)| until < start);
        let (mut first, mut end) = (start, start.saturating_add(busy));
        while let Some(&(from, until)) = self.taken.get(place).filter(|span| span.0 < end) {
            (first, end) = (first.min(from), end.saturating_add(until - from.max(start)));
            self.taken.remove(place);
        }
        self.taken.insert(place, (first, end));
        if self.taken.len() > Self::REMEMBERED {
            self.taken.pop_front();
        }
        end
    }
}
