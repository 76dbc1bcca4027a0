//! Turns calls into frames, and results into the calls' output. Time is passed in, as the time since any fixed moment.
//!
//! A member **owes** every round of the calls that it has begun until it has that round's result, and repairs the
//! rounds that it owes. A call may return while rounds are still owed: see [`Engine::returning_early`].

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use netfold_wire::Label;
use netfold_wire::codec::{Frame, Header};
use netfold_wire::control::{GroupDetails, MemberConfig, StripeLabels};
use netfold_wire::frame::{BEAT, MAX_PAYLOAD};

use crate::call::Root;
use crate::detour::Detour;
use crate::retry::RetryTimer;
use crate::rounds::{Rounds, Tuning};
use crate::window::{SavedInput, Window};
use crate::{Call, RetryTiming, Stats};

/// For how many calls one long wait counts as a sign that ranks have uneven work.
const SKEW_MEMORY: u8 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the ranks are not in the same call: they differ in collective, size, datatype or op")]
pub struct Mismatch;

/// One member of one group. Pass the same [`Call`] to every method from [`Self::begin`] until
/// [`Self::is_done`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Engine {
    config: MemberConfig,
    tuning: Tuning,
    max_payload: usize,
    returns_early: bool,
    /// Whether the group's rules carry a root's direct copies.
    has_direct_path: bool,
    detour: Option<Detour>,
    /// The label of the call's frames, if they take a detour. One that is resent takes none, as its port is known to work.
    detour_label: Option<Label>,
    stripes: StripeLabels,
    /// Whether the latest Bcast that had direct copies got its data from them.
    copies_arrive: bool,
    /// For how many more calls the member counts as having lately waited for a late one.
    skew_memory: u8,
    rounds: Rounds,
    window: Window,
    timer: RetryTimer,
    /// Rounds below this are launched as their lanes become free.
    launch_limit: u64,
    /// The first frame of a round from this one on may wait, to share a later send call.
    defer_from: u64,
    /// The rounds whose data the call waits for, and how many of them have not delivered it.
    awaited: Range<u64>,
    missing: u64,
    /// In a call with direct copies, a bit for each awaited round that has delivered its data.
    delivered: u64,
    /// In a call that returns once it has sent its input, how many of its rounds wait for a lane.
    unlaunched: u64,
    owed: u64,
    /// The rounds whose direct copy is still to be sent.
    copies: VecDeque<u64>,
    /// Results and direct copies that have come before their call.
    early_frames: BTreeMap<u64, (Header, Vec<u8>)>,
    /// Space for a payload that the call's input fills only in part.
    scratch: Vec<u8>,
}

impl Engine {
    /// An engine whose calls wait for all their results, so that it owes nothing between calls.
    pub fn new(config: MemberConfig, timing: RetryTiming, tuning: Tuning) -> Self {
        assert!(config.window.is_power_of_two());
        let whole_beats = |bytes| (BEAT..=MAX_PAYLOAD).contains(&bytes) && bytes % BEAT == 0;
        assert!(tuning.payload.is_none_or(whole_beats));
        Self {
            config,
            tuning,
            max_payload: MAX_PAYLOAD,
            returns_early: false,
            has_direct_path: false,
            detour: None,
            detour_label: None,
            stripes: StripeLabels::new(&config, &GroupDetails::default()),
            copies_arrive: false,
            skew_memory: 0,
            rounds: Rounds::default(),
            window: Window::new(config.window),
            timer: RetryTimer::new(timing, config.hops),
            launch_limit: 0,
            defer_from: u64::MAX,
            awaited: 0..0,
            missing: 0,
            delivered: 0,
            unlaunched: 0,
            owed: 0,
            copies: VecDeque::new(),
            early_frames: BTreeMap::new(),
            scratch: Vec::new(),
        }
    }

    /// Lets a call with a root return once this member has sent its input or got its output. Each call must then end
    /// with [`Self::finish`], and the engine must be run between calls until [`Self::is_settled`]. All members must
    /// choose alike. `has_direct_path` comes from [`netfold_wire::control::GroupDetails`].
    pub fn returning_early(self, has_direct_path: bool) -> Self {
        let returns_early = self.tuning.join_ahead;
        Self {
            returns_early,
            has_direct_path: has_direct_path && returns_early,
            ..self
        }
    }

    /// An engine that [returns early](Self::returning_early), and uses all that the controller has said of the group.
    pub fn with_details(self, details: &GroupDetails) -> Self {
        Self {
            detour: Detour::new(self.config.sender, &details.senders),
            stripes: StripeLabels::new(&self.config, details),
            ..self.returning_early(details.has_direct_path)
        }
    }

    /// Keeps payloads within `max_payload`, which [fits the MTU](netfold_wire::frame::payload_within) of every link of
    /// the group. All members must give the same.
    pub fn with_max_payload(self, max_payload: usize) -> Self {
        assert!((BEAT..=MAX_PAYLOAD).contains(&max_payload) && max_payload.is_multiple_of(BEAT));
        Self {
            max_payload,
            ..self
        }
    }

    /// Whether calls are cut into frames of the largest payload, which is returned, or into the frames that are fastest.
    pub(crate) fn use_full_frames(&mut self, is_full: bool) -> usize {
        self.tuning.payload = is_full.then_some(self.max_payload);
        self.max_payload
    }

    pub fn config(&self) -> &MemberConfig {
        &self.config
    }

    pub fn stripes(&self) -> &StripeLabels {
        &self.stripes
    }

    pub fn stats(&self) -> Stats {
        self.window.stats
    }

    /// The oldest round that has no result, numbered as in its frames.
    pub fn oldest_round(&self) -> Option<u32> {
        Some(self.number(self.window.oldest_round()?))
    }

    fn number(&self, round: u64) -> u32 {
        self.config.first_round.wrapping_add(round as u32)
    }

    pub fn begin(&mut self, now: Duration, call: &mut Call) -> Result<(), Mismatch> {
        let has_finished = self.rounds.own.is_empty() || !self.returns_early;
        assert!(self.is_done() && has_finished, "one call at a time");
        let spec = &call.spec;
        self.rounds = (self.rounds).next(
            spec,
            &self.config,
            self.tuning,
            self.max_payload,
            self.has_direct_path,
        );
        let (first, own) = (self.rounds.first, self.rounds.own.clone());
        self.owed += own.end - first;
        self.skew_memory = self.skew_memory.saturating_sub(1);
        let detour = match (&self.detour, spec.rooted()) {
            (Some(detour), Some(Root::Sends(root))) if spec.only_receives() => detour.label(root),
            _ => None,
        };
        self.detour_label = detour.filter(|_| spec.bytes > MAX_PAYLOAD);
        (self.awaited, self.unlaunched) = match self.returns_early {
            false => (first..own.end, 0),
            true if spec.only_sends() => (0..0, own.end - own.start),
            true => (own.clone(), 0),
        };
        (self.missing, self.delivered) = (self.awaited.end - self.awaited.start, 0);
        let launched = self.launch_limit;
        (self.launch_limit, self.defer_from) = match spec.only_receives() {
            true => (self.rounds.horizon, self.first_deferrable_round()),
            false => (own.end, u64::MAX),
        };
        for round in launched..self.launch_limit.min(launched + self.window.width()) {
            self.launch(round);
        }
        while let Some(entry) = self.early_frames.first_entry()
            && *entry.key() < own.end
        {
            let (round, (header, payload)) = entry.remove_entry();
            let payload = &payload;
            self.owed -= u64::from(!self.is_copy(&header));
            self.deliver(round, &Frame { header, payload }, call)?;
        }
        if self.owed == 0 || self.timer.deadline().is_none() {
            self.restart_timer(now);
        }
        Ok(())
    }

    /// For a member that only receives in this call. Its empty frames can wait unless another member soon needs them.
    fn first_deferrable_round(&self) -> u64 {
        let rounds = &self.rounds;
        if !self.returns_early || rounds.first < rounds.own.start {
            u64::MAX
        } else if rounds.has_copies && self.copies_arrive && rounds.is_in_series() {
            0
        } else {
            rounds.own.end + (rounds.horizon - rounds.own.end).min(self.window.width()) / 2
        }
    }

    fn launch(&mut self, round: u64) {
        if self.window.launch(round) && self.unlaunched > 0 && self.rounds.own.contains(&round) {
            self.unlaunched -= 1;
            self.copies.extend(self.sends_copies().then_some(round));
        }
    }

    /// With several frames, the results would reach the other members while they still take the copies, and delay them.
    /// So such a call has copies only where members are likely to be apart. The root alone decides that.
    fn sends_copies(&self) -> bool {
        let rounds = &self.rounds;
        let is_one_frame = rounds.own.end == rounds.own.start + 1;
        rounds.has_copies && (is_one_frame || rounds.is_in_series() || self.skew_memory > 0)
    }

    /// Whether the call has its output, and has nothing more to send now.
    pub fn is_done(&self) -> bool {
        self.missing == 0 && self.unlaunched == 0 && !self.must_send()
    }

    /// Whether the member owes no round, so that no other member needs it any more.
    pub fn is_settled(&self) -> bool {
        self.owed == 0
    }

    /// Ends a call that [is done](Self::is_done). Copies the input that may have to be sent again, which is at most one
    /// window of frames. Until the next call, pass [`Call::barrier`] to the other methods.
    pub fn finish(&mut self, call: &Call) {
        let (op, element, own) = (call.spec.op, call.spec.element, self.rounds.own.clone());
        if self.owed > 0 && call.spec.only_sends() {
            for round in own.start.max(own.end.saturating_sub(self.window.width()))..own.end {
                let payload = call.payload(self.rounds.span(round), &mut self.scratch);
                if self.window.is_in_flight(round) && !payload.is_empty() {
                    let payload = payload.into();
                    let input = SavedInput {
                        op,
                        element,
                        payload,
                    };
                    self.window.save(round, input);
                }
            }
        }
        self.rounds.close();
    }

    /// Whether a send call is due. Frames that can wait are sent with the next, or once there are enough of them.
    pub fn must_send(&self) -> bool {
        let mut queued = self.window.queued();
        queued.len() as u64 >= self.window.width().div_ceil(4)
            || queued.any(|(round, is_resend)| is_resend || round < self.defer_from)
    }

    /// Makes the frames that could wait due.
    pub fn stop_deferring(&mut self) {
        self.defer_from = u64::MAX;
    }

    /// Whether another member may be waiting for data or for a frame that only this member can send.
    pub(crate) fn may_be_awaited(&self) -> bool {
        self.window.queued().len() > 0 || self.window.has_saved_input()
    }

    /// Whether the call's input needs lanes that earlier calls hold. Receiving first then saves a send call.
    pub(crate) fn awaits_earlier_calls(&self) -> bool {
        self.unlaunched > 0 && self.owed > self.rounds.own.end - self.rounds.first
    }

    /// If the member joins more than a window ahead, the next round of its own calls. Such a member must pick results
    /// up before it needs them, to free its lanes.
    pub(crate) fn position_if_far_ahead(&self) -> Option<u64> {
        let end = self.rounds.own.end;
        (self.launch_limit >= end + self.window.width()).then_some(end)
    }

    /// The next frame to send, which the engine takes as sent at `now`.
    #[inline]
    pub fn poll_frame<'a>(&'a mut self, now: Duration, call: &'a Call) -> Option<Frame<'a>> {
        if let Some(round) = self.copies.pop_front() {
            let MemberConfig { group, result, .. } = self.config;
            let header = Header::direct_copy(group, result, self.number(round));
            let payload = call.payload(self.rounds.span(round), &mut self.scratch);
            return Some(Frame { header, payload });
        }
        let (round, retransmitted) = self.window.pop(now)?;
        let number = self.number(round);
        let (op, element, payload) = match self.window.saved(round) {
            Some(saved) => (saved.op, saved.element, &*saved.payload),
            None => {
                let payload = call.payload(self.rounds.span(round), &mut self.scratch);
                (call.spec.op, call.spec.element, payload)
            }
        };
        let header = Header {
            group: self.config.group,
            sender: (self.detour_label.filter(|_| !retransmitted))
                .unwrap_or_else(|| self.stripes.of_round(number)),
            round: number,
            op,
            element,
            marked: retransmitted,
            mismatch: false,
        };
        Some(Frame { header, payload })
    }

    /// Returns whether the frame was news, and not a duplicate or another group's frame.
    #[inline]
    pub fn handle_result(
        &mut self,
        now: Duration,
        frame: &Frame,
        call: &mut Call,
    ) -> Result<bool, Mismatch> {
        let header = frame.header;
        if header.group != self.config.group || header.sender != self.config.result {
            return Ok(false);
        }
        let low_bits = header.round.wrapping_sub(self.config.first_round);
        if self.is_copy(&header) {
            return self.handle_copy(low_bits, frame, call);
        }
        let Some((round, flight, saved)) = self.window.complete(low_bits) else {
            return Ok(false);
        };
        let is_slow = (flight.round_trip(now)).is_none_or(|rtt| self.timer.note_round_trip(rtt));
        if is_slow && self.has_direct_path && self.missing > 0 && round == self.rounds.own.start {
            self.skew_memory = SKEW_MEMORY;
        }
        let end = self.rounds.own.end;
        let is_overdue = |sent| now >= sent + self.timer.first_timeout();
        // Stripes have queues of their own, so a first result that passes another stripe's is no sign of a loss.
        let stripes = self.stripes.count() as u64;
        let is_comparable =
            |other| other < end && (header.marked || round.abs_diff(other) % stripes == 0);
        (self.window).resend_overtaken(flight, header.marked, is_comparable, is_overdue);
        if round >= end {
            (self.early_frames).insert(round, (header, frame.payload.into()));
        } else {
            let differs = |sent: SavedInput| {
                (sent.op, sent.element, sent.payload.len())
                    != (header.op, header.element, frame.payload.len())
            };
            if round >= self.rounds.first {
                self.deliver(round, frame, call)?;
            } else if header.mismatch || saved.is_some_and(differs) {
                return Err(Mismatch);
            }
            self.owed -= 1;
            self.restart_timer(now);
        }
        let next = round + self.window.width();
        if next < self.launch_limit {
            self.launch(next);
        }
        Ok(true)
    }

    fn is_copy(&self, header: &Header) -> bool {
        self.has_direct_path && header.is_direct_copy()
    }

    /// A direct copy only brings a round's data sooner. The round is owed until its result comes.
    fn handle_copy(
        &mut self,
        low_bits: u32,
        copy: &Frame,
        call: &mut Call,
    ) -> Result<bool, Mismatch> {
        let first = self.rounds.first;
        let round = first + u64::from(low_bits.wrapping_sub(first as u32));
        // The root is at most a window ahead of this member, so any other number is that of an earlier call.
        if round >= self.launch_limit + self.window.width() {
            return Ok(false);
        }
        if round < self.rounds.own.end {
            return self.deliver(round, copy, call);
        }
        let is_news = !self.early_frames.contains_key(&round);
        if is_news {
            (self.early_frames).insert(round, (copy.header, copy.payload.into()));
        }
        Ok(is_news)
    }

    /// Checks a result or a direct copy against the call, and gives the call its data unless the call has that already.
    #[inline]
    fn deliver(&mut self, round: u64, frame: &Frame, call: &mut Call) -> Result<bool, Mismatch> {
        let (span, is_copy) = (self.rounds.span(round), self.is_copy(&frame.header));
        let fits = match is_copy {
            true => self.rounds.has_copies && frame.payload.len() == span.len(),
            false => call.spec.expects(&span, frame),
        };
        if !fits {
            return Err(Mismatch);
        }
        if !self.awaited.contains(&round) {
            return Ok(false);
        }
        if self.rounds.has_copies {
            let bit = 1 << (round - self.awaited.start);
            if self.delivered & bit != 0 {
                return Ok(false);
            }
            (self.delivered, self.copies_arrive) = (self.delivered | bit, is_copy);
        }
        call.deliver_result(span, frame.payload, &mut self.scratch);
        self.missing -= 1;
        Ok(true)
    }

    fn restart_timer(&mut self, now: Duration) {
        self.timer.restart((self.owed > 0).then_some(now));
    }

    /// When to call [`Self::handle_timeout`], if no result comes first.
    pub fn poll_timeout(&self) -> Option<Duration> {
        self.timer.deadline()
    }

    /// Resends only the oldest round: most likely a rank is late, and nothing was lost.
    pub fn handle_timeout(&mut self, now: Duration) {
        if self.poll_timeout().is_some_and(|deadline| deadline <= now) {
            self.stop_deferring();
            self.window.resend_oldest();
            self.timer.back_off(now);
        }
    }
}
