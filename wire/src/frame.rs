//! The layout of a frame: Ethernet, IPv4, UDP, netfold's header, a payload padded to whole beats, and a trailer.
//!
//! The trailer is a CRC-32C, and two bytes of **balance**. Linux merges received datagrams only if
//! they have a UDP checksum, and a card sends the UDP header before it has folded the payload. So the
//! checksum is a constant, and the balance makes it right.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use smoltcp::wire::{EthernetFrame, EthernetProtocol, IpProtocol, Ipv4Packet, UdpPacket};

use crate::AttachedPort;
#[allow(deprecated)]
pub use crate::deprecated::in_frame::{Element, Frame, Header};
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
pub(crate) const BALANCE_LEN: usize = 2;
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

/// The largest Bcast that has direct copies. Sending a larger one twice would cost more than waiting usually does.
pub const MAX_DIRECT_BYTES: usize = 8 << 10;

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

/// The largest payload whose frame fits an MTU, and at least one beat.
pub fn payload_within(mtu: usize) -> usize {
    const ETHERNET_HEADER: usize = 14;
    let room = (mtu + ETHERNET_HEADER).saturating_sub(frame_len(0));
    (room / BEAT * BEAT).clamp(BEAT, MAX_PAYLOAD)
}
