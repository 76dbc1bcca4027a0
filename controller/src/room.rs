//! Gives a schedule its slots and labels, from what other groups have left.

use std::collections::{BTreeMap, HashSet};

use netfold_wire::Label;
use netfold_wire::control::{NARROW, WIDE, Width};
use netfold_wire::tables::{self, RULES, Rule, SLOTS, Store};

use crate::schedule::{Schedule, Sender};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NoRoom {
    pub card: usize,
    /// "slots" or "rules".
    pub lacking: &'static str,
}

/// A schedule as rules.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub window: u16,
    pub labels: BTreeMap<Sender, Label>,
    /// By card.
    pub rules: BTreeMap<usize, Vec<Rule>>,
    /// The card and the first slot of each cell.
    bases: Vec<(usize, u16)>,
}

impl Placement {
    /// The card and the slot that hold a round of a cell.
    pub fn slot(&self, cell: usize, round: u32) -> (usize, u16) {
        let (card, base) = self.bases[cell];
        (card, base + round as u16 % (2 * self.window))
    }
}

#[derive(Clone)]
struct Taken {
    slots: [bool; SLOTS],
    rules: [bool; RULES],
}

/// What is in use on each card.
pub struct Room {
    cards: Vec<Taken>,
    labels: HashSet<Label>,
    /// For each place in the rule tables, a number below which all of its labels are in use.
    serials: [u32; RULES],
}

impl Room {
    pub fn new(cards: usize) -> Self {
        let nothing = Taken {
            slots: [false; SLOTS],
            rules: [false; RULES],
        };
        Self {
            cards: vec![nothing; cards],
            labels: HashSet::new(),
            // Serial 0 would give the MAC addresses of 224.0.0.x, which switches flood.
            serials: [1; RULES],
        }
    }

    /// Places `schedule` with the widest window that `width` allows and that fits, or takes nothing.
    pub fn take(
        &mut self,
        schedule: &Schedule,
        group: u64,
        width: Width,
    ) -> Result<Placement, NoRoom> {
        let mut window = if width == Width::Narrow { NARROW } else { WIDE };
        loop {
            let modest = width == Width::Spare && window > NARROW;
            let most = if modest { SLOTS / 2 } else { SLOTS };
            let outcome = self.take_window(schedule, group, window, most);
            if outcome.is_ok() || window == NARROW {
                return outcome;
            }
            window /= 2;
        }
    }

    /// What keeps `schedule` from the window that it needs. `Spare` needs only a narrow one.
    pub fn obstacle(&mut self, schedule: &Schedule, width: Width) -> Option<NoRoom> {
        let window = if width == Width::Wide { WIDE } else { NARROW };
        let outcome = self.take_window(schedule, 0, window, SLOTS);
        outcome.map(|placement| self.give_back(&placement)).err()
    }

    fn take_window(
        &mut self,
        schedule: &Schedule,
        group: u64,
        window: u16,
        most: usize,
    ) -> Result<Placement, NoRoom> {
        let mut placement = Placement {
            window,
            ..Placement::default()
        };
        (self.take_slots(schedule, most, &mut placement))
            .and_then(|()| self.take_rules(schedule, group, &mut placement))
            .inspect_err(|_| self.give_back(&placement))?;
        Ok(placement)
    }

    /// The free slots and the free rules of a card.
    pub fn free(&self, card: usize) -> (usize, usize) {
        let count = |taken: &[bool]| taken.iter().filter(|&&taken| !taken).count();
        (
            count(&self.cards[card].slots),
            count(&self.cards[card].rules),
        )
    }

    pub fn give_back(&mut self, placement: &Placement) {
        for &(card, base) in &placement.bases {
            self.cards[card].slots[base.into()..][..2 * usize::from(placement.window)].fill(false);
        }
        for (&card, rules) in &placement.rules {
            rules
                .iter()
                .for_each(|rule| self.cards[card].rules[rule.index()] = false);
        }
        for label in placement.labels.values() {
            self.labels.remove(label);
            let serial = &mut self.serials[label.0 as usize % RULES];
            *serial = (label.0 / RULES as u32).min(*serial);
        }
    }

    /// Leaves at most `most` slots of a card in use.
    fn take_slots(
        &mut self,
        schedule: &Schedule,
        most: usize,
        placement: &mut Placement,
    ) -> Result<(), NoRoom> {
        let length = 2 * usize::from(placement.window);
        for &crate::schedule::Cell { card, .. } in &schedule.cells {
            let used = SLOTS - self.free(card).0;
            let runs = self.cards[card].slots.chunks_mut(length).enumerate();
            let mut free = runs.filter(|(_, run)| !run.contains(&true));
            // Narrow cells gather at one end, which leaves long runs for wide ones.
            let run = if placement.window == WIDE {
                free.next()
            } else {
                free.next_back()
            };
            let lacking = "slots";
            let (index, run) = run
                .filter(|_| used + length <= most)
                .ok_or(NoRoom { card, lacking })?;
            run.fill(true);
            placement.bases.push((card, (index * length) as u16));
        }
        Ok(())
    }

    fn take_rules(
        &mut self,
        schedule: &Schedule,
        group: u64,
        placement: &mut Placement,
    ) -> Result<(), NoRoom> {
        let mut rules: BTreeMap<Sender, BTreeMap<usize, Rule>> = BTreeMap::new();
        for forward in &schedule.forwards {
            let on_cards = rules.entry(forward.sender).or_default();
            on_cards.entry(forward.card).or_default().ports |= forward.ports;
        }
        for cell in &schedule.cells {
            for input in &cell.inputs {
                rules
                    .entry(input.sender)
                    .or_default()
                    .entry(cell.card)
                    .or_default();
            }
        }

        // Where each rule went in the placement, so that its cell can be filled in below.
        let mut positions = BTreeMap::new();
        for (&sender, on_cards) in &rules {
            let cards: Vec<usize> = on_cards.keys().copied().collect();
            let label = self.take_label(&cards)?;
            placement.labels.insert(sender, label);
            for (&card, &rule) in on_cards {
                let list = placement.rules.entry(card).or_default();
                positions.insert((card, sender), list.len());
                list.push(Rule {
                    group,
                    sender: label,
                    ..rule
                });
            }
        }

        for (index, cell) in schedule.cells.iter().enumerate() {
            let described = tables::Cell {
                base: placement.bases[index].1,
                slots: 2 * placement.window,
                inputs: cell.inputs.len() as u8,
                emits: placement.labels[&Sender::Cell(index)],
            };
            let list = placement.rules.entry(cell.card).or_default();
            for (input, position) in cell.inputs.iter().zip(0..) {
                list[positions[&(cell.card, input.sender)]].store = Some(Store {
                    cell: described,
                    position,
                    fold: input.fold,
                });
            }
        }
        Ok(())
    }

    /// An unused label whose place in the rule table is free on all of `cards`.
    fn take_label(&mut self, cards: &[usize]) -> Result<Label, NoRoom> {
        const SERIALS: u32 = (1 << Label::BITS) / RULES as u32;
        for step in 0..RULES {
            // Senders that cross many cards need a place that is free on all, so they keep apart.
            let index = if cards.len() > 2 {
                RULES - 1 - step
            } else {
                step
            };
            if cards.iter().any(|&card| self.cards[card].rules[index]) {
                continue;
            }
            let label = |serial: u32| Label(serial * RULES as u32 + index as u32);
            let mut serials = self.serials[index]..SERIALS;
            if let Some(serial) = serials.find(|&serial| self.labels.insert(label(serial))) {
                self.serials[index] = serial + 1;
                cards
                    .iter()
                    .for_each(|&card| self.cards[card].rules[index] = true);
                return Ok(label(serial));
            }
        }
        let fullness = |&card: &usize| self.cards[card].rules.iter().filter(|&&r| r).count();
        Err(NoRoom {
            card: cards
                .iter()
                .copied()
                .max_by_key(fullness)
                .unwrap_or_default(),
            lacking: "rules",
        })
    }
}
