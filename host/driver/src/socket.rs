//! Sockets that carry whole Ethernet frames, many to a system call.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::path::Path;
use std::{array, mem, ptr};

use netfold_wire::frame::MAX_FRAME;
use socket2::{Domain, SockAddr, SockFilter, Socket, Type};

/// The most frames that one system call moves.
pub const BATCH: usize = 32;
/// Asked for as each socket's buffer. The kernel grants up to its own limit.
const BUFFER_BYTES: usize = 4 << 20;

/// A socket that never blocks.
pub struct FrameSocket(Socket);

/// Holds what one receive returned. A frame too long for a card stays too long when cut to fit.
pub struct Batch {
    buffers: Box<[[u8; MAX_FRAME + 1]]>,
    lengths: Vec<usize>,
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            buffers: vec![[0; MAX_FRAME + 1]; BATCH].into(),
            lengths: Vec::new(),
        }
    }
}

impl Batch {
    /// Whether the far end of a connection has closed it.
    pub fn is_closed(&self) -> bool {
        self.lengths.first() == Some(&0)
    }

    pub fn frames(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (self.buffers.iter().zip(&self.lengths)).map(|(buffer, &length)| &buffer[..length])
    }
}

impl FrameSocket {
    /// A raw socket that receives the frames addressed to the multicast address `only`, or all.
    pub fn raw(interface: &str, only: Option<[u8; 6]>) -> io::Result<Self> {
        let index = nix::net::if_::if_nametoindex(interface)? as i32;
        // With no protocol yet, it receives nothing until it has its filter and is bound.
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

    /// A connection to a simulated port. Its first message is the address to receive.
    pub fn unix(path: &Path, only: [u8; 6]) -> io::Result<Self> {
        let socket = Socket::new(Domain::UNIX, Type::SEQPACKET, None)?;
        socket.connect(&SockAddr::unix(path)?)?;
        socket.send_with_flags(&only, libc::MSG_NOSIGNAL)?;
        Self::new(socket)
    }

    pub fn new(socket: Socket) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_recv_buffer_size(BUFFER_BYTES)?;
        socket.set_send_buffer_size(BUFFER_BYTES)?;
        Ok(Self(socket))
    }

    /// Sends each frame but for its first `skip` bytes. Returns how many were sent: fewer than all
    /// if the socket's buffer filled.
    pub fn send(&self, frames: &[impl AsRef<[u8]>], skip: usize) -> io::Result<usize> {
        let mut sent = 0;
        while sent < frames.len() {
            let count = BATCH.min(frames.len() - sent);
            let mut parts = array::from_fn(|i| {
                let frame = frames
                    .get(sent + i)
                    .map_or(&[][..], |frame| &frame.as_ref()[skip..]);
                part(frame.as_ptr().cast_mut(), frame.len())
            });
            let (fd, mut messages) = (self.as_raw_fd(), messages(&mut parts));
            // SAFETY: each message points to one live frame, which the kernel only reads.
            match checked(unsafe {
                libc::sendmmsg(fd, messages.as_mut_ptr(), count as u32, libc::MSG_NOSIGNAL)
            }) {
                Ok(count) => sent += count,
                Err(error) if is_transient(&error) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(sent)
    }

    /// Fills `batch` with what has arrived, which may be nothing. A connection that has closed
    /// gives empty frames.
    pub fn receive(&self, batch: &mut Batch) -> io::Result<()> {
        batch.lengths.clear();
        let mut parts = array::from_fn(|i| part(batch.buffers[i].as_mut_ptr(), MAX_FRAME + 1));
        let (fd, mut messages) = (self.as_raw_fd(), messages(&mut parts));
        // SAFETY: each message points to a buffer of its own, of the stated length.
        let count = match checked(unsafe {
            libc::recvmmsg(fd, messages.as_mut_ptr(), BATCH as u32, 0, ptr::null_mut())
        }) {
            Err(error) if is_transient(&error) => return Ok(()),
            count => count?,
        };
        batch
            .lengths
            .extend(messages[..count].iter().map(|m| m.msg_len as usize));
        Ok(())
    }

    /// Makes a real NIC pass the address up.
    fn join(&self, interface: i32, [a, b, c, d, e, f]: [u8; 6]) -> io::Result<usize> {
        let request = libc::packet_mreq {
            mr_ifindex: interface,
            mr_type: libc::PACKET_MR_MULTICAST as u16,
            mr_alen: 6,
            mr_address: [a, b, c, d, e, f, 0, 0],
        };
        set_option(
            &self.0,
            libc::SOL_PACKET,
            libc::PACKET_ADD_MEMBERSHIP,
            &request,
        )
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

fn part(start: *mut u8, iov_len: usize) -> libc::iovec {
    let iov_base = start.cast();
    libc::iovec { iov_base, iov_len }
}

fn messages(parts: &mut [libc::iovec; BATCH]) -> [libc::mmsghdr; BATCH] {
    parts.each_mut().map(|part| {
        // SAFETY: all zeros is a message with no address, no parts and no control data.
        let mut message: libc::mmsghdr = unsafe { mem::zeroed() };
        message.msg_hdr.msg_iov = part;
        message.msg_hdr.msg_iovlen = 1;
        message
    })
}

fn checked(result: libc::c_int) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

fn is_transient(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EAGAIN | libc::EINTR | libc::ENOBUFS)
    )
}
