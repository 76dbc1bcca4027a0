//! The loop around the engine: send a batch, receive a batch, resend what is overdue. Real ranks and the
//! timed simulator both run this loop, each with its own [`FrameIo`].

use std::time::Duration;

use netfold_wire::codec::Frame;

use crate::socket::BATCH;
use crate::{Call, Engine, Mismatch};

/// Sending, receiving and time. No method may wait for a frame.
pub trait FrameIo {
    type Error: From<Mismatch>;

    /// The time since any fixed moment.
    fn now(&self) -> Duration;
    /// Queues a frame for [`Self::flush`] to send.
    fn queue(&mut self, frame: &Frame);
    fn flush(&mut self) -> Result<(), Self::Error>;
    /// Gives `handle` each undamaged frame of one receive call, with the time at which that call
    /// returned. `handle` says whether the frame was news. Returns whether any frame came.
    fn receive(
        &mut self,
        handle: impl FnMut(Duration, &Frame) -> Result<bool, Mismatch>,
    ) -> Result<bool, Self::Error>;
}

/// Between calls, a thread repairs the rounds that a member owes. It runs no more often than the first period, and no less
/// often than the second.
pub const MIN_REPAIR_PERIOD: Duration = Duration::from_millis(1);
pub const MAX_REPAIR_PERIOD: Duration = Duration::from_millis(100);

/// What the caller of [`Driver::step`] should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Step again.
    Busy,
    /// Step again when a frame has arrived, or at this time at the latest.
    Idle(Duration),
    /// The call may return or, from [`Driver::settle`], nothing is owed any more.
    Done,
}

pub struct Driver {
    engine: Engine,
    sends_next: bool,
    active_at: Duration,
    /// The round of the member's own calls at which it last received.
    polled_at: u64,
}

impl Driver {
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            sends_next: true,
            active_at: Duration::ZERO,
            polled_at: 0,
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub(crate) fn engine_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }

    /// When the call began, or last got a result.
    pub fn active_at(&self) -> Duration {
        self.active_at
    }

    /// Pass the same call to [`Self::step`] until that returns [`Step::Done`].
    pub fn begin(&mut self, now: Duration, call: &mut Call) -> Result<(), Mismatch> {
        self.active_at = now;
        self.engine.begin(now, call)?;
        let poll_from = self.polled_at + u64::from(self.engine.config().window / 4);
        let is_poll_due = (self.engine.position_if_far_ahead()).is_some_and(|at| at >= poll_from);
        self.sends_next = !is_poll_due && !self.engine.awaits_earlier_calls();
        Ok(())
    }

    /// Makes at most one send call or one receive call.
    pub fn step<Io: FrameIo>(&mut self, call: &mut Call, io: &mut Io) -> Result<Step, Io::Error> {
        let step = self.advance(call, io, Engine::is_done)?;
        if step == Step::Done {
            self.engine.finish(call);
        }
        Ok(step)
    }

    /// As [`Self::step`], between calls: picks up the results that the member is owed, and resends what is overdue. A
    /// call may begin whenever this has returned anything but [`Step::Busy`].
    pub fn settle<Io: FrameIo>(&mut self, io: &mut Io) -> Result<Step, Io::Error> {
        if !self.engine.is_settled() {
            self.engine.stop_deferring();
        }
        let is_done = |engine: &Engine| engine.is_settled() && !engine.must_send();
        self.advance(&mut Call::barrier(), io, is_done)
    }

    /// How soon after `now` a member that is between calls needs [`Self::settle`]. `None` if it owes nothing.
    pub fn repair_delay(&self, now: Duration) -> Option<Duration> {
        let delay = self.engine.poll_timeout()?.saturating_sub(now);
        Some(match self.engine.may_be_awaited() {
            true => delay.clamp(MIN_REPAIR_PERIOD, MAX_REPAIR_PERIOD),
            false => MAX_REPAIR_PERIOD,
        })
    }

    /// Sends and receives in turn.
    fn advance<Io: FrameIo>(
        &mut self,
        call: &mut Call,
        io: &mut Io,
        is_done: impl Fn(&Engine) -> bool,
    ) -> Result<Step, Io::Error> {
        if self.sends_next {
            self.send(call, io)?;
            self.sends_next = is_done(&self.engine);
            return Ok(if self.sends_next {
                Step::Done
            } else {
                Step::Busy
            });
        }
        if !self.receive(call, io)? && !self.engine.must_send() && !is_done(&self.engine) {
            let now = io.now();
            match self.engine.poll_timeout() {
                Some(deadline) if deadline > now => return Ok(Step::Idle(deadline)),
                _ => self.engine.handle_timeout(now),
            }
        }
        self.sends_next = true;
        Ok(Step::Busy)
    }

    fn send<Io: FrameIo>(&mut self, call: &Call, io: &mut Io) -> Result<(), Io::Error> {
        if !self.engine.must_send() {
            return Ok(());
        }
        let now = io.now();
        for _ in 0..BATCH {
            match self.engine.poll_frame(now, call) {
                Some(frame) => io.queue(&frame),
                None => break,
            }
        }
        io.flush()
    }

    /// Returns whether any frame came.
    fn receive<Io: FrameIo>(&mut self, call: &mut Call, io: &mut Io) -> Result<bool, Io::Error> {
        self.polled_at = self.engine.position_if_far_ahead().unwrap_or(0);
        io.receive(|now, frame| {
            let is_news = self.engine.handle_result(now, frame, call)?;
            if is_news {
                self.active_at = now;
            }
            Ok(is_news)
        })
    }
}
