//! Rounds, the window and repair. Time is passed in, as the time since any fixed moment.
//!
//! With a window of `W`, round `s` waits only for round `s - W`. So the window is `W` independent lanes, each
//! with at most one round in flight.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use netfold_wire::control::MemberConfig;
use netfold_wire::frame::{BEAT, MAX_PAYLOAD};
use netfold_wire::{Frame, Header};

use crate::Call;
use crate::rounds::{Rounds, Tuning};

/// A round is resent once this many rounds that were sent after it have completed.
const REORDER_THRESHOLD: u8 = 3;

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stats {
    pub sent: u64,
    pub resent: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the ranks are not in the same call: they differ in collective, size, datatype or op")]
pub struct Mismatch;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct InFlight {
    round: u64,
    /// When the round was last sent, and how many frames had been sent before. `None` until it is first sent.
    sent: Option<(Duration, u64)>,
    retried: bool,
    queued: bool,
    overtaken: u8,
}

/// One member of one group. Pass the same [`Call`] to every method from [`Self::begin`] until
/// [`Self::is_done`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Engine {
    config: MemberConfig,
    timing: RetryTiming,
    tuning: Tuning,
    rounds: Rounds,
    /// How many results the call still needs.
    missing: u64,
    lanes: Vec<Option<InFlight>>,
    /// By the call's end, every round below this has been launched.
    launch_limit: u64,
    /// The rounds to send. A round that completes while it is queued is skipped.
    queue: VecDeque<u64>,
    /// Results of rounds that were joined ahead, until their call is made.
    early_results: BTreeMap<u64, (Header, Vec<u8>)>,
    /// Scratch space for a payload that the call's input fills only in part.
    padded: Vec<u8>,
    /// Frames are numbered in the order sent. No frame with a number below this still awaits its result.
    answered: u64,
    min_rtt: Option<Duration>,
    timeouts: u32,
    /// When the running time-out began.
    timer_start: Option<Duration>,
    stats: Stats,
}

impl Engine {
    pub fn new(config: MemberConfig, timing: RetryTiming, tuning: Tuning) -> Self {
        assert!(config.window.is_power_of_two());
        let whole_beats = |bytes| (BEAT..=MAX_PAYLOAD).contains(&bytes) && bytes % BEAT == 0;
        assert!(tuning.payload.is_none_or(whole_beats));
        Self {
            config,
            timing,
            tuning,
            rounds: Rounds::default(),
            missing: 0,
            lanes: vec![None; config.window.into()],
            launch_limit: 0,
            queue: VecDeque::new(),
            early_results: BTreeMap::new(),
            padded: Vec::new(),
            answered: 0,
            min_rtt: None,
            timeouts: 0,
            timer_start: None,
            stats: Stats::default(),
        }
    }

    pub fn config(&self) -> &MemberConfig {
        &self.config
    }

    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// The oldest round that has no result, numbered as in its frames.
    pub fn oldest_round(&self) -> Option<u32> {
        let oldest = self.lanes.iter().flatten().map(|f| f.round).min()?;
        Some(self.config.first_round.wrapping_add(oldest as u32))
    }

    pub fn begin(&mut self, now: Duration, call: &mut Call) -> Result<(), Mismatch> {
        assert!(self.is_done(), "one call at a time");
        self.rounds = self.rounds.next(&call.spec, &self.config, self.tuning);
        let (first, end) = (self.rounds.first, self.rounds.own.end);
        self.missing = end - first;
        let launched = self.launch_limit;
        self.launch_limit = if call.spec.only_receives() {
            self.rounds.horizon
        } else {
            end
        };
        for round in launched..self.launch_limit.min(first + self.lanes.len() as u64) {
            self.launch(round);
        }
        while let Some(entry) = self
            .early_results
            .first_entry()
            .filter(|entry| *entry.key() < end)
        {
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
        let (round, retransmitted) = loop {
            let (round, order) = (self.queue.pop_front()?, self.stats.sent);
            if let Some(flight) = self.lane(round).as_mut().filter(|f| f.round == round) {
                flight.retried = flight.sent.replace((now, order)).is_some();
                (flight.queued, flight.overtaken) = (false, 0);
                break (round, flight.retried);
            }
        };
        self.stats.sent += 1;
        self.stats.resent += u64::from(retransmitted);
        let header = Header {
            group: self.config.group,
            sender: self.config.sender,
            round: self.config.first_round.wrapping_add(round as u32),
            op: call.spec.op,
            element: call.spec.element,
            marked: retransmitted,
            mismatch: false,
        };
        let payload = call.payload(self.rounds.span(round), &mut self.padded);
        Some(Frame { header, payload })
    }

    /// Returns whether the frame was an awaited result, and not a duplicate or another group's frame.
    #[inline]
    pub fn handle_frame(
        &mut self,
        now: Duration,
        frame: &Frame,
        call: &mut Call,
    ) -> Result<bool, Mismatch> {
        let header = frame.header;
        let low_bits = header.round.wrapping_sub(self.config.first_round);
        let ours = header.group == self.config.group && header.sender == self.config.result;
        let awaited = |f: &mut InFlight| ours && f.round as u32 == low_bits && f.sent.is_some();
        let Some(flight) = self.lane(low_bits.into()).take_if(awaited) else {
            return Ok(false);
        };
        self.infer_losses(now, flight, header.marked);
        if flight.round < self.rounds.own.end {
            self.complete(flight.round, frame, call)?;
            self.restart_timer(now);
        } else {
            self.early_results
                .insert(flight.round, (header, frame.payload.into()));
        }
        Ok(true)
    }

    fn complete(&mut self, round: u64, result: &Frame, call: &mut Call) -> Result<(), Mismatch> {
        let (Frame { header, payload }, span) = (*result, self.rounds.span(round));
        let same_fold =
            payload.is_empty() || (header.op, header.element) == (call.spec.op, call.spec.element);
        let length = if call.spec.gets_payload() {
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
        if next < self.launch_limit {
            self.launch(next);
        }
        Ok(())
    }

    fn restart_timer(&mut self, now: Duration) {
        self.timeouts = 0;
        self.timer_start = (self.missing > 0).then_some(now);
    }

    /// When to call [`Self::handle_timeout`], if no result comes first.
    pub fn poll_timeout(&self) -> Option<Duration> {
        self.timer_start.map(|began| began + self.timeout())
    }

    /// Resends only the oldest round: most likely a rank is late, and nothing was lost.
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
        self.timer_start = Some(now);
    }

    /// Resends rounds that were sent before `done` and should have completed before it.
    fn infer_losses(&mut self, now: Duration, done: InFlight, retransmitted: bool) {
        // If a retried round's result is not flagged as retransmitted, a late rank may simply have arrived.
        let Some((sent_at, order)) = done.sent.filter(|_| !done.retried || retransmitted) else {
            return;
        };
        if !done.retried {
            let rtt = now.saturating_sub(sent_at);
            self.min_rtt = Some(self.min_rtt.map_or(rtt, |min| min.min(rtt)));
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
        let (timeout, end) = (self.first_timeout(), self.rounds.own.end);
        for flight in self
            .lanes
            .iter_mut()
            .flatten()
            .filter(|f| !f.queued && f.round < end)
        {
            if let Some((since, _)) = flight.sent.filter(|sent| sent.1 < order) {
                flight.overtaken += u8::from(!done.retried);
                if flight.overtaken >= REORDER_THRESHOLD || now >= since + timeout {
                    flight.queued = true;
                    self.queue.push_front(flight.round);
                }
            }
        }
    }

    fn first_timeout(&self) -> Duration {
        let RetryTiming { least, most, .. } = self.timing;
        self.min_rtt
            .map_or(most, |rtt| (4 * rtt).min(most).max(least))
    }

    fn timeout(&self) -> Duration {
        let first = self.first_timeout();
        let doubled = first.saturating_mul(1 << self.timeouts.min(20));
        doubled.min(self.timing.longest.max(first))
    }

    fn launch(&mut self, round: u64) {
        *self.lane(round) = Some(InFlight {
            round,
            queued: true,
            ..InFlight::default()
        });
        self.queue.push_back(round);
    }

    fn lane(&mut self, round: u64) -> &mut Option<InFlight> {
        let mask = self.lanes.len() - 1;
        &mut self.lanes[round as usize & mask]
    }
}
