//! Every op on every element in each ALU, against the CPU.

use std::io;

use netfold_wire::codec::{Element, Header};
use netfold_wire::frame::MAX_PAYLOAD;
use netfold_wire::tables::INPUTS;
use netfold_wire::{Label, Op};
use rand::Rng;

use super::exchange::{Failure, answer_rule, cell, encode, header, store_rules};
use super::{ANSWER, Fold, LocalCard, SelfTest};
use crate::card;
use crate::doctor::Finding;

/// For each op and element.
const FRAMES: usize = 3;
/// The failing pairs of op and element that a finding names.
const MAX_NAMED: usize = 4;

impl<C: LocalCard> SelfTest<'_, C> {
    pub(super) fn test_arithmetic(&mut self, slot: u16, fold: Fold) -> io::Result<()> {
        let (group, cell) = (self.rng.random(), cell(slot, 1, INPUTS as u8));
        let input = |position: u8| store_rules(group, Label(position.into()), &[(cell, position)]);
        let rules = (0..INPUTS as u8)
            .flat_map(input)
            .chain([answer_rule(group, 0)]);
        card::install(self.card, &Vec::from_iter(rules))?;
        let kinds = Element::ALL
            .iter()
            .flat_map(|&element| Op::ALL[1..].iter().map(move |&op| (op, element)));
        let (kinds, mut round) = (
            Vec::from_iter(kinds.filter(|&(op, element)| element.allows(op))),
            0,
        );
        for alu in 1..INPUTS {
            let mut failures = Vec::new();
            'kinds: for &(op, element) in &kinds {
                for _ in 0..FRAMES {
                    round += 1;
                    let expected = Header {
                        op,
                        element,
                        ..header(group, ANSWER, round)
                    };
                    if let Some((failure, is_fatal)) = self.try_fold(alu, expected, fold)? {
                        failures.push(format!("{} of {}: {failure}", op.name(), element.name()));
                        if is_fatal {
                            break 'kinds;
                        }
                        break;
                    }
                }
            }
            let count = failures.len();
            failures.truncate(MAX_NAMED);
            failures.extend((count > MAX_NAMED).then(|| format!("and {} more", count - MAX_NAMED)));
            (self.report)(match count {
                0 => Finding::Good(format!(
                    "ALU {alu}: {} pairs of op and element give the CPU's bits",
                    kinds.len()
                )),
                _ => Finding::Fault(format!("ALU {alu}: {}", failures.join("; "))),
            });
        }
        Ok(())
    }

    /// Has ALU `alu` fold the inputs `alu - 1` and `alu`. Returns what went wrong, and whether the next would fail alike.
    fn try_fold(
        &mut self,
        alu: usize,
        expected: Header,
        fold: Fold,
    ) -> io::Result<Option<(String, bool)>> {
        let size = expected.element.size();
        let operands = self.operands(size);
        let mut result = operands[0].clone();
        fold(expected.op, expected.element, &mut result, &operands[1]);
        let frames = Vec::from_iter((0..INPUTS).map(|position| {
            let payload = operands.get((position + 1).wrapping_sub(alu));
            let sender = Label(position as u32);
            encode(
                Header { sender, ..expected },
                payload.map_or(&[], Vec::as_slice),
            )
        }));
        Ok(self
            .exchange(&frames, expected, &result)?
            .err()
            .map(|failure| {
                let Failure::WrongPayload(at, found) = &failure else {
                    return (failure.to_string(), true);
                };
                let [a, b, found, result] =
                    [&operands[0], &operands[1], found, &result].map(|payload| {
                        let element = payload[at / size * size..][..size].iter().rev();
                        element.fold(0, |number, &byte| number << 8 | u64::from(byte))
                    });
                (
                    format!("{a:#x} and {b:#x} gave {found:#x}, not {result:#x}"),
                    false,
                )
            }))
    }

    /// Two payloads. Besides random bits they have zeros, ties, long carries, and floats that are near each other.
    fn operands(&mut self, size: usize) -> [Vec<u8>; 2] {
        let [mut a, mut b] = [(); 2].map(|()| self.random_bytes(MAX_PAYLOAD));
        for (a, b) in std::iter::zip(a.chunks_mut(size), b.chunks_mut(size)) {
            let low = self.rng.random_range(0..size);
            match self.rng.random_range(0..8) {
                0 => a.fill(0),
                1 => b.fill(0),
                2 => a[..low].fill(0xff),
                3..6 => {
                    b[low..].copy_from_slice(&a[low..]);
                    b[size - 1] ^= self.rng.random::<u8>() & 0x80;
                }
                _ => {}
            }
        }
        [a, b]
    }
}
