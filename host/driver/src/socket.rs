//! Sockets that carry whole Ethernet frames or UDP datagrams, many to a system call.

use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::path::Path;
use std::time::Duration;
use std::{mem, ptr};

use libc::{PACKET_ADD_MEMBERSHIP, SOL_PACKET};
use netfold_wire::frame::{MAX_FRAME, UDP_PORT};
use socket2::{Domain, SockAddr, SockFilter, Socket, Type};

/// The most messages that one system call moves. A message is a frame, or a run of UDP datagrams.
pub const BATCH: usize = 32;
/// The buffer size requested for each socket. The kernel grants up to its own limit.
const BUFFER_BYTES: usize = 4 << 20;

/// Holds the longest run of datagrams that the kernel merges.
const GRO_BYTES: usize = 1 << 16;

/// A socket that never blocks.
pub struct FrameSocket(Socket);

/// Holds what one receive returned. An oversize frame is truncated, but is still too long for a card.
pub struct Batch {
    /// [`BATCH`] equal parts, one for each message. Only the pages that are used take memory.
    buffer: Box<[u8]>,
    frames: Vec<Range<usize>>,
}

impl Default for Batch {
    fn default() -> Self {
        Self::with_message_size(MAX_FRAME + 1)
    }
}

impl Batch {
    /// For a socket with [`FrameSocket::enable_gro`].
    pub(crate) fn for_gro() -> Self {
        Self::with_message_size(GRO_BYTES)
    }

    fn with_message_size(bytes: usize) -> Self {
        Self {
            buffer: vec![0; BATCH * bytes].into(),
            frames: Vec::new(),
        }
    }

    /// Whether the far end of a connection has closed it.
    pub fn is_closed(&self) -> bool {
        self.frames.first().is_some_and(Range::is_empty)
    }

    pub fn frames(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.frames.iter().map(|span| &self.buffer[span.clone()])
    }
}

/// What the kernel is given to send.
pub(crate) struct Message<'a> {
    pub bytes: &'a [u8],
    /// The kernel or the NIC cuts `bytes` into UDP datagrams of this size, of which the last may be
    /// shorter. `None` sends them whole.
    pub segment: Option<u16>,
    /// Replaces the address that a UDP socket is connected to.
    pub to: Option<Ipv4Addr>,
}

/// The control message of `UDP_SEGMENT` or `UDP_GRO`.
#[repr(C)]
struct SegmentSize {
    header: libc::cmsghdr,
    /// `UDP_SEGMENT` reads only the lower half.
    bytes: u32,
}

/// The arguments of `sendmmsg` and `recvmmsg`. `headers` points into the other fields.
struct Messages {
    headers: [libc::mmsghdr; BATCH],
    parts: [libc::iovec; BATCH],
    sizes: [SegmentSize; BATCH],
    addresses: [libc::sockaddr_in; BATCH],
}

impl Messages {
    fn new() -> Self {
        // SAFETY: all zeros is messages with no address, no parts and no control data.
        unsafe { mem::zeroed() }
    }

    /// Points a message at its buffer. `self` must not move between this call and the system call.
    fn set(&mut self, index: usize, start: *mut u8, iov_len: usize, has_size: bool) {
        let (iov_base, header) = (start.cast(), &mut self.headers[index].msg_hdr);
        self.parts[index] = libc::iovec { iov_base, iov_len };
        (header.msg_iov, header.msg_iovlen) = (&raw mut self.parts[index], 1);
        if has_size {
            header.msg_control = (&raw mut self.sizes[index]).cast();
            header.msg_controllen = size_of::<SegmentSize>();
        }
    }
}

impl FrameSocket {
    /// A raw socket that receives the frames addressed to the multicast address `only`, or all.
    pub fn raw(interface: &str, only: Option<[u8; 6]>) -> io::Result<Self> {
        let index = nix::net::if_::if_nametoindex(interface)? as i32;
        // With no protocol yet, the socket receives nothing until it has its filter and is bound.
        let socket = Self::new(Socket::new(Domain::PACKET, Type::RAW, None)?)?;
        if let Some(mac) = only {
            socket.0.attach_filter(&destination_filter(mac))?;
            socket.join(index, mac)?;
        }
        let protocol = only.map_or(libc::ETH_P_ALL, |_| libc::ETH_P_IP) as u16;
        let address = libc::sockaddr_ll {
            sll_family: libc::AF_PACKET as u16,
            sll_protocol: protocol.to_be(),
            sll_ifindex: index,
            sll_hatype: 0,
            sll_pkttype: 0,
            sll_halen: 0,
            sll_addr: [0; 8],
        };
        let length = size_of_val(&address) as u32;
        // SAFETY: the pointer and the length describe `address`.
        checked(unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), length) })?;
        Ok(socket)
    }

    /// Connects to a simulated port. The first message tells the simulator which MAC address to deliver, and its
    /// one-byte answer says that it does so from now on.
    pub fn unix(path: &Path, only: [u8; 6]) -> io::Result<Self> {
        let socket = Socket::new(Domain::UNIX, Type::SEQPACKET, None)?;
        socket.connect(&SockAddr::unix(path)?)?;
        socket.send_with_flags(&only, libc::MSG_NOSIGNAL)?;
        socket.set_read_timeout(Some(Duration::from_secs(60)))?;
        (&socket).read_exact(&mut [0])?;
        Self::new(socket)
    }

    pub fn new(socket: Socket) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_recv_buffer_size(BUFFER_BYTES)?;
        socket.set_send_buffer_size(BUFFER_BYTES)?;
        Ok(Self(socket))
    }

    /// Has the kernel hand a run of UDP datagrams over as one message. Fails before Linux 5.0.
    pub(crate) fn enable_gro(&self) -> io::Result<()> {
        set_option(&self.0, libc::SOL_UDP, libc::UDP_GRO, &1).map(drop)
    }

    /// Sends each frame but for its first `skip` bytes. Returns how many were sent: fewer than all
    /// if the socket's buffer filled.
    pub fn send(&self, frames: &[impl AsRef<[u8]>], skip: usize) -> io::Result<usize> {
        self.send_messages(frames.iter().map(|frame| Message {
            bytes: &frame.as_ref()[skip..],
            segment: None,
            to: None,
        }))
    }

    /// Returns how many messages were sent: fewer than all if the socket's buffer filled.
    pub(crate) fn send_messages<'a>(
        &self,
        mut all: impl Iterator<Item = Message<'a>>,
    ) -> io::Result<usize> {
        let mut sent = 0;
        loop {
            let (mut messages, mut count) = (Messages::new(), 0);
            for Message { bytes, segment, to } in all.by_ref().take(BATCH) {
                let start = bytes.as_ptr().cast_mut();
                messages.set(count, start, bytes.len(), segment.is_some());
                if let Some(segment) = segment {
                    let SegmentSize { header, bytes } = &mut messages.sizes[count];
                    header.cmsg_len = size_of::<libc::cmsghdr>() + size_of_val(&segment);
                    (header.cmsg_level, header.cmsg_type) = (libc::SOL_UDP, libc::UDP_SEGMENT);
                    *bytes = segment.into();
                }
                if let Some(to) = to {
                    let address = &mut messages.addresses[count];
                    address.sin_family = libc::AF_INET as u16;
                    (address.sin_addr.s_addr, address.sin_port) =
                        (to.to_bits().to_be(), UDP_PORT.to_be());
                    let header = &mut messages.headers[count].msg_hdr;
                    header.msg_namelen = size_of_val(address) as u32;
                    header.msg_name = ptr::from_mut(address).cast();
                }
                count += 1;
            }
            let mut rest = &mut messages.headers[..count];
            while !rest.is_empty() {
                let (fd, start, length) = (self.as_raw_fd(), rest.as_mut_ptr(), rest.len() as u32);
                // SAFETY: each header points to live bytes, address and control data, which the kernel only reads.
                match checked(unsafe { libc::sendmmsg(fd, start, length, libc::MSG_NOSIGNAL) }) {
                    Ok(taken) => (sent, rest) = (sent + taken, &mut rest[taken..]),
                    Err(error) if is_transient(&error) => return Ok(sent),
                    Err(error) => return Err(error),
                }
            }
            if count < BATCH {
                return Ok(sent);
            }
        }
    }

    /// Fills `batch` with what has arrived, which may be nothing. A connection that has closed
    /// gives empty frames.
    pub fn receive(&self, batch: &mut Batch) -> io::Result<()> {
        batch.frames.clear();
        let (mut messages, capacity) = (Messages::new(), batch.buffer.len() / BATCH);
        for (index, part) in batch.buffer.chunks_exact_mut(capacity).enumerate() {
            messages.set(index, part.as_mut_ptr(), capacity, capacity == GRO_BYTES);
        }
        let (fd, start) = (self.as_raw_fd(), messages.headers.as_mut_ptr());
        // SAFETY: each header points to a buffer and control data of its own, of the stated lengths.
        let count =
            match checked(unsafe { libc::recvmmsg(fd, start, BATCH as u32, 0, ptr::null_mut()) }) {
                Err(error) if is_transient(&error) => return Ok(()),
                count => count?,
            };
        for index in 0..count {
            let mut start = index * capacity;
            let end = start + messages.headers[index].msg_len as usize;
            let segment = messages.sizes[index].bytes as usize;
            while segment > 0 && start + segment < end {
                batch.frames.push(start..start + segment);
                start += segment;
            }
            batch.frames.push(start..end);
        }
        Ok(())
    }

    /// Joins a multicast address, so that a real NIC passes its frames to the kernel.
    fn join(&self, interface: i32, [a, b, c, d, e, f]: [u8; 6]) -> io::Result<usize> {
        let request = libc::packet_mreq {
            mr_ifindex: interface,
            mr_type: libc::PACKET_MR_MULTICAST as u16,
            mr_alen: 6,
            mr_address: [a, b, c, d, e, f, 0, 0],
        };
        set_option(&self.0, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request)
    }
}

impl AsFd for FrameSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for FrameSocket {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

pub fn mtu(interface: &str) -> io::Result<usize> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    // SAFETY: all zeros is a request with an empty name.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    for (place, byte) in request.ifr_name[..libc::IFNAMSIZ - 1]
        .iter_mut()
        .zip(interface.bytes())
    {
        *place = byte as libc::c_char;
    }
    // SAFETY: the call takes an `ifreq`, and sets its MTU.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFMTU, &raw mut request) })?;
    // SAFETY: as above.
    Ok(unsafe { request.ifr_ifru.ifru_mtu } as usize)
}

/// The bytes that the kernel grants a [`FrameSocket`], for receiving and for sending.
pub fn granted_buffers() -> io::Result<[usize; 2]> {
    let FrameSocket(socket) = FrameSocket::new(Socket::new(Domain::IPV4, Type::DGRAM, None)?)?;
    Ok([socket.recv_buffer_size()?, socket.send_buffer_size()?])
}

/// Sends multicast from an interface, which need have no address.
pub(crate) fn multicast_from(socket: &Socket, interface: u32) -> io::Result<usize> {
    let anywhere = libc::in_addr { s_addr: 0 };
    let request = libc::ip_mreqn {
        imr_multiaddr: anywhere,
        imr_address: anywhere,
        imr_ifindex: interface as i32,
    };
    set_option(socket, libc::IPPROTO_IP, libc::IP_MULTICAST_IF, &request)
}

/// Makes a datagram that exceeds the interface's MTU an error. The kernel would send fragments, which no card can read.
pub(crate) fn forbid_fragments(socket: &Socket) -> io::Result<usize> {
    set_option(
        socket,
        libc::IPPROTO_IP,
        libc::IP_MTU_DISCOVER,
        &libc::IP_PMTUDISC_DO,
    )
}

fn set_option<T>(socket: &Socket, level: i32, option: i32, value: &T) -> io::Result<usize> {
    let (fd, length) = (socket.as_raw_fd(), size_of::<T>() as u32);
    // SAFETY: the pointer and the length describe `value`.
    checked(unsafe { libc::setsockopt(fd, level, option, ptr::from_ref(value).cast(), length) })
}

fn destination_filter([a, b, c, d, e, f]: [u8; 6]) -> [SockFilter; 6] {
    use libc::{BPF_ABS, BPF_H, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, skip_if_false, k| SockFilter::new(code as u16, 0, skip_if_false, k);
    [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 2),
        step(BPF_JMP | BPF_JEQ, 3, u32::from_be_bytes([c, d, e, f])),
        step(BPF_LD | BPF_H | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, 1, u32::from_be_bytes([0, 0, a, b])),
        step(BPF_RET, 0, u32::MAX),
        step(BPF_RET, 0, 0),
    ]
}

fn checked(result: libc::c_int) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// A full buffer, or a link that is down, loses frames, and the driver repairs that.
fn is_transient(error: &io::Error) -> bool {
    use libc::*;
    let is_full = matches!(error.raw_os_error(), Some(EAGAIN | EINTR | ENOBUFS));
    is_full
        || matches!(
            error.raw_os_error(),
            Some(ENETDOWN | ENETUNREACH | EHOSTDOWN | EHOSTUNREACH | ECONNREFUSED | EADDRNOTAVAIL)
        )
}
