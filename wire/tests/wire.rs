//! The frame format, and the RTL's copy of its numbers.

use netfold_wire::codec::{Element, Frame, Header};
use netfold_wire::frame::{HEADER_AT, MAX_FRAME, MAX_PAYLOAD};
use netfold_wire::{FrameError, Label, Op, Station};

const STATION: Station = Station {
    mac: [2, 0, 0, 0, 0, 1],
    ip: std::net::Ipv4Addr::new(10, 0, 0, 1),
};
const HEADER: Header = Header {
    group: 0x0807_0605_0403_0201,
    sender: Label(0x12_3456),
    round: 0x0d0c_0b0a,
    op: Op::Max,
    element: Element::F64,
    marked: true,
    mismatch: false,
};

fn frame(payload: &[u8]) -> Frame<'_> {
    Frame {
        header: HEADER,
        payload,
    }
}

#[test]
fn the_rtl_has_the_same_numbers() {
    expect_test::expect_file!["../../hw/rtl/netfold_map_pkg.sv"]
        .assert_eq(&netfold_wire::verilog::package());
}

#[test]
fn the_layout_is_the_documented_one() {
    let bytes = frame(&[0xaa]).to_vec(STATION);
    assert_eq!(bytes[..6], [1, 0, 0x5e, 0x12, 0x34, 0x56]);
    assert_eq!(bytes[30..34], [239, 0x12, 0x34, 0x56]);
    let header = [2, 1, 3, 5, 1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 12, 13];
    assert_eq!(bytes[42..60], header);
    assert_eq!(bytes[60..66], [0x56, 0x34, 0x12, 0, 0xaa, 0]);
    assert_eq!(bytes.len(), 102);
}

#[test]
fn every_payload_length_comes_back() {
    let payload: Vec<u8> = (0..MAX_PAYLOAD).map(|i| i as u8).collect();
    for length in 0..=MAX_PAYLOAD {
        let sent = frame(&payload[..length]);
        let bytes = sent.to_vec(STATION);
        assert!(bytes.len() <= MAX_FRAME);
        assert_eq!(Frame::parse(&bytes), Ok(sent));
    }
}

#[test]
fn damage_is_refused_or_harmless() {
    let sent = frame(&[7; 40]);
    let bytes = sent.to_vec(STATION);
    for length in 0..bytes.len() {
        assert!(Frame::parse(&bytes[..length]).is_err());
    }
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        if let Ok(read) = Frame::parse(&damaged) {
            let covered = HEADER_AT..bytes.len() - 2;
            assert!(!covered.contains(&(bit / 8)) && read == sent, "bit {bit}");
        }
    }
}

#[test]
fn a_label_that_a_card_would_refuse_is_malformed() {
    for bit in 0..32 {
        let mut sent = frame(&[]);
        sent.header.sender = Label(1 << bit);
        let bytes = sent.to_vec(STATION);
        let refused = matches!(Frame::parse(&bytes), Err(FrameError::Malformed(_)));
        assert_eq!(refused, bit > Label::BITS, "bit {bit}");
    }
}
