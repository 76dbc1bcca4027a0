//! A member's way to the cards: raw frames, UDP datagrams, or a simulated port.

use std::ffi::OsStr;
use std::io;
use std::net::SocketAddrV4;
use std::os::fd::{AsFd, BorrowedFd};
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use netfold_wire::control::Seat;
use netfold_wire::frame::{HEADER_AT, UDP_PORT};
use netfold_wire::{Frame, Label};
use socket2::{Domain, InterfaceIndexOrAddress, Socket, Type};

use crate::socket::{self, Batch, FrameSocket};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// Needs `CAP_NET_RAW`.
    Raw,
    /// The same frames, with the kernel's headers. Needs no privilege.
    Udp,
    Unix,
}

impl Transport {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Udp => "udp",
            Self::Unix => "unix",
        }
    }

    /// Raw if this process may open raw sockets, and else UDP.
    pub fn best() -> Self {
        Socket::new(Domain::PACKET, Type::RAW, None).map_or(Self::Udp, |_| Self::Raw)
    }
}

impl FromStr for Transport {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::Raw, Self::Udp, Self::Unix].into_iter();
        all.find(|one| one.name().eq_ignore_ascii_case(text.trim()))
            .ok_or("choose from raw, udp, unix")
    }
}

pub struct Port {
    socket: FrameSocket,
    /// Over UDP, a second socket sends: connecting the first would make it deaf to the cards.
    udp: Option<FrameSocket>,
    send_gap: Duration,
}

impl Port {
    pub fn open(
        transport: Transport,
        interface: &OsStr,
        send_gap: Duration,
        seat: &Seat,
    ) -> io::Result<Self> {
        let (name, results) = (&*interface.to_string_lossy(), seat.result.mac());
        let sockets = match transport {
            Transport::Raw => FrameSocket::raw(name, Some(results)).map(|socket| (socket, None)),
            Transport::Unix => {
                FrameSocket::unix(interface.as_ref(), results).map(|socket| (socket, None))
            }
            Transport::Udp => udp(name, seat),
        };
        let cause = |e| format!("cannot open a {} socket on {name}: {e}", transport.name());
        let (socket, udp) = sockets.map_err(|e| io::Error::other(cause(e)))?;
        Ok(Self {
            socket,
            udp,
            send_gap,
        })
    }

    /// Sends Ethernet frames. What a full buffer refuses is repaired like any other loss.
    pub(crate) fn send(&self, frames: &[Vec<u8>]) -> io::Result<()> {
        /// When this process may next send, on any of its ports.
        static NEXT: Mutex<Option<Instant>> = Mutex::new(None);
        let (socket, skip) = self
            .udp
            .as_ref()
            .map_or((&self.socket, 0), |udp| (udp, HEADER_AT));
        if self.send_gap.is_zero() {
            return socket.send(frames, skip).map(drop);
        }
        for frame in frames.chunks(1) {
            let mut next = NEXT.lock().unwrap_or_else(PoisonError::into_inner);
            // A sleep would last far longer than a gap.
            while next.is_some_and(|next| Instant::now() < next) {
                std::thread::yield_now();
            }
            socket.send(frame, skip)?;
            *next = Some(Instant::now() + self.send_gap);
        }
        Ok(())
    }

    /// The frames that have arrived whole. A damaged one is as good as lost.
    pub(crate) fn receive<'a>(
        &self,
        batch: &'a mut Batch,
    ) -> io::Result<impl Iterator<Item = Frame<'a>> + use<'a>> {
        self.socket.receive(batch)?;
        // Anyone may send an empty datagram.
        if batch.is_closed() && self.udp.is_none() {
            return Err(io::Error::other("the simulator has gone"));
        }
        let parse = if self.udp.is_some() {
            Frame::parse_datagram
        } else {
            Frame::parse
        };
        Ok(batch.frames().filter_map(move |bytes| parse(bytes).ok()))
    }
}

impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn udp(interface: &str, seat: &Seat) -> io::Result<(FrameSocket, Option<FrameSocket>)> {
    let index = nix::net::if_::if_nametoindex(interface)?;
    let address = |label: Label| SocketAddrV4::new(label.ip(), UDP_PORT).into();
    let receiver = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    // Other members on this host get the same results.
    receiver.set_reuse_address(true)?;
    receiver.set_multicast_all_v4(false)?;
    receiver.bind(&address(seat.result))?;
    receiver.join_multicast_v4_n(&seat.result.ip(), &InterfaceIndexOrAddress::Index(index))?;

    let sender = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket::multicast_from(&sender, index)?;
    sender.set_multicast_loop_v4(false)?;
    sender.connect(&address(seat.sender))?;
    Ok((FrameSocket::new(receiver)?, Some(FrameSocket::new(sender)?)))
}
