//! Runs calls to their end on a socket and the wall clock.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use netfold_wire::Op;
use netfold_wire::codec::Element;
use netfold_wire::control::{FoldScope, MemberConfig};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

use crate::{
    Call, CallData, CallSpec, Driver, Engine, FrameIo, Mismatch, Port, RetryTiming, SocketIo, Step,
    Tuning,
};

/// A waiting member sleeps for as long as it has waited so far, within these bounds.
const MIN_SLEEP: Duration = Duration::from_micros(100);
const MAX_SLEEP: Duration = Duration::from_millis(1);
/// A member that has had no result for this long renews its IGMP membership, and again after each such time.
const RENEW_PERIOD: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Mismatch(#[from] Mismatch),
    #[error("the socket to the card failed: {0}")]
    Socket(#[from] io::Error),
    #[error("no result came")]
    GaveUp,
}

/// How long a call has waited without progress, and for what.
#[derive(Clone, Copy, Debug)]
pub struct WaitStatus {
    pub time: Duration,
    /// The round whose result is awaited, or `None` when waiting for another rank of this host.
    pub round: Option<u32>,
}

/// How to wait.
pub struct WaitPolicy<'a> {
    /// How long to poll before sleeping.
    pub spin: Duration,
    /// Called at least once a millisecond after `spin` has passed. Returns whether to keep waiting.
    pub idle: &'a mut dyn FnMut(WaitStatus) -> bool,
}

impl WaitPolicy<'_> {
    pub(crate) fn on_idle(&mut self, status: WaitStatus) -> Result<(), CallError> {
        (self.idle)(status).then_some(()).ok_or(CallError::GaveUp)
    }
}

pub struct Member {
    driver: Driver,
    io: SocketIo,
    renewed_at: Duration,
}

impl Member {
    /// A member whose calls wait for all their results.
    pub fn new(config: MemberConfig, port: Port, timing: RetryTiming) -> Self {
        Self::with_engine(Engine::new(config, timing, Tuning::default()), port)
    }

    /// If the engine [returns early](Engine::returning_early), call [`Self::repair`] between calls when that is due.
    pub fn with_engine(engine: Engine, port: Port) -> Self {
        Self {
            driver: Driver::new(engine),
            io: SocketIo::new(port),
            renewed_at: Duration::ZERO,
        }
    }

    /// Returns once the call has its output. After an error the member is of no further use.
    pub fn run(&mut self, call: &mut Call, policy: &mut WaitPolicy) -> Result<(), CallError> {
        self.driver.begin(self.io.now(), call)?;
        loop {
            match self.driver.step(call, &mut self.io)? {
                Step::Busy => {}
                Step::Idle(deadline) => self.wait(deadline, policy)?,
                Step::Done => return Ok(()),
            }
        }
    }

    /// Runs a round of the largest frames in each stripe, in a group of the scope `fold`. A round gets no result if some
    /// link's MTU is too small.
    pub fn run_full_round(
        &mut self,
        fold: FoldScope,
        is_first: bool,
        policy: &mut WaitPolicy,
    ) -> Result<(), CallError> {
        let engine = self.driver.engine_mut();
        let zeros = &mut vec![0; engine.use_full_frames(true) * engine.stripes().count()];
        let spec = CallSpec::prefix(Op::Bor, Element::U8, zeros.len(), fold, is_first);
        let outcome = self.run(&mut Call::new(spec, CallData::InPlace(zeros)), policy);
        self.driver.engine_mut().use_full_frames(false);
        outcome
    }

    /// How soon [`Self::repair`] is due. `None` if the member owes nothing.
    pub fn repair_delay(&self) -> Option<Duration> {
        let owes = !self.driver.engine().is_settled();
        owes.then(|| self.driver.repair_delay(self.io.now()))?
    }

    /// Picks results up and resends what is overdue, without waiting. Returns what the member still waits for.
    pub fn repair(&mut self) -> Result<Option<WaitStatus>, CallError> {
        loop {
            match self.driver.settle(&mut self.io)? {
                Step::Busy => {}
                Step::Idle(_) => return self.renew_if_due().map(|()| Some(self.status())),
                Step::Done => return Ok(None),
            }
        }
    }

    /// Returns once the member owes nothing.
    pub fn settle(&mut self, policy: &mut WaitPolicy) -> Result<(), CallError> {
        loop {
            match self.driver.settle(&mut self.io)? {
                Step::Busy => {}
                Step::Idle(deadline) => self.wait(deadline, policy)?,
                Step::Done => return Ok(()),
            }
        }
    }

    /// Runs a `wait` for something other than the cards, and meanwhile repairs the rounds that the member owes.
    pub(crate) fn while_repairing<T>(
        &mut self,
        policy: &mut WaitPolicy,
        wait: impl FnOnce(&mut WaitPolicy) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let (spin, mut failure) = (policy.spin, None);
        let idle = &mut |status| match self.repair() {
            Ok(owed) => (policy.idle)(owed.unwrap_or(status)),
            Err(error) => {
                failure = Some(error);
                false
            }
        };
        wait(&mut WaitPolicy { spin, idle }).map_err(|error| failure.unwrap_or(error))
    }

    fn renew_if_due(&mut self) -> Result<(), CallError> {
        let now = self.io.now();
        if now >= self.renewed_at.max(self.driver.active_at()) + RENEW_PERIOD {
            self.renewed_at = now;
            self.io.port().renew_membership()?;
        }
        Ok(())
    }

    fn status(&self) -> WaitStatus {
        WaitStatus {
            time: self.io.now() - self.driver.active_at(),
            round: self.driver.engine().oldest_round(),
        }
    }

    /// Returns at once during the policy's `spin` time. After that, sleeps briefly or until a frame comes.
    fn wait(&mut self, deadline: Duration, policy: &mut WaitPolicy) -> Result<(), CallError> {
        let now = self.io.now();
        let time = now - self.driver.active_at();
        if time < policy.spin {
            return Ok(());
        }
        self.renew_if_due()?;
        let sleep = (time.clamp(MIN_SLEEP, MAX_SLEEP)).min(deadline.saturating_sub(now));
        let mut fds = [PollFd::new(self.io.as_fd(), PollFlags::POLLIN)];
        match ppoll(&mut fds, Some(sleep.into()), None) {
            Ok(0) | Err(Errno::EINTR) => policy.on_idle(self.status()),
            ready => Ok(ready.map(drop).map_err(io::Error::from)?),
        }
    }
}
