//! The cards' registers, and the rules that could not be written yet.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use netfold_planning::Topology;
use netfold_wire::registers::Registers;
use netfold_wire::tables::{Rule, Words};

use crate::card;

pub struct Cards<R> {
    registers: Vec<(String, R)>,
    /// The writes that have not succeeded yet, by card and index in the rule table.
    pending: BTreeMap<usize, BTreeMap<usize, Words>>,
    /// The cards that this controller has yet to reach. What they hold is unknown, so nothing may be written to them.
    pub missing: BTreeSet<usize>,
}

impl<R: Registers> Cards<R> {
    pub fn new(topology: &Topology, registers: Vec<R>) -> Self {
        assert_eq!(registers.len(), topology.cards().len());
        let names = topology.cards().iter().map(|card| card.name.clone());
        Self {
            registers: names.zip(registers).collect(),
            pending: BTreeMap::new(),
            missing: BTreeSet::new(),
        }
    }

    /// Runs `access` on a card's registers, and adds the card's name to any error.
    pub fn with<T>(
        &mut self,
        card: usize,
        access: impl FnOnce(&mut R) -> io::Result<T>,
    ) -> io::Result<T> {
        let (name, registers) = &mut self.registers[card];
        let outcome = match self.missing.contains(&card) {
            true => Err(io::Error::other("its agent has not been reached yet")),
            false => access(registers),
        };
        outcome.map_err(|e| io::Error::new(e.kind(), format!("card {name}: {e}")))
    }

    /// A card's name and registers, even if it is missing.
    pub fn unchecked(&mut self, card: usize) -> &mut (String, R) {
        &mut self.registers[card]
    }

    /// Replaces the `old` rules by the `new`, both given by card. Writes that a card does not take now stay pending.
    pub fn replace(
        &mut self,
        old: &BTreeMap<usize, Vec<Rule>>,
        new: &BTreeMap<usize, Vec<Rule>>,
    ) -> io::Result<()> {
        let cards = BTreeSet::from_iter(old.keys().chain(new.keys()).copied());
        for &card in &cards {
            let [old, new] =
                [old, new].map(|rules| rules.get(&card).map_or(&[][..], Vec::as_slice));
            let pending = self.pending.entry(card).or_default();
            let removed = old.iter().filter(|rule| !new.contains(rule));
            pending.extend(removed.map(|rule| (rule.index(), Words::default())));
            let added = new.iter().filter(|rule| !old.contains(rule));
            pending.extend(added.map(|rule| (rule.index(), rule.words())));
        }
        let outcomes = Vec::from_iter(cards.into_iter().map(|card| self.flush(card)));
        outcomes.into_iter().collect()
    }

    /// Makes a card's pending writes. Until they succeed, an old rule may still fill slots that have been released.
    pub fn flush(&mut self, card: usize) -> io::Result<()> {
        let Some(pending) = self
            .pending
            .remove(&card)
            .filter(|pending| !pending.is_empty())
        else {
            return Ok(());
        };
        let write = |registers: &mut R| {
            card::check(registers)?;
            (pending.iter())
                .try_for_each(|(&index, &words)| card::write_entry(registers, index, words))
        };
        let outcome = self.with(card, write);
        outcome.inspect_err(|_| drop(self.pending.insert(card, pending)))
    }

    /// Ignores errors: each was reported when the write first failed.
    pub fn flush_all(&mut self) {
        for card in Vec::from_iter(self.pending.keys().copied()) {
            self.flush(card).ok();
        }
    }
}
