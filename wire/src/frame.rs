//! A frame: Ethernet, IPv4, UDP, netfold's header, a payload padded to whole beats, and a trailer.
//!
//! The trailer is a CRC-32C, and two bytes of **balance**. Linux merges received datagrams only if
//! they have a UDP checksum, and a card sends the UDP header before it has folded the payload. So the
//! checksum is a constant, and the balance makes it right.

use std::net::Ipv4Addr;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{
    EthernetAddress, EthernetFrame, EthernetProtocol, EthernetRepr, IpProtocol, Ipv4Packet,
    Ipv4Repr, UdpPacket,
};

use crate::AttachedPort;
use crate::crc::crc32c;
use crate::tables::RULES;

pub const VERSION: u8 = 2;
pub const UDP_PORT: u16 = 0x4e46;
/// Bytes that a card moves in one cycle.
pub const BEAT: usize = 32;
pub const MAX_PAYLOAD: usize = 45 * BEAT;
/// The longest Ethernet frame that a card takes, without its FCS.
pub const MAX_FRAME: usize = 1514;
/// The shortest Ethernet frame, without its FCS.
pub const MIN_FRAME: usize = 60;
/// Where netfold's header starts in an Ethernet frame.
pub const HEADER_AT: usize = 42;
pub(crate) const HEADER_LEN: usize = 22;
pub(crate) const CRC_LEN: usize = 4;
/// The CRC and the balance.
pub const TRAILER_LEN: usize = CRC_LEN + BALANCE_LEN;
const BALANCE_LEN: usize = 2;
const UDP_CHECKSUM: u16 = 0xffff;
pub(crate) const TTL: u8 = 64;

/// Where each field lies in netfold's header. All are little-endian.
pub mod field {
    use std::ops::Range;

    pub const VERSION: Range<usize> = 0..1;
    pub const FLAGS: Range<usize> = 1..2;
    pub const OP: Range<usize> = 2..3;
    pub const ELEMENT: Range<usize> = 3..4;
    pub const LENGTH: Range<usize> = 4..6;
    pub const GROUP: Range<usize> = 6..14;
    pub const ROUND: Range<usize> = 14..18;
    pub const SENDER: Range<usize> = 18..22;

    pub const MARKED_BIT: usize = 0;
    pub const MISMATCH_BIT: usize = 1;
}

named_enum! {
    /// How a cell folds payloads.
    #[derive(Serialize, Deserialize)]
    Op {
        /// At most one input has a payload, and it passes unchanged.
        Copy = "copy",
        Sum = "sum",
        Min = "min",
        Max = "max",
        Prod = "prod",
        /// The logical ops take any element but zero as true, and give 0 or 1.
        Land = "land",
        Lor = "lor",
        Lxor = "lxor",
        Band = "band",
        Bor = "bor",
        Bxor = "bxor",
        /// Elements come in pairs: a value, and an index that is a signed integer of its size.
        Minloc = "minloc",
        Maxloc = "maxloc",
    }
}

named_enum! {
    /// What a payload is an array of, little-endian.
    #[derive(Serialize, Deserialize)]
    Element {
        I32 = "i32",
        U32 = "u32",
        I64 = "i64",
        U64 = "u64",
        F32 = "f32",
        F64 = "f64",
        I8 = "i8",
        U8 = "u8",
        I16 = "i16",
        U16 = "u16",
    }
}

impl Element {
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }
}

/// Identifies a sender (a member or a cell) across the fabric, and says where its frames go: to the multicast address
/// whose low 23 bits are the label, or to [an attached port](Self::unicast).
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Label(pub u32);

impl Label {
    /// The bits of a label whose frames are multicast. The next bit marks one whose frames are not.
    pub const BITS: usize = 23;
    pub(crate) const FIELD_BITS: usize = Self::BITS + 1;
    /// The low bits of any label are its index in a card's rule table.
    pub(crate) const INDEX_BITS: usize = RULES.ilog2() as usize;

    /// The label of a sender whose frames go to `port`, and whose rules are at `index`.
    pub const fn unicast(port: AttachedPort, index: usize) -> Self {
        Self(1 << Self::BITS | (port.0 as u32) << Self::INDEX_BITS | (index % RULES) as u32)
    }

    /// The same [`Self::unicast`] sender, by another `port` of the same card. A rule matches both labels.
    pub const fn by_port(self, port: AttachedPort) -> Self {
        Self::unicast(port, self.0 as usize)
    }

    /// Where the frames of a [`Self::unicast`] label go.
    pub fn attached_port(self) -> Option<AttachedPort> {
        let address = self.0 >> Self::INDEX_BITS & ((1 << AttachedPort::BITS) - 1);
        (self.0 >> Self::BITS & 1 == 1).then_some(AttachedPort(address as u16))
    }

    pub fn ip(self) -> Ipv4Addr {
        let multicast = Ipv4Addr::from(239 << 24 | self.0);
        self.attached_port().map_or(multicast, AttachedPort::ip)
    }

    pub fn mac(self) -> [u8; 6] {
        let [_, a, b, c] = self.0.to_be_bytes();
        let multicast = [0x01, 0x00, 0x5e, a, b, c];
        self.attached_port().map_or(multicast, AttachedPort::mac)
    }
}

/// The source addresses of a host's or a card's frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Station {
    pub mac: [u8; 6],
    pub ip: Ipv4Addr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Header {
    /// The group's random key.
    pub group: u64,
    pub sender: Label,
    pub round: u32,
    pub op: Op,
    pub element: Element,
    /// The frame is a retransmission, or is a result that a retransmission caused.
    pub marked: bool,
    /// Members sent payloads that cannot be folded together. The payload means nothing.
    pub mismatch: bool,
}

/// The largest Bcast that has direct copies. Sending a larger one twice would cost more than waiting usually does.
pub const MAX_DIRECT_BYTES: usize = 8 << 10;

impl Header {
    /// The header of a root's **direct copy** of a round's payload, which cards forward to the other members at once. It
    /// has the label of the group's results, and differs from a result in its element: a result's is never `U8` with `Copy`.
    pub const fn direct_copy(group: u64, result: Label, round: u32) -> Self {
        Self {
            group,
            sender: result,
            round,
            op: Op::Copy,
            element: Element::U8,
            marked: false,
            mismatch: false,
        }
    }

    pub fn is_direct_copy(&self) -> bool {
        (self.op, self.element, self.mismatch) == (Op::Copy, Element::U8, false)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub header: Header,
    /// At most [`MAX_PAYLOAD`] bytes.
    pub payload: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("not a UDP datagram to netfold's port")]
    Foreign,
    #[error("the CRC is wrong")]
    Crc,
    #[error("the frame is malformed: {0}")]
    Malformed(&'static str),
}

/// The length of the Ethernet frame that carries `payload` bytes, without its FCS.
pub const fn frame_len(payload: usize) -> usize {
    HEADER_AT + HEADER_LEN + payload.next_multiple_of(BEAT) + TRAILER_LEN
}

/// The payload size of the frames of a call. All members must choose the same size.
///
/// Each card holds a frame until all of it has come, so small frames fill a long path sooner. But each frame
/// costs a header and some of the host's time. The total cost is least near a square root.
pub fn payload_for(bytes: usize, hops: u16, window: u16) -> usize {
    /// What one more frame costs, in bytes of link time.
    const FRAME_COST: usize = 200;
    /// Smaller frames would leave a host faster than it can make them.
    const MIN_PAYLOAD: usize = 256;
    /// What a second receive call costs, in bytes of link time.
    const CALL_COST: usize = 2400;
    let hops = usize::from(hops.max(1));
    let best = (bytes * FRAME_COST / hops).isqrt();
    let max_frames = (bytes / best.max(MIN_PAYLOAD)).clamp(1, window.into());
    // Past one window, only full frames keep the link busy.
    let payload = bytes.div_ceil(max_frames).next_multiple_of(BEAT);
    let payload = payload.clamp(BEAT, MAX_PAYLOAD);
    let one_frame = bytes <= MAX_PAYLOAD && hops * bytes.saturating_sub(payload) < CALL_COST;
    if one_frame { MAX_PAYLOAD } else { payload }
}

impl<'a> Frame<'a> {
    /// Reads an Ethernet frame. The CRC is checked before any field of netfold's header is used.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, FrameError> {
        Self::parse_datagram(datagram(bytes).ok_or(FrameError::Foreign)?)
    }

    /// Reads what a UDP socket received.
    // Returning a frame through memory would stall the driver until its last copy had drained.
    #[inline(always)]
    pub fn parse_datagram(bytes: &'a [u8]) -> Result<Self, FrameError> {
        use FrameError::Malformed;
        if bytes.len() < HEADER_LEN + TRAILER_LEN {
            return Err(Malformed("shorter than a header"));
        }
        let (covered, trailer) = bytes.split_at(bytes.len() - TRAILER_LEN);
        if crc32c(covered).to_le_bytes() != trailer[..CRC_LEN] {
            return Err(FrameError::Crc);
        }
        let get = |at: Range<usize>| {
            let mut value = [0; 8];
            value[..at.len()].copy_from_slice(&covered[at]);
            u64::from_le_bytes(value)
        };
        let length = get(field::LENGTH) as usize;
        if get(field::VERSION) != VERSION.into() {
            return Err(Malformed("unknown version"));
        }
        if length > MAX_PAYLOAD || HEADER_AT + bytes.len() != frame_len(length) {
            return Err(Malformed("wrong length"));
        }
        if get(field::SENDER) >> Label::FIELD_BITS != 0 {
            return Err(Malformed("a label of more than 24 bits"));
        }
        let header = Header {
            group: get(field::GROUP),
            sender: Label(get(field::SENDER) as u32),
            round: get(field::ROUND) as u32,
            op: *(Op::ALL.get(get(field::OP) as usize)).ok_or(Malformed("unknown op"))?,
            element: *(Element::ALL.get(get(field::ELEMENT) as usize))
                .ok_or(Malformed("unknown element type"))?,
            marked: get(field::FLAGS) >> field::MARKED_BIT & 1 == 1,
            mismatch: get(field::FLAGS) >> field::MISMATCH_BIT & 1 == 1,
        };
        let payload = &covered[HEADER_LEN..][..length];
        Ok(Self { header, payload })
    }

    /// Replaces `out` with the Ethernet frame, as a card would send it.
    pub fn emit(&self, source: Station, out: &mut Vec<u8>) {
        out.resize(frame_len(self.payload.len()), 0);
        self.emit_ethernet(source, out);
    }

    /// Writes the Ethernet frame into `out`, which has [`frame_len`] bytes.
    pub fn emit_ethernet(&self, source: Station, out: &mut [u8]) {
        out[..HEADER_AT].fill(0);
        self.emit_datagram(&mut out[HEADER_AT..]);
        emit_outer_headers(source, self.header.sender, out);
    }

    /// Writes the frame from [`HEADER_AT`] on, for a UDP socket to send. The balance is zero, as the
    /// socket computes a checksum of its own.
    #[inline]
    pub fn emit_datagram(&self, out: &mut [u8]) {
        assert!(self.payload.len() <= MAX_PAYLOAD, "payload past one frame");
        assert_eq!(HEADER_AT + out.len(), frame_len(self.payload.len()));
        let header = &self.header;
        let (covered, trailer) = out.split_at_mut(out.len() - TRAILER_LEN);
        let flags = u64::from(header.marked) << field::MARKED_BIT
            | u64::from(header.mismatch) << field::MISMATCH_BIT;
        for (at, value) in [
            (field::VERSION, VERSION.into()),
            (field::FLAGS, flags),
            (field::OP, header.op as u64),
            (field::ELEMENT, header.element as u64),
            (field::LENGTH, self.payload.len() as u64),
            (field::GROUP, header.group),
            (field::ROUND, header.round.into()),
            (field::SENDER, header.sender.0.into()),
        ] {
            covered[at.clone()].copy_from_slice(&value.to_le_bytes()[..at.len()]);
        }
        let (payload, padding) = covered[HEADER_LEN..].split_at_mut(self.payload.len());
        payload.copy_from_slice(self.payload);
        padding.fill(0);
        trailer.copy_from_slice(&u64::from(crc32c(covered)).to_le_bytes()[..TRAILER_LEN]);
    }

    pub fn to_vec(&self, source: Station) -> Vec<u8> {
        let mut out = Vec::new();
        self.emit(source, &mut out);
        out
    }
}

/// What follows the UDP header, if the Ethernet frame is to netfold's port.
pub fn datagram(bytes: &[u8]) -> Option<&[u8]> {
    let ethernet = EthernetFrame::new_checked(bytes).ok()?;
    let ip = Ipv4Packet::new_checked(ethernet.payload()).ok()?;
    let udp = UdpPacket::new_checked(ip.payload()).ok()?;
    let ours = ethernet.ethertype() == EthernetProtocol::Ipv4
        && ip.next_header() == IpProtocol::Udp
        && udp.dst_port() == UDP_PORT;
    ours.then(|| udp.payload())
}

fn emit_outer_headers(source: Station, sender: Label, out: &mut [u8]) {
    let mut ethernet = EthernetFrame::new_unchecked(&mut *out);
    EthernetRepr {
        src_addr: EthernetAddress(source.mac),
        dst_addr: EthernetAddress(sender.mac()),
        ethertype: EthernetProtocol::Ipv4,
    }
    .emit(&mut ethernet);
    let udp_len = ethernet.payload_mut().len() - smoltcp::wire::IPV4_HEADER_LEN;
    let mut ip = Ipv4Packet::new_unchecked(ethernet.payload_mut());
    Ipv4Repr {
        src_addr: source.ip,
        dst_addr: sender.ip(),
        next_header: IpProtocol::Udp,
        payload_len: udp_len,
        hop_limit: TTL,
    }
    .emit(&mut ip, &ChecksumCapabilities::default());
    let mut udp = UdpPacket::new_unchecked(ip.payload_mut());
    udp.set_src_port(UDP_PORT);
    udp.set_dst_port(UDP_PORT);
    udp.set_len(udp_len as u16);
    // With a balance of zero, the true checksum is the balance that makes the constant one right.
    udp.fill_checksum(&source.ip.into(), &sender.ip().into());
    // UDP writes a checksum of 0 as 0xffff.
    let balance = udp.checksum() % 0xffff;
    udp.set_checksum(UDP_CHECKSUM);
    let end = out.len() - BALANCE_LEN;
    out[end..].copy_from_slice(&balance.to_be_bytes());
}
