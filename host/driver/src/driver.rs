//! The loop around the engine: send a batch, receive a batch, resend what is overdue. Real ranks and the
//! timed simulator both run this loop, each with its own [`FrameIo`].

use std::time::Duration;

use netfold_wire::Frame;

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
    /// returned. `handle` says whether the frame was an awaited result. Returns whether any frame came.
    fn receive(
        &mut self,
        handle: impl FnMut(Duration, &Frame) -> Result<bool, Mismatch>,
    ) -> Result<bool, Self::Error>;
}

/// What the caller of [`Driver::step`] should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Step again.
    Busy,
    /// Step again when a frame has arrived, or at this time at the latest.
    Idle(Duration),
    /// The call has all its results.
    Done,
}

pub struct Driver {
    engine: Engine,
    sends_next: bool,
    active_at: Duration,
}

impl Driver {
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            sends_next: true,
            active_at: Duration::ZERO,
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// When the call began, or last got a result.
    pub fn active_at(&self) -> Duration {
        self.active_at
    }

    /// Pass the same call to [`Self::step`] until that returns [`Step::Done`].
    pub fn begin(&mut self, now: Duration, call: &mut Call) -> Result<(), Mismatch> {
        self.active_at = now;
        self.engine.begin(now, call)
    }

    /// Makes at most one send call or one receive call.
    pub fn step<Io: FrameIo>(&mut self, call: &mut Call, io: &mut Io) -> Result<Step, Io::Error> {
        match self.sends_next {
            true => self.send(call, io),
            false => self.receive(call, io),
        }
    }

    fn send<Io: FrameIo>(&mut self, call: &Call, io: &mut Io) -> Result<Step, Io::Error> {
        let now = io.now();
        for _ in 0..BATCH {
            match self.engine.poll_transmit(now, call) {
                Some(frame) => io.queue(&frame),
                None => break,
            }
        }
        io.flush()?;
        self.sends_next = self.engine.is_done();
        Ok(if self.sends_next {
            Step::Done
        } else {
            Step::Busy
        })
    }

    fn receive<Io: FrameIo>(&mut self, call: &mut Call, io: &mut Io) -> Result<Step, Io::Error> {
        let received_any = io.receive(|now, frame| {
            let is_result = self.engine.handle_frame(now, frame, call)?;
            if is_result {
                self.active_at = now;
            }
            Ok(is_result)
        })?;
        if !received_any && !self.engine.has_frames_to_send() {
            let now = io.now();
            match self.engine.poll_timeout() {
                Some(deadline) if deadline > now => return Ok(Step::Idle(deadline)),
                _ => self.engine.handle_timeout(now),
            }
        }
        self.sends_next = true;
        Ok(Step::Busy)
    }
}
