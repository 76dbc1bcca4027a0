//! Takes over the groups that an earlier controller has left on the cards.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use netfold_planning::schedule::{Forward, Sender};
use netfold_planning::{Placement, Schedule};
use netfold_wire::registers::Registers;
use netfold_wire::tables::{InputRole, Rule};

use super::{Fabric, InstalledGroup};
use crate::{adoption, card, openflow};

/// The room that the rules of a part of a group take.
fn fragment(rules: BTreeMap<usize, Vec<Rule>>) -> Placement {
    let all = || {
        rules
            .iter()
            .flat_map(|(&card, rules)| rules.iter().map(move |rule| (card, rule)))
    };
    let stores = all().filter_map(|(card, rule)| Some((card, rule.store?)));
    let cells = Vec::from_iter(
        stores.filter(|(_, store)| store.role != InputRole::Ask && store.cell.inputs > 0),
    );
    let slots = cells
        .iter()
        .map(|(_, store)| store.cell.slots)
        .max()
        .unwrap_or(0);
    let bases = cells
        .iter()
        .map(|(card, store)| (*card, store.cell.base / slots * slots));
    let labels = BTreeSet::from_iter(all().map(|(_, rule)| rule.sender));
    Placement {
        window: slots / 2,
        labels: (0..).map(Sender::Member).zip(labels).collect(),
        bases: BTreeSet::from_iter(bases).into_iter().collect(),
        ports: Vec::new(),
        rules,
    }
}

impl<R: Registers> Fabric<R> {
    /// Takes in a card that was missing, and returns the groups that it completes.
    pub fn admit(&mut self, index: usize) -> io::Result<BTreeMap<u64, InstalledGroup>> {
        self.cards.missing.remove(&index);
        self.read_rules(index)
            .inspect_err(|_| _ = self.cards.missing.insert(index))?;
        self.emptied.retain(|&card| card != index);
        let groups = self.adopt_complete_groups()?;
        for (&switch, flows) in groups.values().flat_map(|group| &group.flows) {
            self.switches[switch].replace(&[], flows).ok();
        }
        Ok(groups)
    }

    /// Adds a card's rules to the fragments.
    pub(super) fn read_rules(&mut self, index: usize) -> io::Result<()> {
        if self.prepare(index)? {
            return Ok(());
        }
        let mut groups = BTreeMap::<u64, Vec<Rule>>::new();
        for rule in self.cards.with(index, card::rules)? {
            groups.entry(rule.group).or_default().push(rule);
        }
        for (key, found) in groups {
            let known = self.fragments.remove(&key).unwrap_or_default();
            self.allocator.release(&known);
            let mut rules = known.rules;
            rules.insert(index, found);
            self.reserve(key, rules);
        }
        Ok(())
    }

    /// Rules that contradict each other, or another group's, are removed.
    fn reserve(&mut self, key: u64, rules: BTreeMap<usize, Vec<Rule>>) {
        let placement = fragment(rules);
        match self.allocator.occupy_with_any_labels(&placement) {
            Ok(()) => drop(self.fragments.insert(key, placement)),
            Err(_) => drop(self.cards.replace(&placement.rules, &BTreeMap::new())),
        }
    }

    /// Removes the other fragments, unless a card is missing.
    pub(super) fn adopt_complete_groups(&mut self) -> io::Result<BTreeMap<u64, InstalledGroup>> {
        let mut groups = BTreeMap::new();
        for key in Vec::from_iter(self.fragments.keys().copied()) {
            let Some(rebuilt) = adoption::rebuild(&self.topology, &self.fragments[&key]) else {
                continue;
            };
            // The rules that only forward may be on a missing card, and then so may a member's.
            if !self.cards.missing.is_empty()
                && self.topology.switches().is_empty()
                && rebuilt.0.route_trees(&self.topology).is_err()
            {
                continue;
            }
            let fragment = self.fragments.remove(&key).unwrap_or_default();
            self.allocator.release(&fragment);
            match self.adopt(key, rebuilt) {
                Some(installed) => drop(groups.insert(key, installed)),
                None => self.reserve(key, fragment.rules),
            }
        }
        if self.cards.missing.is_empty() {
            self.remove_fragments(|_| true)?;
        }
        Ok(groups)
    }

    pub fn remove_fragments(&mut self, is_unwanted: impl Fn(u64) -> bool) -> io::Result<()> {
        let mut outcome = Ok(());
        for key in Vec::from_iter(
            self.fragments
                .keys()
                .copied()
                .filter(|&key| is_unwanted(key)),
        ) {
            let fragment = self.fragments.remove(&key).unwrap_or_default();
            outcome = outcome.and(self.remove(&fragment, &fragment.rules, &BTreeMap::new()));
        }
        outcome
    }

    /// The cards' rules do not show the routes through switches, so a group that crosses a switch is routed again.
    fn adopt(&mut self, key: u64, rebuilt: (Schedule, Placement)) -> Option<InstalledGroup> {
        let (mut schedule, mut placement) = rebuilt;
        self.allocator.occupy_with_any_labels(&placement).ok()?;
        if schedule.route_trees(&self.topology).is_err() {
            // The links of a card that has just come still count as down.
            let down = std::mem::take(&mut self.allocator.down);
            let routed = schedule.route(&self.topology, &self.allocator).ok();
            self.allocator.down = down;
            // A missing card's rules are read when it comes, and would then be taken for those of no group.
            let is_missing = |forward: &Forward| self.cards.missing.contains(&forward.node);
            let moved = routed
                .filter(|()| !schedule.forwards.iter().any(is_missing))
                .and_then(|()| self.allocator.reroute(&schedule, key, &placement).ok());
            let Some(moved) = moved else {
                self.allocator.release(&placement);
                return None;
            };
            self.change_rules(&placement, &moved).ok();
            placement = moved;
        }
        Some(InstalledGroup {
            flows: openflow::flows(&self.topology, &schedule, &placement),
            schedule,
            placement,
        })
    }
}
