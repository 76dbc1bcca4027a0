//! Fuzzes the frame parser. The input is a byte that says which fields to fix up, and an Ethernet frame.
//!
//! A frame that parses must be emitted with the same fields, to its sender's address, and parse again to the same.

use std::net::Ipv4Addr;

use netfold_wire::codec::{Element, Frame, Header};
use netfold_wire::frame::{HEADER_AT, MAX_PAYLOAD, TRAILER_LEN, field, frame_len};
use netfold_wire::{Label, Op, Station};

/// Truncates or pads the frame to the length in its header, and sets the IPv4 and UDP lengths to match.
pub(crate) const FIX_LENGTH: u8 = 0x40;
pub(crate) const FIX_CRC: u8 = 0x80;
pub(crate) const IP_LENGTH_AT: usize = 16;
pub(crate) const UDP_LENGTH_AT: usize = 38;

pub(crate) const STATION: Station = Station {
    mac: [2, 0, 0, 0, 0, 1],
    ip: Ipv4Addr::new(10, 0, 0, 1),
};
pub(crate) const HEADER: Header = Header {
    group: 0x0807_0605_0403_0201,
    sender: Label(0x400),
    round: 0,
    op: Op::Sum,
    element: Element::U8,
    marked: false,
    mismatch: false,
};

pub fn run(input: &[u8]) {
    let Some((&mode, bytes)) = input.split_first() else {
        return;
    };
    let bytes = fix_up(mode, bytes);
    let datagram = Frame::parse_datagram(bytes.get(HEADER_AT..).unwrap_or_default());
    for frame in Frame::parse(&bytes).into_iter().chain(datagram) {
        let emitted = frame.to_vec(STATION);
        assert_eq!(Frame::parse(&emitted), Ok(frame));
        let address = Ipv4Addr::new(emitted[30], emitted[31], emitted[32], emitted[33]);
        let expected = match frame.header.sender.0 {
            label if label >> Label::BITS == 0 => 239 << 24 | label,
            label => Ipv4Addr::new(169, 254, 64, 0).to_bits() | label >> 10 & 0xfff,
        };
        assert_eq!(address.to_bits(), expected);
    }
    if let Ok(frame) = datagram {
        let emitted = frame.to_vec(STATION);
        let fields = HEADER_AT + field::OP.start..frame_len(0) - TRAILER_LEN + frame.payload.len();
        assert_eq!(emitted.len(), bytes.len());
        assert_eq!(emitted[fields.clone()], bytes[fields]);
    }
}

pub(crate) fn fix_up(mode: u8, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    if mode & FIX_LENGTH != 0
        && let Some(&[low, high, ..]) = bytes.get(HEADER_AT + field::LENGTH.start..)
    {
        let length = frame_len(usize::from(u16::from_le_bytes([low, high])) % 4096);
        bytes.resize(length, 0xa5);
        for (at, before) in [(IP_LENGTH_AT, 14), (UDP_LENGTH_AT, 34)] {
            bytes[at..at + 2].copy_from_slice(&(length as u16 - before).to_be_bytes());
        }
    }
    if mode & FIX_CRC != 0
        && let Some((covered, trailer)) =
            (bytes.get_mut(HEADER_AT..)).and_then(|d| d.split_last_chunk_mut::<TRAILER_LEN>())
    {
        trailer[..4].copy_from_slice(&crc32c::crc32c(covered).to_le_bytes());
    }
    bytes
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for mode in [0, FIX_CRC, FIX_CRC | FIX_LENGTH] {
        for length in [0, 8, 33, MAX_PAYLOAD] {
            let (header, payload) = (HEADER, &vec![7; length]);
            seeds.push([vec![mode], Frame { header, payload }.to_vec(STATION)].concat());
        }
    }
    seeds
}
