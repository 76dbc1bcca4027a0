//! The cards' registers, and the rules that could not be written yet.

use std::collections::BTreeMap;
use std::io;

use netfold_planning::Topology;
use netfold_wire::registers::Registers;
use netfold_wire::tables::{Rule, Words};

use crate::card;

pub struct Cards<R> {
    registers: Vec<(String, R)>,
    /// By card and place in the table.
    owed: BTreeMap<usize, BTreeMap<usize, Words>>,
}

impl<R: Registers> Cards<R> {
    pub fn new(topology: &Topology, registers: Vec<R>) -> Self {
        assert_eq!(registers.len(), topology.cards().len());
        let names = topology.cards().iter().map(|card| card.name.clone());
        Self {
            registers: names.zip(registers).collect(),
            owed: BTreeMap::new(),
        }
    }

    /// An error names the card.
    pub fn with<T>(
        &mut self,
        card: usize,
        job: impl FnOnce(&mut R) -> io::Result<T>,
    ) -> io::Result<T> {
        let (name, registers) = &mut self.registers[card];
        job(registers).map_err(|e| io::Error::new(e.kind(), format!("card {name}: {e}")))
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut (String, R)> {
        self.registers.iter_mut()
    }

    /// Turns one set of rules, by card, into another. What a card does not take now stays owed.
    pub fn replace(
        &mut self,
        old: &BTreeMap<usize, Vec<Rule>>,
        new: &BTreeMap<usize, Vec<Rule>>,
    ) -> io::Result<()> {
        let mut cards = Vec::from_iter(old.keys().chain(new.keys()).copied());
        cards.sort_unstable();
        cards.dedup();
        for &card in &cards {
            let [old, new] =
                [old, new].map(|rules| rules.get(&card).map_or(&[][..], Vec::as_slice));
            let owed = self.owed.entry(card).or_default();
            let gone = old.iter().filter(|rule| !new.contains(rule));
            owed.extend(gone.map(|rule| (rule.index(), Words::default())));
            let fresh = new.iter().filter(|rule| !old.contains(rule));
            owed.extend(fresh.map(|rule| (rule.index(), rule.words())));
        }
        let outcomes = Vec::from_iter(cards.into_iter().map(|card| self.settle(card)));
        outcomes.into_iter().collect()
    }

    /// Writes what a card is owed. Until then an old rule may still fill slots that were given back.
    pub fn settle(&mut self, card: usize) -> io::Result<()> {
        let Some(owed) = self.owed.remove(&card).filter(|owed| !owed.is_empty()) else {
            return Ok(());
        };
        let write = |registers: &mut R| {
            card::check(registers)?;
            (owed.iter())
                .try_for_each(|(&place, &words)| card::write_entry(registers, place, words))
        };
        let outcome = self.with(card, write);
        outcome.inspect_err(|_| drop(self.owed.insert(card, owed)))
    }

    /// Each failure was reported when the debt arose.
    pub fn settle_all(&mut self) {
        for card in Vec::from_iter(self.owed.keys().copied()) {
            self.settle(card).ok();
        }
    }
}
