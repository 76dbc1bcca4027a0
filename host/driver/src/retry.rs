//! When a member that gets no result sends again.

use std::time::Duration;

/// In hops. One retransmission nearly always crosses such a way unharmed.
const SHORT_WAY: u16 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RetryTiming {
    /// `least` and `most` bound the first time-out, which is four times the shortest round trip.
    pub least: Duration,
    pub most: Duration,
    /// Consecutive time-outs double, up to this limit.
    pub longest: Duration,
}

impl Default for RetryTiming {
    fn default() -> Self {
        Self {
            least: Duration::from_micros(50),
            most: Duration::from_millis(1),
            longest: Duration::from_millis(100),
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct RetryTimer {
    timing: RetryTiming,
    min_rtt: Option<Duration>,
    /// How many time-outs in a row do not double. A long way is repaired one stretch at a time.
    stretches: u32,
    /// The time-outs since the last result.
    timeouts: u32,
    /// When the running time-out began.
    started: Option<Duration>,
}

impl RetryTimer {
    pub fn new(timing: RetryTiming, hops: u16) -> Self {
        Self {
            timing,
            stretches: u32::from(hops.saturating_sub(SHORT_WAY)) / 4,
            min_rtt: None,
            timeouts: 0,
            started: None,
        }
    }

    /// Returns whether the round trip took over twice as long as the shortest.
    pub fn note_round_trip(&mut self, rtt: Duration) -> bool {
        let min = self.min_rtt.map_or(rtt, |min| min.min(rtt));
        self.min_rtt = Some(min);
        rtt > 2 * min
    }

    /// Starts a first time-out at the given time, or stops the timer.
    pub fn restart(&mut self, at: Option<Duration>) {
        (self.timeouts, self.started) = (0, at);
    }

    /// Starts the next time-out, which may be twice as long.
    pub fn back_off(&mut self, now: Duration) {
        (self.timeouts, self.started) = (self.timeouts.saturating_add(1), Some(now));
    }

    pub fn first_timeout(&self) -> Duration {
        let RetryTiming { least, most, .. } = self.timing;
        self.min_rtt
            .map_or(most, |rtt| (4 * rtt).min(most).max(least))
    }

    pub fn deadline(&self) -> Option<Duration> {
        let first = self.first_timeout();
        let doubled =
            first.saturating_mul(1 << self.timeouts.saturating_sub(self.stretches).min(20));
        Some(self.started? + doubled.min(self.timing.longest.max(first)))
    }
}
