//! A network in which each rank has a full-duplex link to one switch. The formulas are netfold's own.

use std::collections::VecDeque;

use netfold_wire::Collective;
use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::{CollectiveCall, Nanos};

/// The mean burst of competing traffic, in bytes.
const MEAN_BURST_BYTES: f64 = 65536.0;

/// By default a link has no latency, no limit on bandwidth and no competing traffic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LinkParams {
    /// The one-way latency of an empty message.
    pub latency: Nanos,
    /// Bits a second. `None` is no limit.
    pub bandwidth: Option<u64>,
    /// The fraction of each link that competing traffic takes, below 1.
    pub traffic: f64,
}

impl LinkParams {
    /// The size of the send buffer: the bytes that may still be queued for the link when a send completes.
    pub const BUFFER: u64 = 64 << 10;

    /// How long `bytes` occupy a link, at the bandwidth that competing traffic leaves.
    pub fn busy(&self, bytes: u64) -> Nanos {
        self.transfer_time(bytes as f64) as Nanos
    }

    fn transfer_time(&self, bytes: f64) -> f64 {
        self.bandwidth.map_or(0.0, |rate| {
            8e9 * bytes / (rate as f64 * (1.0 - self.traffic))
        })
    }

    /// The latency, plus a random wait behind competing traffic, as in an M/M/1 queue of bursts.
    pub fn delay(&self, rng: &mut impl Rng) -> Nanos {
        if self.traffic == 0.0 {
            return self.latency;
        }
        let bursts = (self.traffic / (1.0 - rng.random::<f64>())).ln().max(0.0);
        self.latency + self.transfer_time(bursts * MEAN_BURST_BYTES) as Nanos
    }

    /// Returns the duration of a collective, and how much of that time a rank's link is busy.
    pub fn collective(&self, call: &CollectiveCall, rng: &mut impl Rng) -> (Nanos, Nanos) {
        let (ranks, bytes) = (u64::from(call.ranks), call.bytes);
        let steps = u64::from(ranks.next_power_of_two().ilog2());
        let choices = match call.collective.has_blocks() {
            true => [(steps, bytes.saturating_mul(ranks - 1)); 2],
            // A tree or recursive doubling moves the whole message in each step. Recursive halving followed by doubling
            // takes twice the steps, and moves the message about twice in all.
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
        let delays = (0..steps).map(|_| self.delay(rng)).sum();
        (busy.saturating_add(delays), busy)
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

    /// Whether a rank contributes data, so that other ranks wait for it.
    pub fn sends(self, is_root: bool) -> bool {
        self == Self::AmongAll || is_root == (self == Self::FromRoot)
    }

    /// Whether a rank receives data, and so waits for other ranks.
    pub fn receives(self, is_root: bool) -> bool {
        self == Self::AmongAll || !self.sends(is_root)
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

/// The switch's link to a rank. Messages share its time, and may be added in any order.
#[derive(Clone, Debug, Default)]
pub struct Downlink {
    /// The most recent intervals in which the link is busy, sorted and disjoint.
    reserved: VecDeque<(Nanos, Nanos)>,
}

impl Downlink {
    const MAX_INTERVALS: usize = 64;

    /// Reserves the first `busy` nanoseconds of free time from `start` on, and returns when the reservation ends.
    pub fn receive(&mut self, start: Nanos, busy: Nanos) -> Nanos {
        if busy == 0 {
            return start;
        }
        let index = self.reserved.partition_point(|&(_, until)| until < start);
        let (mut first, mut end) = (start, start.saturating_add(busy));
        while let Some(&(from, until)) = self.reserved.get(index).filter(|span| span.0 < end) {
            (first, end) = (first.min(from), end.saturating_add(until - from.max(start)));
            self.reserved.remove(index);
        }
        self.reserved.insert(index, (first, end));
        if self.reserved.len() > Self::MAX_INTERVALS {
            self.reserved.pop_front();
        }
        end
    }
}
