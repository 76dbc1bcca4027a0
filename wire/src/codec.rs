//! Reads and writes frames, which [`frame`](crate::frame) lays out.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{
    EthernetAddress, EthernetFrame, EthernetProtocol, EthernetRepr, IpProtocol, Ipv4Packet,
    Ipv4Repr, UdpPacket,
};

use crate::crc::crc32c;
use crate::frame::{
    BALANCE_LEN, CRC_LEN, FrameError, HEADER_AT, HEADER_LEN, Label, MAX_PAYLOAD, Op, Station,
    TRAILER_LEN, TTL, UDP_PORT, VERSION, datagram, field, frame_len,
};

const UDP_CHECKSUM: u16 = 0xffff;

named_enum! {
    /// What a payload is an array of, little-endian.
    #[derive(Serialize, Deserialize)]
    #[non_exhaustive]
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
        /// IEEE 754's binary16.
        F16 = "f16",
        /// bfloat16: the upper half of an `f32`.
        Bf16 = "bf16",
    }
}

impl Element {
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// Whether a card takes a frame with this element and `op`. Floats of 16 bits have no product.
    #[inline]
    pub const fn allows(self, op: Op) -> bool {
        !matches!((self, op), (Self::F16 | Self::Bf16, Op::Prod))
    }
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
        if !header.element.allows(header.op) {
            return Err(Malformed("an op that the element type lacks"));
        }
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
