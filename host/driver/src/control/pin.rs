//! When a rank must claim a group for a call, and when it should unpin the group. This owns no socket and no clock.

use std::time::Duration;

use netfold_wire::control::{PINNED_FROM_CALL, freed_after};

/// After this long without a call, any group may be evicted or lost, so the next call asks the controller.
const IDLE_TIME: Duration = Duration::from_secs(1);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(16);
/// Stands for an unpinning that is out of date.
const NO_EPOCH: u64 = u64::MAX;

/// One rank's pin on one group. Calls are numbered as the controller knows them, on through all the communicators that
/// the group serves. An `epoch` is the connection's [epoch](super::ControlClient::epoch).
pub struct Pin {
    /// The latest call that has been begun, and when.
    call: u64,
    begun_at: Duration,
    /// Whether the communicator is new or freed, so that the group is unpinned soon after each call.
    is_young: bool,
    /// Every start of a persistent call has the same number, so its group is never unpinned.
    pub is_persistent: bool,
    /// The epoch in which the group was unpinned after `call`, and that in which it was yielded.
    unpinned_in: Option<u64>,
    yielded_in: Option<u64>,
    /// When to repeat an unpinning that was refused, and the pause before that.
    retry: Option<(Duration, Duration)>,
    /// The controller has named the group's last call.
    pub is_evicted: bool,
}

impl Pin {
    /// The state of a group that has just been set up for a communicator's call.
    pub fn new(now: Duration, call: u64) -> Self {
        Self {
            call,
            begun_at: now,
            is_young: call < PINNED_FROM_CALL,
            is_persistent: false,
            unpinned_in: None,
            yielded_in: None,
            retry: None,
            is_evicted: false,
        }
    }

    /// The latest call that has been begun.
    pub fn call(&self) -> u64 {
        self.call
    }

    /// Whether the group is unpinned with `Rest`, and not with `Idle`.
    pub fn is_young(&self) -> bool {
        self.is_young
    }

    fn is_wanted_back(&self) -> bool {
        self.yielded_in.is_some() || self.is_evicted
    }

    /// Returns whether the rank must claim the group before it makes `call`.
    pub fn begin_call(&mut self, now: Duration, call: u64, is_young: bool) -> bool {
        let was_idle = now > std::mem::replace(&mut self.begun_at, now) + IDLE_TIME;
        (self.call, self.is_young, self.retry) = (call, is_young, None);
        self.unpinned_in.take().is_some() || was_idle || self.is_wanted_back()
    }

    /// To be called after a claim, with what the connection then knows.
    pub fn note_claim(&mut self, epoch: u64, is_evicted: bool) {
        self.is_evicted |= is_evicted;
        self.yielded_in.take_if(|yielded_in| *yielded_in != epoch);
    }

    /// To be called after answering a recall. `epoch` is `None` if the controller did not take the answer.
    pub fn note_yield(&mut self, epoch: Option<u64>, is_evicted: bool) {
        self.is_evicted |= is_evicted;
        self.yielded_in = epoch;
    }

    /// Whether the group should be unpinned as soon as `call` is over.
    pub fn wants_unpin(&self, call: u64) -> bool {
        self.is_young && self.unpinned_in.is_none_or(|epoch| epoch == NO_EPOCH) && self.call == call
    }

    /// Whether the group should be unpinned for being idle or wanted back, if its latest call is over.
    pub fn is_unpin_due(&self, now: Duration, epoch: u64) -> bool {
        let is_due = self.is_wanted_back() || now > self.begun_at + IDLE_TIME;
        is_due && self.unpinned_in != Some(epoch) && self.retry.is_none_or(|(at, _)| now >= at)
    }

    /// Whether a rank that has finished `call`, and owes no round, may unpin the group.
    pub fn may_unpin(&self, call: u64) -> bool {
        self.call == call && !self.is_persistent
    }

    /// Returns whether the controller has yet to be told.
    pub fn unpin(&mut self, epoch: u64) -> bool {
        self.unpinned_in.replace(epoch) != Some(epoch)
    }

    /// Notes that the controller has not taken the unpinning, which is then due again. It refuses both while the group's
    /// card is missing and once the group is gone, so the pause after a refusal doubles.
    pub fn retry_unpin(&mut self, now: Duration, is_refused: bool) {
        self.unpinned_in = Some(NO_EPOCH);
        if is_refused {
            let pause = self
                .retry
                .map_or(IDLE_TIME, |(_, pause)| MAX_RETRY_PAUSE.min(2 * pause));
            self.retry = Some((now + pause, pause));
        }
    }

    /// Notes that the communicator has been freed, and returns the call number that says so.
    pub fn recycle(&mut self) -> u64 {
        (self.call, self.is_young, self.is_persistent) = (freed_after(self.call), true, false);
        // The next call must still ask, if the group has been unpinned.
        self.unpinned_in = self.unpinned_in.and(Some(NO_EPOCH));
        self.call
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds of an idle minute at which a rank tries to unpin its group, and fails.
    fn attempts(is_refused: bool) -> Vec<u64> {
        let mut pin = Pin::new(Duration::ZERO, PINNED_FROM_CALL);
        let tries = |&second: &u64| {
            let now = Duration::from_secs(second);
            let is_sent = pin.is_unpin_due(now, 0) && pin.unpin(0);
            if is_sent {
                pin.retry_unpin(now, is_refused);
            }
            is_sent
        };
        let attempts = (0..60).filter(tries).collect();
        assert!(
            pin.begin_call(Duration::ZERO, PINNED_FROM_CALL + 1, false),
            "the next call must claim"
        );
        attempts
    }

    #[test]
    fn a_failed_unpinning_is_repeated_and_a_refused_one_ever_more_seldom() {
        assert_eq!(attempts(false), Vec::from_iter(2..60));
        assert_eq!(attempts(true), [2, 3, 5, 9, 17, 33, 49]);
    }
}
