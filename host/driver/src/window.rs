//! The rounds in flight, and which of them to send again.
//!
//! With a window of `W`, round `s` waits only for round `s - W`. So the window is `W` independent lanes, each
//! with at most one round in flight.

use std::collections::VecDeque;
use std::time::Duration;

use netfold_wire::Op;
use netfold_wire::codec::Element;

/// A round is resent once this many rounds that were sent after it have completed.
const REORDER_THRESHOLD: u8 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stats {
    pub sent: u64,
    pub resent: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct InFlight {
    /// When the round was last sent, and how many frames had been sent before. `None` until it is first sent.
    sent: Option<(Duration, u64)>,
    retried: bool,
    queued: bool,
    overtaken: u8,
}

impl InFlight {
    /// The time since the round was sent, if it was sent only once.
    pub fn round_trip(&self, now: Duration) -> Option<Duration> {
        Some(now.saturating_sub(self.sent.filter(|_| !self.retried)?.0))
    }
}

/// The driver's own copy of what it sends in a round, once the round's call has returned.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct SavedInput {
    pub op: Op,
    pub element: Element,
    pub payload: Box<[u8]>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Lane {
    /// The round in flight, or else the next round to launch.
    round: u64,
    flight: Option<InFlight>,
    saved: Option<SavedInput>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    lanes: Vec<Lane>,
    /// The rounds to send. A round that completes while it is queued is skipped.
    queue: VecDeque<u64>,
    /// Frames are numbered in the order sent. No frame with a number below this still awaits its result.
    answered: u64,
    pub stats: Stats,
}

impl Window {
    /// `width` is a power of two.
    pub fn new(width: u16) -> Self {
        let lane = |round| Lane {
            round,
            ..Lane::default()
        };
        Self {
            lanes: (0..width.into()).map(lane).collect(),
            queue: VecDeque::new(),
            answered: 0,
            stats: Stats::default(),
        }
    }

    pub fn width(&self) -> u64 {
        self.lanes.len() as u64
    }

    fn index(&self, round: u64) -> usize {
        round as usize & (self.lanes.len() - 1)
    }

    fn lane(&mut self, round: u64) -> &mut Lane {
        let index = self.index(round);
        &mut self.lanes[index]
    }

    pub fn is_in_flight(&self, round: u64) -> bool {
        let lane = &self.lanes[self.index(round)];
        lane.round == round && lane.flight.is_some()
    }

    /// Queues a round for its first send, if the round one window before it has completed.
    pub fn launch(&mut self, round: u64) -> bool {
        let lane = self.lane(round);
        let is_free = lane.round == round && lane.flight.is_none();
        if is_free {
            lane.flight = Some(InFlight {
                queued: true,
                ..InFlight::default()
            });
            self.queue.push_back(round);
        }
        is_free
    }

    /// The rounds that wait to be sent, each with whether it has been sent before.
    pub fn queued(&self) -> impl ExactSizeIterator<Item = (u64, bool)> {
        self.queue.iter().map(|&round| {
            let flight = self.lanes[self.index(round)].flight;
            (round, flight.is_none_or(|flight| flight.sent.is_some()))
        })
    }

    /// The next round to send, which counts as sent at `now`, and whether it is a retransmission.
    #[inline]
    pub fn pop(&mut self, now: Duration) -> Option<(u64, bool)> {
        loop {
            let (round, order) = (self.queue.pop_front()?, self.stats.sent);
            let lane = self.lane(round);
            if let Some(flight) = lane.flight.as_mut().filter(|_| lane.round == round) {
                let retried = flight.sent.replace((now, order)).is_some();
                (flight.retried, flight.queued, flight.overtaken) = (retried, false, 0);
                self.stats.sent += 1;
                self.stats.resent += u64::from(retried);
                return Some((round, retried));
            }
        }
    }

    pub fn save(&mut self, round: u64, input: SavedInput) {
        self.lane(round).saved = Some(input);
    }

    /// The saved input of a round in flight.
    pub fn saved(&self, round: u64) -> Option<&SavedInput> {
        self.lanes[self.index(round)].saved.as_ref()
    }

    pub fn has_saved_input(&self) -> bool {
        self.lanes.iter().any(|lane| lane.saved.is_some())
    }

    /// Frees the lane of the sent round whose number ends in `low_bits`, and returns that round.
    #[inline]
    pub fn complete(&mut self, low_bits: u32) -> Option<(u64, InFlight, Option<SavedInput>)> {
        let width = self.width();
        let lane = self.lane(low_bits.into());
        let round = lane.round;
        let flight = (lane.flight).take_if(|f| round as u32 == low_bits && f.sent.is_some())?;
        lane.round += width;
        Some((round, flight, lane.saved.take()))
    }

    pub fn oldest_round(&self) -> Option<u64> {
        let in_flight = self.lanes.iter().filter(|lane| lane.flight.is_some());
        in_flight.map(|lane| lane.round).min()
    }

    pub fn resend_oldest(&mut self) {
        if let Some(round) = self.oldest_round()
            && let Some(flight) = self.lane(round).flight.as_mut().filter(|f| !f.queued)
        {
            flight.queued = true;
            self.queue.push_front(round);
        }
    }

    /// Resends the rounds that were sent before `done`, if `is_comparable` says that they should have completed before it.
    /// `is_overdue` says whether a round that was sent at a given time has outlived its time-out.
    #[inline]
    pub fn resend_overtaken(
        &mut self,
        done: InFlight,
        result_is_retransmitted: bool,
        is_comparable: impl Fn(u64) -> bool,
        is_overdue: impl Fn(Duration) -> bool,
    ) {
        // If a retried round's result is not flagged as retransmitted, a late rank may simply have arrived.
        let Some((_, order)) = done
            .sent
            .filter(|_| !done.retried || result_is_retransmitted)
        else {
            return;
        };
        // A result that comes in order has overtaken nothing.
        if order == self.answered {
            self.answered += 1;
            return;
        }
        let in_flight = self.lanes.iter().filter_map(|lane| lane.flight?.sent);
        self.answered = in_flight
            .map(|sent| sent.1)
            .min()
            .unwrap_or(self.stats.sent);
        for lane in self
            .lanes
            .iter_mut()
            .filter(|lane| is_comparable(lane.round))
        {
            if let Some(flight) = lane.flight.as_mut().filter(|flight| !flight.queued)
                && let Some((since, _)) = flight.sent.filter(|sent| sent.1 < order)
            {
                flight.overtaken += u8::from(!done.retried);
                if flight.overtaken >= REORDER_THRESHOLD || is_overdue(since) {
                    flight.queued = true;
                    self.queue.push_front(lane.round);
                }
            }
        }
    }
}
