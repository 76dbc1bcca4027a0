//! `netfold_ingress`: what kind of frame has arrived.

use netfold_wire::AttachedPort;
use netfold_wire::codec::{Frame, Header};
use netfold_wire::frame::{BEAT, FrameError, HEADER_AT, MAX_FRAME, MIN_FRAME, UDP_PORT};
use netfold_wire::registers::Counter;

#[derive(Clone, Copy)]
pub enum Kind {
    /// With the length of its payload.
    Netfold(Header, usize),
    /// Ordinary Ethernet traffic.
    Plain,
    /// With the counter of its fault.
    Damaged(Counter),
}

pub struct CheckedFrame {
    pub bytes: Vec<u8>,
    pub kind: Kind,
}

impl CheckedFrame {
    pub fn beats(&self) -> u64 {
        self.bytes.len().div_ceil(BEAT) as u64
    }
}

/// `attached` is the port's address, if the port is on a plain switch.
pub fn check(bytes: Vec<u8>, attached: Option<AttachedPort>) -> CheckedFrame {
    let kind = if bytes.len() > MAX_FRAME {
        Kind::Damaged(Counter::Oversize)
    } else if bytes.len() < MIN_FRAME {
        Kind::Damaged(Counter::Malformed)
    } else if !is_to_netfold(&bytes, attached) {
        Kind::Plain
    } else {
        match Frame::parse_datagram(&bytes[HEADER_AT..]) {
            Ok(frame) => Kind::Netfold(frame.header, frame.payload.len()),
            Err(FrameError::Crc) => Kind::Damaged(Counter::Crc),
            Err(_) => Kind::Damaged(Counter::Malformed),
        }
    };
    CheckedFrame { bytes, kind }
}

/// Whether the frame is IPv4 without options, and carries UDP to netfold's port at this address or at 239.0.0.0/8.
fn is_to_netfold(bytes: &[u8], attached: Option<AttachedPort>) -> bool {
    bytes[12..15] == [0x08, 0x00, 0x45]
        && bytes[23] == 17
        && attached.map_or(bytes[30] == 239, |port| bytes[..6] == port.mac())
        && bytes[36..38] == UDP_PORT.to_be_bytes()
}
