//! Fuzzes the RTL. The input is frames, which are fed back to back. Before each frame come a byte that gives its port
//! and which fields to fix up, and two bytes that give its length less one.
//!
//! The card must classify each frame as the parser does, send nothing damaged, become idle, and then still
//! sum a round of another group. Only Rust code gives coverage, so the parser steers the search.

use netfold_bridge::Card;
use netfold_controller::card;
use netfold_wire::codec::{Frame, Header};
use netfold_wire::frame::{HEADER_AT, MAX_FRAME, MIN_FRAME, UDP_PORT};
use netfold_wire::registers::{self as reg, Counter, PORTS, Registers};
use netfold_wire::tables::{Cell, InputRole, Rule, Store};
use netfold_wire::{Label, Op};

use crate::frame::{FIX_CRC, FIX_LENGTH, HEADER, IP_LENGTH_AT, STATION, UDP_LENGTH_AT, fix_up};

/// Enough cycles for all the frames of an input to leave the card, even if each has the full size.
const MAX_CYCLES: usize = 200_000;

/// One cell, with members on ports 0 and 1. Their labels and then the cell's count up from `first`.
struct Group {
    key: u64,
    first: u32,
    base: u16,
}

const FUZZED: Group = Group {
    key: HEADER.group,
    first: HEADER.sender.0,
    base: 0,
};

impl Group {
    fn rules(&self) -> [Rule; 3] {
        let cell = Cell {
            base: self.base,
            slots: 8,
            inputs: 2,
            emits: Label(self.first + 2),
        };
        [0, 1, 2].map(|position| Rule {
            group: self.key,
            sender: Label(self.first + u32::from(position)),
            ports: if position == 2 { 0b11 } else { 0 },
            store: (position < 2).then_some(Store {
                cell,
                position,
                role: InputRole::Fold,
            }),
            ..Rule::default()
        })
    }

    fn header(&self, sender: u32) -> Header {
        Header {
            group: self.key,
            sender: Label(self.first + sender),
            ..HEADER
        }
    }
}

enum Verdict {
    Oversize,
    Damaged,
    Foreign,
    Accepted(Header),
}

/// A card and [`Frame::parse`] differ only in the outer headers. A card wants IPv4 without options
/// to 239.0.0.0/8, and takes the datagram to end with the frame. The parser takes any version,
/// options and address, and believes the lengths that IPv4 and UDP give.
fn verdict(frame: &[u8]) -> Verdict {
    if frame.len() > MAX_FRAME {
        return Verdict::Oversize;
    } else if frame.len() < MIN_FRAME {
        return Verdict::Damaged;
    }
    let word = |at: usize| usize::from(u16::from_be_bytes([frame[at], frame[at + 1]]));
    let envelope = (word(12), frame[14], frame[23], frame[30], word(36));
    if envelope != (0x0800, 0x45, 17, 239, UDP_PORT.into()) {
        return Verdict::Foreign;
    }
    let parsed = Frame::parse_datagram(&frame[HEADER_AT..]);
    if [word(IP_LENGTH_AT) + 14, word(UDP_LENGTH_AT) + 34] == [frame.len(); 2] {
        assert_eq!(Frame::parse(frame), parsed);
    }
    parsed.map_or(Verdict::Damaged, |frame| Verdict::Accepted(frame.header))
}

#[derive(Debug, Default, PartialEq)]
struct Counts {
    received: u32,
    heard: [u32; PORTS],
    oversize: u32,
    /// A card looks for the CRC in the last beat, so it may count a wrong length as a bad CRC or as malformed.
    damaged: u32,
    no_rule: u32,
    inputs: u32,
}

impl Counts {
    fn add(&mut self, port: u8, frame: &[u8]) {
        self.received += 1;
        match verdict(frame) {
            Verdict::Oversize => return self.oversize += 1,
            Verdict::Damaged => return self.damaged += 1,
            Verdict::Foreign => {}
            Verdict::Accepted(header) => {
                let sender = header.sender.0.wrapping_sub(FUZZED.first);
                match (header.group == FUZZED.key, sender) {
                    (true, 0 | 1) => self.inputs += 1,
                    (true, 2) => {}
                    _ => self.no_rule += 1,
                }
            }
        }
        self.heard[usize::from(port)] += 1;
    }

    fn read(card: &mut Card) -> Self {
        use Counter::*;
        let counters = card::counters(card).unwrap();
        let sum = |of: &[Counter]| of.iter().map(|&c| counters[c as usize].1).sum();
        Self {
            received: sum(&[Received]),
            heard: std::array::from_fn(|port| card.read(reg::heard(port as u8)).unwrap()),
            oversize: sum(&[Oversize]),
            damaged: sum(&[Crc, Malformed]),
            no_rule: sum(&[NoRule]),
            inputs: sum(&[Stored, Stale, Duplicate]),
        }
    }
}

pub fn run(input: &[u8]) {
    // The second group's key is a hash of the whole input, so that no frame of the input can name that group.
    let other = Group {
        key: crc32c::crc32c(input).into(),
        first: FUZZED.first + 3,
        base: 8,
    };
    let mut card = Card::default();
    card::identify(&mut card, STATION).unwrap();
    card::switch(&mut card, 0b1_0111, &[]).unwrap();
    card::install(&mut card, [FUZZED.rules(), other.rules()].as_flattened()).unwrap();

    let (mut rest, mut fed, mut counts) = (input, Vec::new(), Counts::default());
    while let &[mode, low, high, _, ..] = rest {
        let length = 1 + usize::from(u16::from_le_bytes([low, high]));
        let (bytes, after) = rest[3..].split_at(length.min(rest.len() - 3));
        let (port, frame) = ((mode & 7) % PORTS as u8, fix_up(mode, bytes));
        counts.add(port, &frame);
        card.feed(port, frame.clone());
        fed.push(frame);
        rest = after;
    }
    for frame in run_until_idle(&mut card) {
        match verdict(&frame) {
            Verdict::Accepted(header) => assert_eq!(header.sender, FUZZED.header(2).sender),
            Verdict::Foreign => assert!(fed.contains(&frame), "the card changed a frame"),
            _ => panic!("the card sent a damaged frame: {frame:?}"),
        }
    }
    assert_eq!(Counts::read(&mut card), counts);

    let frame = |sender, byte| {
        let (header, payload) = (other.header(sender), &[byte; 40]);
        Frame { header, payload }.to_vec(STATION)
    };
    card.feed(0, frame(0, 20));
    card.feed(1, frame(1, 22));
    assert_eq!(run_until_idle(&mut card), [frame(2, 42), frame(2, 42)]);
}

fn run_until_idle(card: &mut Card) -> Vec<Vec<u8>> {
    for _ in 0..MAX_CYCLES {
        if card.is_idle() {
            return std::iter::from_fn(|| Some(card.poll_sent()?.frame)).collect();
        }
        card.tick();
    }
    panic!("the card never became idle");
}

pub fn seeds() -> Vec<Vec<u8>> {
    let entry = |mode: u8, frame: &[u8]| {
        [&[mode][..], &(frame.len() as u16 - 1).to_le_bytes(), frame].concat()
    };
    let mut seeds = vec![
        [
            entry(2, &[0xff; 60]),
            entry(3, &[1; 9]),
            entry(4, &[2; 1515]),
        ]
        .concat(),
    ];
    for (mode, op, length) in [
        (0, Op::Sum, 8),
        (FIX_CRC, Op::Copy, 0),
        (FIX_CRC, Op::Minloc, 64),
        (FIX_CRC | FIX_LENGTH, Op::Prod, 1),
    ] {
        let frames = [(0, false), (1, false), (1, true), (2, false)].map(|(sender, marked)| {
            let header = Header {
                op,
                marked,
                ..FUZZED.header(sender)
            };
            let payload = &vec![3; length];
            entry(
                mode | sender as u8,
                &Frame { header, payload }.to_vec(STATION),
            )
        });
        seeds.push(frames.concat());
    }
    seeds
}
