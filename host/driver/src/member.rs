//! Runs calls to their end on a socket and the wall clock.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use netfold_wire::control::MemberConfig;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

use crate::{Call, Driver, Engine, FrameIo, Mismatch, Port, RetryTiming, SocketIo, Step, Tuning};

/// A waiting member sleeps for as long as it has waited so far, within these bounds.
const MIN_SLEEP: Duration = Duration::from_micros(100);
const MAX_SLEEP: Duration = Duration::from_millis(1);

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
}

impl Member {
    pub fn new(config: MemberConfig, port: Port, timing: RetryTiming) -> Self {
        Self {
            driver: Driver::new(Engine::new(config, timing, Tuning::default())),
            io: SocketIo::new(port),
        }
    }

    /// Returns once every round has its result. After an error the member is of no further use.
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

    /// Returns at once during the policy's `spin` time. After that, sleeps briefly or until a frame comes.
    fn wait(&self, deadline: Duration, policy: &mut WaitPolicy) -> Result<(), CallError> {
        let now = self.io.now();
        let time = now - self.driver.active_at();
        if time < policy.spin {
            return Ok(());
        }
        let sleep = (time.clamp(MIN_SLEEP, MAX_SLEEP)).min(deadline.saturating_sub(now));
        let mut fds = [PollFd::new(self.io.as_fd(), PollFlags::POLLIN)];
        match ppoll(&mut fds, Some(sleep.into()), None) {
            Ok(0) | Err(Errno::EINTR) => {
                let round = self.driver.engine().oldest_round();
                policy.on_idle(WaitStatus { time, round })
            }
            ready => Ok(ready.map(drop).map_err(io::Error::from)?),
        }
    }
}
