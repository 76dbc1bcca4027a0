//! A member's connection to the cards: raw frames, UDP datagrams, or a simulated port.

use std::ffi::OsStr;
use std::io;
use std::net::SocketAddrV4;
use std::os::fd::{AsFd, BorrowedFd};
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use netfold_wire::codec::Frame;
use netfold_wire::control::MemberConfig;
use netfold_wire::frame::{self, UDP_PORT};
use netfold_wire::{Label, Station};
use nix::sys::socket::{setsockopt, sockopt};
use socket2::{Domain, InterfaceIndexOrAddress, SockAddr, Socket, Type};

use crate::membership::Membership;
use crate::send_queue::SendQueue;
use crate::socket::{self, Batch, FrameSocket};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// Needs `CAP_NET_RAW`.
    Raw,
    /// The same frames, with the kernel's headers. Needs no privilege, and is the fastest.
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

    /// The most reliable transport: raw, which no firewall filters, if this process may open raw sockets,
    /// else UDP.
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
    /// Over UDP, a second socket sends: if `socket` were connected, it would not receive from the cards.
    udp: Option<FrameSocket>,
    /// The label whose address `udp` is connected to.
    connected: Label,
    /// The membership by which a plain switch knows where to send the results.
    membership: Option<Membership>,
    /// Whether a run of UDP datagrams goes to the kernel as one message.
    use_gso: bool,
    station: Station,
    queue: SendQueue,
    send_gap: Duration,
}

impl Port {
    pub fn open(
        transport: Transport,
        interface: &OsStr,
        send_gap: Duration,
        config: &MemberConfig,
    ) -> io::Result<Self> {
        let (name, results) = (&*interface.to_string_lossy(), config.result.mac());
        let sockets = match transport {
            Transport::Raw => FrameSocket::raw(name, Some(results)).map(|s| (s, None)),
            Transport::Unix => FrameSocket::unix(interface.as_ref(), results).map(|s| (s, None)),
            Transport::Udp => open_udp(name, config).map(|(socket, udp)| (socket, Some(udp))),
        };
        let cause = |e| format!("cannot open a {} socket on {name}: {e}", transport.name());
        let (socket, udp) = sockets.map_err(|e| io::Error::other(cause(e)))?;
        let is_attached = config.sender.attached_port().is_some() && transport != Transport::Unix;
        let membership = is_attached
            .then(|| Membership::new(name, config.result, udp.as_ref().map(|_| &socket)));
        let membership = membership
            .transpose()
            .map_err(|e| io::Error::other(cause(e)))?;
        Ok(Self {
            // A kernel that has GRO for UDP has GSO too.
            use_gso: udp.is_some() && socket.enable_gro().is_ok(),
            connected: config.sender,
            udp,
            membership,
            send_gap,
            ..Self::from_socket(socket, config.station)
        })
    }

    /// Makes a port from a socket that carries Ethernet frames.
    pub fn from_socket(socket: FrameSocket, station: Station) -> Self {
        Self {
            socket,
            udp: None,
            connected: Label::default(),
            membership: None,
            use_gso: false,
            station,
            queue: SendQueue::default(),
            send_gap: Duration::ZERO,
        }
    }

    /// Queues a frame for [`Self::flush`] to send.
    pub fn queue(&mut self, frame: &Frame) {
        let length = frame::frame_len(frame.payload.len());
        match self.udp {
            Some(_) => {
                let to = Some(frame.header.sender).filter(|&label| label != self.connected);
                frame.emit_datagram(
                    self.queue
                        .push(length - frame::HEADER_AT, to.map(Label::ip)),
                );
            }
            None => frame.emit_ethernet(self.station, self.queue.push(length, None)),
        }
    }

    /// Sends the queued frames. Frames that do not fit the socket's buffer are dropped, and repaired as
    /// losses.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.queue.is_empty() {
            return Ok(());
        }
        let mut outcome = self.send();
        // Linux refuses GSO under IPsec, and before 6.11 on an interface with no checksum offload.
        if self.use_gso && matches!(&outcome, Err(e) if e.raw_os_error() == Some(libc::EIO)) {
            self.use_gso = false;
            outcome = self.send();
        }
        self.queue.clear();
        // With GSO, Linux may call a datagram that exceeds the MTU invalid.
        outcome.map_err(|error| match error.raw_os_error() {
            Some(libc::EMSGSIZE | libc::EINVAL) => {
                io::Error::other(format!("{error}: has the interface's MTU been lowered?"))
            }
            _ => error,
        })
    }

    fn send(&self) -> io::Result<()> {
        /// When this process may next send, on any of its ports.
        static NEXT_SEND: Mutex<Option<Instant>> = Mutex::new(None);
        let socket = self.udp.as_ref().unwrap_or(&self.socket);
        if self.send_gap.is_zero() {
            let messages = self.queue.messages(self.use_gso);
            return socket.send_messages(messages).map(drop);
        }
        for frame in self.queue.messages(false) {
            let mut next = NEXT_SEND.lock().unwrap_or_else(PoisonError::into_inner);
            // A sleep would last far longer than a gap.
            while next.is_some_and(|next| Instant::now() < next) {
                std::thread::yield_now();
            }
            socket.send_messages([frame].into_iter())?;
            *next = Some(Instant::now() + self.send_gap);
        }
        Ok(())
    }

    /// Tells a plain switch again that this host wants its results.
    pub(crate) fn renew_membership(&self) -> io::Result<()> {
        self.membership.as_ref().map_or(Ok(()), Membership::renew)
    }

    /// A buffer that suits [`Self::receive`].
    pub fn new_batch(&self) -> Batch {
        match self.udp {
            Some(_) => Batch::for_gro(),
            None => Batch::default(),
        }
    }

    /// The datagrams that have arrived, for [`Frame::parse_datagram`].
    pub fn receive<'a>(
        &self,
        batch: &'a mut Batch,
    ) -> io::Result<impl Iterator<Item = &'a [u8]> + use<'a>> {
        self.socket.receive(batch)?;
        let is_udp = self.udp.is_some();
        // An empty message means a closed connection, except over UDP, where anyone may send one.
        if batch.is_closed() && !is_udp {
            return Err(io::Error::other("the simulator has gone"));
        }
        Ok(batch.frames().filter_map(move |bytes| match is_udp {
            true => Some(bytes),
            false => frame::datagram(bytes),
        }))
    }
}

impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn udp_address(label: Label) -> SockAddr {
    SocketAddrV4::new(label.ip(), UDP_PORT).into()
}

/// Opens the socket that receives and the socket that sends.
fn open_udp(interface: &str, config: &MemberConfig) -> io::Result<(FrameSocket, FrameSocket)> {
    let index = nix::net::if_::if_nametoindex(interface)?;
    let receiver = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    // Other members on this host get the same results.
    receiver.set_reuse_address(true)?;
    receiver.set_multicast_all_v4(false)?;
    receiver.bind(&udp_address(config.result))?;
    receiver.join_multicast_v4_n(&config.result.ip(), &InterfaceIndexOrAddress::Index(index))?;

    let sender = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket::multicast_from(&sender, index)?;
    socket::forbid_fragments(&sender)?;
    sender.set_multicast_loop_v4(false)?;
    if config.sender.attached_port().is_some() {
        // The port's address is on this interface's link, whatever the routes say.
        sender.bind_device(Some(interface.as_bytes()))?;
        setsockopt(&sender, sockopt::DontRoute, &true)?;
    }
    sender.connect(&udp_address(config.sender))?;
    Ok((FrameSocket::new(receiver)?, FrameSocket::new(sender)?))
}
