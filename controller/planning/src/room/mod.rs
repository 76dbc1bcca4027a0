//! What groups use of the cards and the links, and what is left for the next.

mod rules;

use std::collections::{BTreeMap, HashMap, HashSet};

use netfold_wire::Label;
use netfold_wire::control::{NARROW_WINDOW, WIDE_WINDOW, WindowWidth};
use netfold_wire::tables::{RULES, Rule, SLOTS};

use crate::Topology;
use crate::schedule::{Schedule, Sender};
use crate::topology::Port;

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
    pub bases: Vec<(usize, u16)>,
    /// Once for each sender that leaves by it.
    pub ports: Vec<Port>,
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
    /// How many of those are.
    used: usize,
    rules: [bool; RULES],
}

pub struct Allocator {
    cards: Vec<Taken>,
    labels: HashSet<Label>,
    /// For each place in the rule tables, a number below which all of its labels are in use.
    serials: [u32; RULES],
    /// For each place, how many of its labels are.
    sharers: [u32; RULES],
    /// The port of each host.
    hosts: Vec<Port>,
    burdens: HashMap<Port, u32>,
    /// Both ends of each link that is down.
    pub down: HashSet<Port>,
}

impl Allocator {
    pub fn new(topology: &Topology) -> Self {
        let nothing = Taken {
            slots: [false; SLOTS],
            used: 0,
            rules: [false; RULES],
        };
        Self {
            cards: vec![nothing; topology.cards().len()],
            labels: HashSet::new(),
            // Serial 0 would give the MAC addresses of 224.0.0.x, which switches flood.
            serials: [1; RULES],
            sharers: [0; RULES],
            hosts: topology.hosts().iter().map(|host| host.port).collect(),
            burdens: HashMap::new(),
            down: HashSet::new(),
        }
    }

    /// The slots of a card that are in use.
    pub fn used(&self, card: usize) -> usize {
        self.cards[card].used
    }

    pub fn is_full(&self, card: usize) -> bool {
        self.used(card) == SLOTS
    }

    /// The free slots and the free rules of a card.
    pub fn free(&self, card: usize) -> (usize, usize) {
        let rules = self.cards[card].rules.iter().filter(|&&taken| !taken);
        (SLOTS - self.used(card), rules.count())
    }

    pub fn is_up(&self, port: Port) -> bool {
        !self.down.contains(&port)
    }

    /// How many senders leave by a port. `None` if its link is down.
    pub fn link_load(&self, port: Port) -> Option<u32> {
        self.is_up(port)
            .then(|| self.burdens.get(&port).copied().unwrap_or(0))
    }

    /// Places `schedule` with the widest window that `width` allows and that fits, or takes nothing.
    pub fn allocate(
        &mut self,
        schedule: &Schedule,
        group: u64,
        width: WindowWidth,
    ) -> Result<Placement, NoRoom> {
        self.allocate_up_to(schedule, group, width, WIDE_WINDOW)
    }

    /// Likewise, where a wide window is `widest`, a power of two. A window past [`WIDE_WINDOW`] must leave
    /// half of each card's slots free.
    pub fn allocate_up_to(
        &mut self,
        schedule: &Schedule,
        group: u64,
        width: WindowWidth,
        widest: u16,
    ) -> Result<Placement, NoRoom> {
        let mut window = if width == WindowWidth::Narrow {
            NARROW_WINDOW
        } else {
            widest.max(NARROW_WINDOW)
        };
        loop {
            let modest = window
                > if width == WindowWidth::Spare {
                    NARROW_WINDOW
                } else {
                    WIDE_WINDOW
                };
            let most = if modest { SLOTS / 2 } else { SLOTS };
            let outcome = self.take_window(schedule, group, window, most);
            if outcome.is_ok() || window == NARROW_WINDOW {
                return outcome;
            }
            window /= 2;
        }
    }

    /// What keeps `schedule` from the window that it needs. `Spare` needs only a narrow one.
    pub fn shortage(&mut self, schedule: &Schedule, width: WindowWidth) -> Option<NoRoom> {
        let window = if width == WindowWidth::Wide {
            WIDE_WINDOW
        } else {
            NARROW_WINDOW
        };
        let outcome = self.take_window(schedule, 0, window, SLOTS);
        outcome.map(|placement| self.release(&placement)).err()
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
            .inspect_err(|_| self.release(&placement))?;
        placement.ports.extend(schedule.ports());
        self.burden_ports(&placement);
        Ok(placement)
    }

    fn burden_ports(&mut self, placement: &Placement) {
        for &port in &placement.ports {
            *self.burdens.entry(port).or_default() += 1;
        }
    }

    /// Takes exactly the room that `placement` names, or nothing.
    pub fn occupy(&mut self, placement: &Placement) -> Result<(), NoRoom> {
        let length = 2 * usize::from(placement.window);
        let slots = (placement.bases.iter()).flat_map(|&(card, base)| {
            (usize::from(base)..)
                .take(length)
                .map(move |slot| (card, slot))
        });
        let rules = (placement.rules.iter())
            .flat_map(|(&card, rules)| rules.iter().map(move |rule| (card, rule.index())));
        let lack = |(card, _), lacking| Err(NoRoom { card, lacking });
        let mut once = HashSet::new();
        if let Some(slot) = slots
            .clone()
            .find(|&(c, s)| self.cards[c].slots[s] || !once.insert((c, s)))
        {
            return lack(slot, "slots");
        }
        once.clear();
        if let Some(rule) = rules
            .clone()
            .find(|&(c, r)| self.cards[c].rules[r] || !once.insert((c, r)))
        {
            return lack(rule, "rules");
        }
        if placement
            .labels
            .values()
            .any(|label| self.labels.contains(label))
        {
            return lack(rules.clone().next().unwrap_or_default(), "rules");
        }
        for (card, slot) in slots {
            self.cards[card].slots[slot] = true;
            self.cards[card].used += 1;
        }
        rules.for_each(|(card, rule)| self.cards[card].rules[rule] = true);
        for &label in placement.labels.values() {
            self.labels.insert(label);
            self.sharers[label.0 as usize % RULES] += 1;
        }
        self.burden_ports(placement);
        Ok(())
    }

    /// Gives these rules, each on a card of its own, a sender of their own.
    pub fn allocate_sender(&mut self, rules: &[(usize, Rule)]) -> Option<Placement> {
        let sender = self
            .take_label(&Vec::from_iter(rules.iter().map(|rule| rule.0)))
            .ok()?;
        Some(Placement {
            labels: [(Sender::Cell(0), sender)].into(),
            rules: (rules
                .iter()
                .map(|&(card, rule)| (card, vec![Rule { sender, ..rule }])))
            .collect(),
            ..Placement::default()
        })
    }

    pub fn release(&mut self, placement: &Placement) {
        let length = 2 * usize::from(placement.window);
        for &(card, base) in &placement.bases {
            self.cards[card].slots[base.into()..][..length].fill(false);
            self.cards[card].used -= length;
        }
        for (&card, rules) in &placement.rules {
            rules
                .iter()
                .for_each(|rule| self.cards[card].rules[rule.index()] = false);
        }
        for label in placement.labels.values() {
            self.labels.remove(label);
            self.sharers[label.0 as usize % RULES] -= 1;
            let serial = &mut self.serials[label.0 as usize % RULES];
            *serial = (label.0 / RULES as u32).min(*serial);
        }
        for &port in &placement.ports {
            self.burdens.entry(port).and_modify(|burden| *burden -= 1);
        }
    }

    /// Leaves at most `most` slots of a card in use. Beside other groups, one that is not narrow
    /// takes no more than a wide cell, or half of what is free.
    fn take_slots(
        &mut self,
        schedule: &Schedule,
        most: usize,
        placement: &mut Placement,
    ) -> Result<(), NoRoom> {
        let (length, mut limits) = (2 * usize::from(placement.window), HashMap::new());
        for &crate::schedule::Cell { card, .. } in &schedule.cells {
            let Taken { slots, used, .. } = &mut self.cards[card];
            let most = *limits.entry(card).or_insert(match *used {
                others if others == 0 || placement.window == NARROW_WINDOW => most,
                others => {
                    most.min(others + ((SLOTS - others) / 2).max(2 * usize::from(WIDE_WINDOW)))
                }
            });
            let mut free = slots
                .chunks_mut(length)
                .enumerate()
                .filter(|(_, run)| !run.contains(&true));
            // Narrow cells gather at one end, which leaves long runs for wide ones.
            let run = if placement.window >= WIDE_WINDOW {
                free.next()
            } else {
                free.next_back()
            };
            let lacking = "slots";
            let (index, run) = run
                .filter(|_| *used + length <= most)
                .ok_or(NoRoom { card, lacking })?;
            run.fill(true);
            *used += length;
            placement.bases.push((card, (index * length) as u16));
        }
        Ok(())
    }

    /// A place for a rule that follows another, away from both ends of the table.
    fn take_place(&mut self, card: usize) -> Result<u16, NoRoom> {
        let (rules, lacking) = (&mut self.cards[card].rules, "rules");
        let mut places = (RULES / 2..RULES).chain(0..RULES / 2);
        let place = places
            .find(|&place| !rules[place])
            .ok_or(NoRoom { card, lacking })?;
        rules[place] = true;
        Ok(place as u16)
    }

    /// An unused label whose place in the rule table is free on all of `cards`.
    fn take_label(&mut self, cards: &[usize]) -> Result<Label, NoRoom> {
        const SERIALS: u32 = (1 << Label::BITS) / RULES as u32;
        // A sender with a place to itself can be rerouted through any card.
        let unshared = (0..RULES / 4).map(|step| (step, 0));
        for (step, sharers) in unshared.chain((0..RULES).map(|step| (step, u32::MAX))) {
            // Senders that cross many cards need a place that is free on all, so they keep apart.
            let index = if cards.len() > 2 {
                RULES - 1 - step
            } else {
                step
            };
            if self.sharers[index] > sharers
                || cards.iter().any(|&card| self.cards[card].rules[index])
            {
                continue;
            }
            let label = |serial: u32| Label(serial * RULES as u32 + index as u32);
            let mut serials = self.serials[index]..SERIALS;
            if let Some(serial) = serials.find(|&serial| self.labels.insert(label(serial))) {
                self.serials[index] = serial + 1;
                self.sharers[index] += 1;
                cards
                    .iter()
                    .for_each(|&card| self.cards[card].rules[index] = true);
                return Ok(label(serial));
            }
        }
        Err(NoRoom {
            card: cards
                .iter()
                .copied()
                .min_by_key(|&card| self.free(card).1)
                .unwrap_or_default(),
            lacking: "rules",
        })
    }
}
