//! Rounds, the window and repair. Time is passed in, as the time since any fixed moment.
//!
//! Round `s` waits for round `s - W` alone, so the window is `W` lanes that advance apart from each
//! other, each with at most one round in flight.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use netfold_wire::control::MemberConfig;
use netfold_wire::frame::{BEAT, MAX_PAYLOAD};
use netfold_wire::{Frame, Header};

use crate::Call;
use crate::rounds::{Rounds, Tuning};

/// A round is resent once this many that were sent after it have completed.
const OVERTAKES: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RetryTiming {
    /// Bounds on the first time-out, which is four times the least round trip.
    pub least: Duration,
    pub most: Duration,
    /// Time-outs in a row double up to this.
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stats {
    pub sent: u64,
    pub resent: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the ranks are not in the same call: they differ in collective, size, datatype or op")]
pub struct Mismatch;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Flight {
    round: u64,
    /// When it was last sent, and how many frames had been sent by then. `None` before the first.
    sent: Option<(Duration, u64)>,
    retried: bool,
    queued: bool,
    overtaken: u8,
}

/// One member of one group. Pass the same [`Call`] to every method from [`Self::begin`] until
/// [`Self::is_done`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Engine {
    seat: MemberConfig,
    timing: RetryTiming,
    tuning: Tuning,
    rounds: Rounds,
    /// How many results the call still needs.
    missing: u64,
    lanes: Vec<Option<Flight>>,
    /// By the call's end, every round below this has been launched.
    limit: u64,
    /// The rounds to send. One that has completed meanwhile is skipped.
    queue: VecDeque<u64>,
    /// Results of rounds that were joined ahead, until their call is made.
    early: BTreeMap<u64, (Header, Vec<u8>)>,
    /// For a payload of which the call gives only a part.
    padded: Vec<u8>,
    /// No frame that awaits its result was among the first this many to be sent.
    answered: u64,
    least_trip: Option<Duration>,
    timeouts: u32,
    /// When the running time-out began.
    timer: Option<Duration>,
    stats: Stats,
}

impl Engine {
    pub fn new(seat: MemberConfig, timing: RetryTiming, tuning: Tuning) -> Self {
        assert!(seat.window.is_power_of_two());
        let whole_beats = |bytes| (BEAT..=MAX_PAYLOAD).contains(&bytes) && bytes % BEAT == 0;
        assert!(tuning.payload.is_none_or(whole_beats));
        Self {
            seat,
            timing,
            tuning,
            rounds: Rounds::default(),
            missing: 0,
            lanes: vec![None; seat.window.into()],
            limit: 0,
            queue: VecDeque::new(),
            early: BTreeMap::new(),
            padded: Vec::new(),
            answered: 0,
            least_trip: None,
            timeouts: 0,
            timer: None,
            stats: Stats::default(),
        }
    }

    pub fn seat(&self) -> &MemberConfig {
        &self.seat
    }

    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// The number in the frames of the oldest round that has no result.
    pub fn oldest_round(&self) -> Option<u32> {
        let oldest = self.lanes.iter().flatten().map(|f| f.round).min()?;
        Some(self.seat.first_round.wrapping_add(oldest as u32))
    }

    pub fn begin(&mut self, now: Duration, call: &mut Call) -> Result<(), Mismatch> {
        assert!(self.is_done(), "one call at a time");
        self.rounds = self.rounds.next(&call.share, &self.seat, self.tuning);
        let (first, end) = (self.rounds.first, self.rounds.own.end);
        self.missing = end - first;
        let launched = self.limit;
        self.limit = if call.share.only_receives() {
            self.rounds.horizon
        } else {
            end
        };
        for round in launched..self.limit.min(first + self.lanes.len() as u64) {
            self.launch(round);
        }
        while let Some(entry) = self.early.first_entry().filter(|entry| *entry.key() < end) {
            let (round, (header, payload)) = entry.remove_entry();
            self.complete(
                round,
                &Frame {
                    header,
                    payload: &payload,
                },
                call,
            )?;
        }
        self.restart_timer(now);
        Ok(())
    }

    /// Whether the call has all its results, and has nothing more to send.
    pub fn is_done(&self) -> bool {
        self.missing == 0 && self.queue.is_empty()
    }

    pub(crate) fn has_frames_to_send(&self) -> bool {
        !self.queue.is_empty()
    }

    /// The next frame to send, which the engine takes as sent at `now`.
    #[inline]
    pub fn poll_transmit<'a>(&'a mut self, now: Duration, call: &'a Call) -> Option<Frame<'a>> {
        let (round, marked) = loop {
            let (round, order) = (self.queue.pop_front()?, self.stats.sent);
            if let Some(flight) = self.lane(round).as_mut().filter(|f| f.round == round) {
                flight.retried = flight.sent.replace((now, order)).is_some();
                (flight.queued, flight.overtaken) = (false, 0);
                break (round, flight.retried);
            }
        };
        self.stats.sent += 1;
        self.stats.resent += u64::from(marked);
        let header = Header {
            group: self.seat.group,
            sender: self.seat.sender,
            round: self.seat.first_round.wrapping_add(round as u32),
            op: call.share.op,
            element: call.share.element,
            marked,
            mismatch: false,
        };
        let payload = call.payload(self.rounds.span(round), &mut self.padded);
        Some(Frame { header, payload })
    }

    /// Returns whether it was an awaited result, and not a duplicate or another group's frame.
    #[inline]
    pub fn handle_frame(
        &mut self,
        now: Duration,
        frame: &Frame,
        call: &mut Call,
    ) -> Result<bool, Mismatch> {
        let header = frame.header;
        let low_bits = header.round.wrapping_sub(self.seat.first_round);
        let ours = header.group == self.seat.group && header.sender == self.seat.result;
        let awaited = |f: &mut Flight| ours && f.round as u32 == low_bits && f.sent.is_some();
        let Some(flight) = self.lane(low_bits.into()).take_if(awaited) else {
            return Ok(false);
        };
        self.infer_losses(now, flight, header.marked);
        if flight.round < self.rounds.own.end {
            self.complete(flight.round, frame, call)?;
            self.restart_timer(now);
        } else {
            self.early
                .insert(flight.round, (header, frame.payload.into()));
        }
        Ok(true)
    }

    fn complete(&mut self, round: u64, result: &Frame, call: &mut Call) -> Result<(), Mismatch> {
        let (Frame { header, payload }, span) = (*result, self.rounds.span(round));
        let same_fold = payload.is_empty()
            || (header.op, header.element) == (call.share.op, call.share.element);
        let length = if call.share.gets_payload() {
            span.len()
        } else {
            0
        };
        if header.mismatch || payload.len() != length || !same_fold {
            return Err(Mismatch);
        }
        call.deliver(span, payload);
        self.missing -= 1;
        let next = round + self.lanes.len() as u64;
        if next < self.limit {
            self.launch(next);
        }
        Ok(())
    }

    fn restart_timer(&mut self, now: Duration) {
        self.timeouts = 0;
        self.timer = (self.missing > 0).then_some(now);
    }

    /// When to call [`Self::handle_timeout`], if no result comes first.
    pub fn poll_timeout(&self) -> Option<Duration> {
        self.timer.map(|began| began + self.timeout())
    }

    /// Resends the oldest round alone: most likely a rank is late, and nothing was lost.
    pub fn handle_timeout(&mut self, now: Duration) {
        if self.poll_timeout().is_none_or(|deadline| now < deadline) {
            return;
        }
        let oldest = self.lanes.iter_mut().flatten().min_by_key(|f| f.round);
        if let Some(flight) = oldest.filter(|flight| !flight.queued) {
            flight.queued = true;
            self.queue.push_front(flight.round);
        }
        self.timeouts = self.timeouts.saturating_add(1);
        self.timer = Some(now);
    }

    /// Resends rounds that were sent before `done` and should have completed before it.
    fn infer_losses(&mut self, now: Duration, done: Flight, repaired: bool) {
        // An unmarked result of a retried round may only mean that a late rank has arrived.
        let Some((sent_at, order)) = done.sent.filter(|_| !done.retried || repaired) else {
            return;
        };
        if !done.retried {
            let trip = now.saturating_sub(sent_at);
            self.least_trip = Some(self.least_trip.map_or(trip, |least| least.min(trip)));
        }
        // A result that comes in order has overtaken nothing.
        if order == self.answered {
            self.answered += 1;
            return;
        }
        let in_flight = self.lanes.iter().flatten().filter_map(|flight| flight.sent);
        self.answered = in_flight
            .map(|sent| sent.1)
            .min()
            .unwrap_or(self.stats.sent);
        let (patience, end) = (self.first_timeout(), self.rounds.own.end);
        for flight in self
            .lanes
            .iter_mut()
            .flatten()
            .filter(|f| !f.queued && f.round < end)
        {
            if let Some((since, _)) = flight.sent.filter(|sent| sent.1 < order) {
                flight.overtaken += u8::from(!done.retried);
                if flight.overtaken >= OVERTAKES || now >= since + patience {
                    flight.queued = true;
                    self.queue.push_front(flight.round);
                }
            }
        }
    }

    fn first_timeout(&self) -> Duration {
        let RetryTiming { least, most, .. } = self.timing;
        self.least_trip
            .map_or(most, |trip| (4 * trip).min(most).max(least))
    }

    fn timeout(&self) -> Duration {
        let first = self.first_timeout();
        let doubled = first.saturating_mul(1 << self.timeouts.min(20));
        doubled.min(self.timing.longest.max(first))
    }

    fn launch(&mut self, round: u64) {
        *self.lane(round) = Some(Flight {
            round,
            queued: true,
            ..Flight::default()
        });
        self.queue.push_back(round);
    }

    fn lane(&mut self, round: u64) -> &mut Option<Flight> {
        let mask = self.lanes.len() - 1;
        &mut self.lanes[round as usize & mask]
    }
}
