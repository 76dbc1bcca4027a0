//! The banks, and with them the DMA port's buffer and queue, the folder's buffer and its queue of jobs.

use std::collections::BTreeMap;
use std::io;

use netfold_wire::Label;
use netfold_wire::frame::MAX_PAYLOAD;
use netfold_wire::tables::{INPUTS, SLOTS};
use rand::Rng;

use super::exchange::{Failure, answer_rule, cell, encode, header, store_rules};
use super::{ANSWER, LocalCard, SelfTest};
use crate::card;
use crate::doctor::Finding;

/// The sender of the payloads, and that of the empty frames that fill a slot's other inputs.
const DATA: Label = Label(0);
const RELEASE: Label = Label(1);

impl<C: LocalCard> SelfTest<'_, C> {
    /// Returns a slot that works in every bank, if there is one and the banks' shared path works.
    pub(super) fn test_banks(&mut self) -> io::Result<Option<u16>> {
        let failures = (0..INPUTS as u8).map(|bank| self.test_bank(bank));
        let failures = failures.collect::<io::Result<Vec<_>>>()?;
        let firsts = Vec::from_iter(failures.iter().filter_map(BTreeMap::first_key_value));
        if firsts.len() == INPUTS {
            let path = "the path that all banks share, through the DMA port's buffer and queue and the folder";
            (self.report)(Finding::Fault(format!("{path}: {}", firsts[0].1)));
        } else {
            for (bank, failures) in failures.iter().enumerate() {
                (self.report)(match failures.first_key_value() {
                    None => {
                        Finding::Good(format!("bank {bank}: {SLOTS} slots of {MAX_PAYLOAD} bytes"))
                    }
                    Some((slot, failure)) => Finding::Fault(format!(
                        "bank {bank}: in slot {slot}, {failure}; slots that fail: {}",
                        failures.len()
                    )),
                });
            }
        }
        let works = |slot: &u16| failures.iter().all(|bank| !bank.contains_key(slot));
        let slot = (0..SLOTS as u16)
            .find(works)
            .filter(|_| firsts.len() < INPUTS);
        if slot.is_none() {
            (self.report)(Finding::Unknown(
                "ALUs and ports: their tests wait for that to be mended".into(),
            ));
        }
        Ok(slot)
    }

    /// Fills every slot before it reads any, and then does so with every bit inverted. Returns the failures by slot.
    fn test_bank(&mut self, bank: u8) -> io::Result<BTreeMap<u16, Failure>> {
        let (mut group, mut first_round): (u64, u32) = self.rng.random();
        let (mut data, mut failures) = (self.random_bytes(SLOTS * MAX_PAYLOAD), BTreeMap::new());
        let cell = cell(0, SLOTS as u16, INPUTS as u8);
        let others = Vec::from_iter(
            (0..INPUTS as u8)
                .filter(|&other| other != bank)
                .map(|other| (cell, other)),
        );
        for _ in 0..2 {
            (group, first_round) = (!group, !first_round);
            data.iter_mut().for_each(|byte| *byte = !*byte);
            let rules = [
                store_rules(group, DATA, &[(cell, bank)]),
                store_rules(group, RELEASE, &others),
                vec![answer_rule(group, 0)],
            ];
            card::install(self.card, &rules.concat())?;
            let round = |slot: u16| first_round & !(SLOTS as u32 - 1) | u32::from(slot);
            let frame = |sender, slot, payload| encode(header(group, sender, round(slot)), payload);
            for (slot, payload) in (0..).zip(data.chunks(MAX_PAYLOAD)) {
                self.card.send(&frame(DATA, slot, payload))?;
                // Reading a register keeps this loop from outrunning the card.
                card::slot(self.card, slot)?;
            }
            for (slot, payload) in (0..).zip(data.chunks(MAX_PAYLOAD)) {
                let is_lost = card::slot(self.card, slot)?.present == 0;
                let frames = [frame(DATA, slot, payload), frame(RELEASE, slot, &[])];
                let expected = header(group, ANSWER, round(slot));
                match self.exchange(&frames[usize::from(!is_lost)..], expected, payload)? {
                    Ok(()) => {}
                    // Each of these takes a time-out.
                    Err(failure @ (Failure::Missing | Failure::WrongHeader)) => {
                        failures.entry(slot).or_insert(failure);
                        return Ok(failures);
                    }
                    Err(failure) => drop(failures.entry(slot).or_insert(failure)),
                }
            }
        }
        Ok(failures)
    }
}
