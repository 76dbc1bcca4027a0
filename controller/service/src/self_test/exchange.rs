//! Sends frames to the card, and compares what comes back.

use std::time::Duration;
use std::{fmt, io};

use netfold_wire::codec::{Element, Frame, Header};
use netfold_wire::frame::HEADER_AT;
use netfold_wire::registers::{self as reg, DMA_PORT};
use netfold_wire::tables::{Cell, InputRole, Rule, Store};
use netfold_wire::{Label, Op, Station};
use rand::Rng;

use super::{ANSWER, LocalCard, SelfTest};
use crate::card;
use crate::doctor::Finding;

const HOST: Station = Station {
    mac: [0x02, 0x4e, 0x46, 0xff, 0xff, 0xff],
    ip: std::net::Ipv4Addr::UNSPECIFIED,
};
pub(super) const ANSWER_TIME: Duration = Duration::from_millis(500);
/// A board's driver may lose a frame, so a missing answer is asked for again. A wrong one never is.
const ATTEMPTS: usize = 3;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Failure {
    Missing,
    /// The frame was damaged after its CRC was made.
    Damaged,
    WrongHeader,
    /// With the offset of the payload's first wrong byte, and the payload.
    WrongPayload(usize, Vec<u8>),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Missing => write!(f, "no frame came back"),
            Self::Damaged => write!(f, "a frame came back with a bad CRC"),
            Self::WrongHeader => write!(f, "a frame came back with a wrong header"),
            Self::WrongPayload(at, _) => write!(f, "byte {at} of a payload came back wrong"),
        }
    }
}

pub(super) fn header(group: u64, sender: Label, round: u32) -> Header {
    Header {
        group,
        sender,
        round,
        op: Op::Bxor,
        element: Element::U8,
        // So that a slot emits again when its frames are sent again.
        marked: true,
        mismatch: false,
    }
}

pub(super) fn encode(header: Header, payload: &[u8]) -> Vec<u8> {
    Frame { header, payload }.to_vec(HOST)
}

/// The rule by which answers go to the host, and to `ports`.
pub(super) fn answer_rule(group: u64, ports: u8) -> Rule {
    Rule {
        group,
        sender: ANSWER,
        ports: ports | 1 << DMA_PORT,
        ..Rule::default()
    }
}

pub(super) fn cell(base: u16, slots: u16, inputs: u8) -> Cell {
    Cell {
        base,
        slots,
        inputs,
        emits: ANSWER,
    }
}

/// Rules that store one sender's frames in each of these cells, at its position. The later rules follow the first in the table.
pub(super) fn store_rules(group: u64, sender: Label, inputs: &[(Cell, u8)]) -> Vec<Rule> {
    let rule = |(&(cell, position), index): (&(Cell, u8), u16)| Rule {
        group,
        sender,
        store: Some(Store {
            cell,
            position,
            role: InputRole::Fold,
        }),
        place: Some(sender.0 as u16 + index),
        next: (usize::from(index) + 1 < inputs.len()).then_some(sender.0 as u16 + index + 1),
        ..Rule::default()
    };
    inputs.iter().zip(0..).map(rule).collect()
}

impl<C: LocalCard> SelfTest<'_, C> {
    pub(super) fn random_bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.rng.fill(&mut bytes[..]);
        bytes
    }

    /// Discards the frames that come in this time, and returns how many there were.
    pub(super) fn discard_frames(&mut self, time: Duration) -> io::Result<usize> {
        let (end, mut count) = (self.card.now() + time, 0);
        while let Some(left) = end
            .checked_sub(self.card.now())
            .filter(|left| !left.is_zero())
        {
            count += usize::from(self.card.receive(left)?.is_some());
        }
        Ok(count)
    }

    /// Sends `frames`, whose answer must have `expected` for its header and `payload`.
    pub(super) fn exchange(
        &mut self,
        frames: &[Vec<u8>],
        expected: Header,
        payload: &[u8],
    ) -> io::Result<Result<(), Failure>> {
        let mut failure = Failure::Missing;
        for _ in 0..ATTEMPTS {
            frames.iter().try_for_each(|frame| self.card.send(frame))?;
            let end = self.card.now() + ANSWER_TIME;
            while let Some(bytes) = self.card.receive(end.saturating_sub(self.card.now()))? {
                let Some(Ok(answer)) = bytes.get(HEADER_AT..).map(Frame::parse_datagram) else {
                    return Ok(Err(Failure::Damaged));
                };
                if (answer.header.group, answer.header.round) != (expected.group, expected.round) {
                    // It may be a second answer to an earlier request.
                    failure = Failure::WrongHeader;
                } else if answer.header != expected || answer.payload.len() != payload.len() {
                    return Ok(Err(Failure::WrongHeader));
                } else {
                    let wrong = std::iter::zip(answer.payload, payload).position(|(a, b)| a != b);
                    return Ok(wrong.map_or(Ok(()), |at| {
                        Err(Failure::WrongPayload(at, answer.payload.into()))
                    }));
                }
            }
        }
        Ok(Err(failure))
    }

    /// Returns whether frames pass both ways by the DMA port, as the other tests need.
    pub(super) fn test_dma(&mut self) -> io::Result<bool> {
        let (group, sender) = (self.rng.random(), Label(0));
        let mut rules = store_rules(group, sender, &[(cell(0, 1, 1), 0)]);
        rules.push(answer_rule(group, 0));
        card::install(self.card, &rules)?;
        let stored = self.card.read(reg::Counter::Stored.address())?;
        let expected = Header {
            op: Op::ALL[0],
            element: Element::ALL[0],
            ..header(group, ANSWER, 0)
        };
        let Err(failure) =
            self.exchange(&[encode(header(group, sender, 0), &[])], expected, &[])?
        else {
            return Ok(true);
        };
        let cause = match self.card.read(reg::Counter::Stored.address())? == stored {
            true => {
                "the card got no sound frame from this machine: is --interface the card's, and up?"
                    .into()
            }
            false => format!(
                "the card got this machine's frame, but {failure}: is --interface that of the card's DMA port?"
            ),
        };
        (self.report)(Finding::Fault(format!("DMA port: {cause}")));
        let skipped = "banks, ALUs and ports: their tests need the DMA port";
        (self.report)(Finding::Unknown(skipped.into()));
        Ok(false)
    }
}
