//! Runs calls to their end on a socket and the wall clock.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use netfold_wire::control::MemberConfig;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

use crate::{Call, Driver, Engine, FrameIo, Mismatch, Port, RetryTiming, SocketIo, Step, Tuning};

/// A waiting member sleeps for as long as it has waited so far, within these bounds.
const SHORTEST_NAP: Duration = Duration::from_micros(100);
const LONGEST_NAP: Duration = Duration::from_millis(1);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Mismatch(#[from] Mismatch),
    #[error("the socket to the card failed: {0}")]
    Socket(#[from] io::Error),
    #[error("no result came")]
    GaveUp,
}

/// How long nothing has come.
#[derive(Clone, Copy, Debug)]
pub struct WaitStatus {
    pub time: Duration,
    /// The round whose result is awaited, or `None` if another rank of this host is.
    pub round: Option<u32>,
}

/// How to wait.
pub struct WaitPolicy<'a> {
    /// How long to poll before sleeping.
    pub spin: Duration,
    /// From then on it is called at least once a millisecond, and says whether to go on.
    pub idle: &'a mut dyn FnMut(WaitStatus) -> bool,
}

impl WaitPolicy<'_> {
    pub(crate) fn go_on(&mut self, waiting: WaitStatus) -> Result<(), CallError> {
        (self.idle)(waiting).then_some(()).ok_or(CallError::GaveUp)
    }
}

pub struct Member {
    driver: Driver,
    io: SocketIo,
}

impl Member {
    pub fn new(seat: MemberConfig, port: Port, timing: RetryTiming) -> Self {
        Self {
            driver: Driver::new(Engine::new(seat, timing, Tuning::default())),
            io: SocketIo::new(port),
        }
    }

    /// Returns once every round has its result. After an error the member is of no further use.
    pub fn run(&mut self, call: &mut Call, patience: &mut WaitPolicy) -> Result<(), CallError> {
        self.driver.begin(self.io.now(), call)?;
        loop {
            match self.driver.step(call, &mut self.io)? {
                Step::Busy => {}
                Step::Idle(deadline) => self.wait(deadline, patience)?,
                Step::Done => return Ok(()),
            }
        }
    }

    /// Returns at once while the member is still to poll, and else sleeps until a frame comes.
    fn wait(&self, deadline: Duration, patience: &mut WaitPolicy) -> Result<(), CallError> {
        let now = self.io.now();
        let time = now - self.driver.active_at();
        if time < patience.spin {
            return Ok(());
        }
        let nap = (time.clamp(SHORTEST_NAP, LONGEST_NAP)).min(deadline.saturating_sub(now));
        let mut fds = [PollFd::new(self.io.as_fd(), PollFlags::POLLIN)];
        match ppoll(&mut fds, Some(nap.into()), None) {
            Ok(0) | Err(Errno::EINTR) => {
                let round = self.driver.engine().oldest_round();
                patience.go_on(WaitStatus { time, round })
            }
            ready => Ok(ready.map(drop).map_err(io::Error::from)?),
        }
    }
}
