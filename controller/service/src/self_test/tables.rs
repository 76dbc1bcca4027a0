//! The rule table and the slot table, which the registers reach.

use std::io;

use netfold_wire::registers::{self as reg, Command};
use netfold_wire::tables::{RULE_BITS, RULES, SLOT_BITS, SLOTS, Words};
use rand::Rng;

use super::{LocalCard, SelfTest};
use crate::card;
use crate::doctor::Finding;

impl<C: LocalCard> SelfTest<'_, C> {
    /// Returns whether both tables work, as the other tests need.
    pub(super) fn test_tables(&mut self) -> io::Result<bool> {
        let write_rule = |index| Command::WriteRule.word(index);
        let rules = self.test_table(
            "rule table",
            2 * RULES,
            RULE_BITS,
            write_rule,
            Command::ReadRule,
        )?;
        let slots = self.test_table(
            "slot table",
            SLOTS,
            SLOT_BITS,
            reg::write_slot,
            Command::ReadSlot,
        )?;
        if !(rules && slots) {
            let skipped = "banks, ALUs and ports: their tests need both tables";
            (self.report)(Finding::Unknown(skipped.into()));
        }
        self.reset().map(|()| rules && slots)
    }

    /// Fills the table and reads it back, and then does so with every bit inverted.
    fn test_table(
        &mut self,
        name: &str,
        entries: usize,
        bits: usize,
        write: fn(usize) -> u32,
        read: Command,
    ) -> io::Result<bool> {
        let mask: Words = std::array::from_fn(|word| {
            !u32::MAX.unbounded_shl(bits.saturating_sub(32 * word) as u32)
        });
        let pattern: Vec<Words> = Vec::from_iter((0..entries).map(|_| self.rng.random()));
        let mut wrong = Vec::new();
        for inversion in [0, !0] {
            let entry = |index: usize| -> Words {
                std::array::from_fn(|word| (pattern[index][word] ^ inversion) & mask[word])
            };
            for index in 0..entries {
                card::write_data(self.card, entry(index))?;
                self.card.write(reg::COMMAND, write(index))?;
            }
            for index in 0..entries {
                let (found, expected) = (card::read_entry(self.card, read, index)?, entry(index));
                let differs =
                    |bit: &usize| (found[bit / 32] ^ expected[bit / 32]) >> (bit % 32) & 1 == 1;
                wrong.extend((0..bits).find(differs).map(|bit| (index, bit)));
            }
        }
        wrong.sort();
        wrong.dedup_by_key(|&mut (index, _)| index);
        (self.report)(match wrong.first() {
            None => Finding::Good(format!("{name}: {entries} entries of {bits} bits")),
            Some((index, bit)) => Finding::Fault(format!(
                "{name}: bit {bit} of entry {index} reads back wrong; entries that fail: {}",
                wrong.len()
            )),
        });
        Ok(wrong.is_empty())
    }
}
