//! Runs calls to their end on a socket and the wall clock.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use netfold_wire::control::Seat;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

use crate::socket::Batch;
use crate::{Call, Engine, Mismatch, Port, Timing, Tuning};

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
pub struct Waiting {
    pub time: Duration,
    /// The round whose result is awaited, or `None` if another rank of this host is.
    pub round: Option<u32>,
}

/// How to wait.
pub struct Patience<'a> {
    /// How long to poll before sleeping.
    pub spin: Duration,
    /// From then on it is called at least once a millisecond, and says whether to go on.
    pub idle: &'a mut dyn FnMut(Waiting) -> bool,
}

impl Patience<'_> {
    pub(crate) fn go_on(&mut self, waiting: Waiting) -> Result<(), CallError> {
        (self.idle)(waiting).then_some(()).ok_or(CallError::GaveUp)
    }
}

pub struct Member {
    engine: Engine,
    port: Port,
    epoch: Instant,
    outgoing: Vec<Vec<u8>>,
    incoming: Batch,
}

impl Member {
    pub fn new(seat: Seat, port: Port, timing: Timing) -> Self {
        Self {
            engine: Engine::new(seat, timing, Tuning::default()),
            port,
            epoch: Instant::now(),
            outgoing: vec![Vec::new(); seat.window.into()],
            incoming: Batch::default(),
        }
    }

    /// Returns once every round has its result. After an error the member is of no further use.
    pub fn run(&mut self, call: &mut Call, patience: &mut Patience) -> Result<(), CallError> {
        let mut now = self.epoch.elapsed();
        self.engine.begin(now, call)?;
        let mut quiet_since = now;
        loop {
            self.transmit(now, call)?;
            if self.engine.is_done() {
                return Ok(());
            }
            let frames = self.port.receive(&mut self.incoming)?;
            now = self.epoch.elapsed();
            let mut progressed = false;
            for frame in frames {
                progressed |= self.engine.handle_frame(now, &frame, call)?;
            }
            if progressed {
                quiet_since = now;
            } else if self.incoming.frames().len() == 0 {
                let time = now - quiet_since;
                if time >= patience.spin && !self.nap(now, time)? {
                    let round = self.engine.oldest_round();
                    patience.go_on(Waiting { time, round })?;
                }
                now = self.epoch.elapsed();
                self.engine.handle_timeout(now);
            }
        }
    }

    fn transmit(&mut self, now: Duration, call: &Call) -> io::Result<()> {
        let (station, mut count) = (self.engine.seat().station, 0);
        while count < self.outgoing.len()
            && let Some(frame) = self.engine.poll_transmit(now, call)
        {
            frame.emit(station, &mut self.outgoing[count]);
            count += 1;
        }
        self.port.send(&self.outgoing[..count])
    }

    /// Returns whether a frame cut the nap short.
    fn nap(&self, now: Duration, waited: Duration) -> io::Result<bool> {
        let due = self
            .engine
            .poll_timeout()
            .unwrap_or(now)
            .saturating_sub(now);
        let nap = waited.clamp(SHORTEST_NAP, LONGEST_NAP).min(due);
        let mut fds = [PollFd::new(self.port.as_fd(), PollFlags::POLLIN)];
        match ppoll(&mut fds, Some(nap.into()), None) {
            Err(Errno::EINTR) => Ok(false),
            ready => Ok(ready? > 0),
        }
    }
}
