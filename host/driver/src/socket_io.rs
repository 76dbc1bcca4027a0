//! A real port and the wall clock, for the driver's loop.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use netfold_wire::codec::Frame;

use crate::socket::Batch;
use crate::{CallError, FrameIo, Mismatch, Port};

pub struct SocketIo {
    port: Port,
    incoming: Batch,
    epoch: Instant,
}

impl SocketIo {
    pub fn new(port: Port) -> Self {
        Self {
            incoming: port.new_batch(),
            port,
            epoch: Instant::now(),
        }
    }

    pub(crate) fn port(&self) -> &Port {
        &self.port
    }
}

impl FrameIo for SocketIo {
    type Error = CallError;

    fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    fn queue(&mut self, frame: &Frame) {
        self.port.queue(frame);
    }

    fn flush(&mut self) -> Result<(), CallError> {
        Ok(self.port.flush()?)
    }

    fn receive(
        &mut self,
        mut handle: impl FnMut(Duration, &Frame) -> Result<bool, Mismatch>,
    ) -> Result<bool, CallError> {
        let datagrams = self.port.receive(&mut self.incoming)?;
        let now = self.epoch.elapsed();
        for datagram in datagrams {
            // A damaged frame is as good as lost.
            if let Ok(frame) = Frame::parse_datagram(datagram) {
                handle(now, &frame)?;
            }
        }
        Ok(self.incoming.frames().len() > 0)
    }
}

impl AsFd for SocketIo {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.port.as_fd()
    }
}
