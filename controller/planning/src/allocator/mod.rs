//! Allocates the cards' slots, rules and labels to groups, and tracks the load on each link.

mod caches;
mod rules;

use std::collections::{BTreeMap, HashMap, HashSet};

use netfold_wire::control::{NARROW_WINDOW, WIDE_WINDOW, WindowWidth};
use netfold_wire::tables::{RULES, Rule, SLOTS};
use netfold_wire::{AttachedPort, Label};

use crate::Topology;
use crate::schedule::{Member, Schedule, Sender};
use crate::topology::Port;

/// A card has too few free slots or rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NoRoom {
    pub card: usize,
    /// "slots" or "rules".
    pub lacking: &'static str,
}

/// A schedule compiled into rules, with the slots and labels allocated to it.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub window: u16,
    pub labels: BTreeMap<Sender, Label>,
    /// By card.
    pub rules: BTreeMap<usize, Vec<Rule>>,
    /// The card and the first slot of each cell.
    pub bases: Vec<(usize, u16)>,
    /// The ports that frames leave by, each listed once for every sender that uses it.
    pub ports: Vec<Port>,
}

impl Placement {
    /// The card and the slot that hold a round of a cell.
    pub fn slot(&self, cell: usize, round: u32) -> (usize, u16) {
        let (card, base) = self.bases[cell];
        (card, base + round as u16 % (2 * self.window))
    }

    /// Each card and slot that the cells and the caches take.
    pub fn slots(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        let cells = self
            .bases
            .iter()
            .map(|&(card, base)| (card, base, 2 * self.window));
        let runs = cells.chain(self.caches());
        runs.flat_map(|(card, base, length)| {
            (base..(base + length).min(SLOTS as u16)).map(move |slot| (card, slot.into()))
        })
    }
}

#[derive(Clone)]
struct CardUsage {
    slots: [bool; SLOTS],
    /// The number of slots in use.
    used: usize,
    rules: [bool; RULES],
}

pub struct Allocator {
    cards: Vec<CardUsage>,
    labels: HashSet<Label>,
    /// For each index of the rule tables, a serial number below which all the index's labels are in use.
    serials: [u32; RULES],
    /// For each index of the rule tables, the number of its labels that are in use.
    label_counts: [u32; RULES],
    /// The port of each host.
    hosts: Vec<Port>,
    /// For each node, its ports that lead to other nodes, with the far port of each.
    neighbours: Vec<Vec<(u16, Port)>>,
    /// Whether the last node is a plain switch.
    has_plain_switch: bool,
    link_loads: HashMap<Port, u32>,
    /// Both ends of each link that is down.
    pub down: HashSet<Port>,
}

impl Allocator {
    pub fn new(topology: &Topology) -> Self {
        let empty = CardUsage {
            slots: [false; SLOTS],
            used: 0,
            rules: [false; RULES],
        };
        Self {
            cards: vec![empty; topology.cards().len()],
            labels: HashSet::new(),
            // Serial 0 would give the MAC addresses of 224.0.0.x, which switches flood.
            serials: [1; RULES],
            label_counts: [0; RULES],
            hosts: topology.hosts().iter().map(|host| host.port).collect(),
            neighbours: Vec::from_iter(
                (0..topology.nodes()).map(|node| topology.neighbours(node).collect()),
            ),
            has_plain_switch: topology.plain_switch().is_some(),
            link_loads: HashMap::new(),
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
        let rules = self.cards[card].rules.iter().filter(|&&used| !used);
        (SLOTS - self.used(card), rules.count())
    }

    pub fn is_up(&self, port: Port) -> bool {
        !self.down.contains(&port)
    }

    /// How many senders leave by a port. `None` if its link is down.
    pub fn link_load(&self, port: Port) -> Option<u32> {
        self.is_up(port)
            .then(|| self.link_loads.get(&port).copied().unwrap_or(0))
    }

    /// Places `schedule` with the widest window that `width` allows and that fits. A failure allocates nothing.
    pub fn allocate(
        &mut self,
        schedule: &Schedule,
        group: u64,
        width: WindowWidth,
    ) -> Result<Placement, NoRoom> {
        self.allocate_up_to(schedule, group, width, WIDE_WINDOW)
    }

    /// Like [`Self::allocate`], but a wide window is `max_window`, a power of two. A window wider than [`WIDE_WINDOW`]
    /// must leave half of each card's slots free.
    pub fn allocate_up_to(
        &mut self,
        schedule: &Schedule,
        group: u64,
        width: WindowWidth,
        max_window: u16,
    ) -> Result<Placement, NoRoom> {
        let window = match width {
            WindowWidth::Narrow => NARROW_WINDOW,
            _ => max_window.max(NARROW_WINDOW),
        };
        self.allocate_from(schedule, group, width, window)
    }

    /// Like [`Self::allocate_up_to`], but starts from `window`, even if that is less than a narrow one.
    pub fn allocate_from(
        &mut self,
        schedule: &Schedule,
        group: u64,
        width: WindowWidth,
        window: u16,
    ) -> Result<Placement, NoRoom> {
        let needed = match width {
            WindowWidth::Spare => NARROW_WINDOW,
            _ => WIDE_WINDOW,
        };
        let least = self.least_window(schedule);
        let mut window = window.max(least);
        loop {
            let max_used = if window > needed { SLOTS / 2 } else { SLOTS };
            let outcome = self.allocate_window(schedule, group, window, max_used);
            match outcome {
                Ok(placement) => return Ok(self.with_caches(schedule, group, placement)),
                Err(_) if window > least => window /= 2,
                Err(no_room) => return Err(no_room),
            }
        }
    }

    /// Hosts on a switch put a cell on one card for every three of them, so their window may shrink further.
    fn least_window(&self, schedule: &Schedule) -> u16 {
        let is_on_switch = |member: &Member| self.hosts[member.host].node >= self.cards.len();
        match schedule.members.iter().any(is_on_switch) {
            true => 1,
            false => NARROW_WINDOW,
        }
    }

    /// What is lacking to place `schedule` with the window that `width` needs. `Spare` needs only a narrow window.
    pub fn shortage(&mut self, schedule: &Schedule, width: WindowWidth) -> Option<NoRoom> {
        let window = match width {
            WindowWidth::Wide => WIDE_WINDOW,
            _ => NARROW_WINDOW,
        };
        self.shortage_at(schedule, window)
    }

    /// What is lacking to place `schedule` with `window`, or with the nearest window that it can have on empty cards.
    pub fn shortage_at(&mut self, schedule: &Schedule, window: u16) -> Option<NoRoom> {
        let window = (schedule.widest_window().min(window)).max(self.least_window(schedule));
        let outcome = self.allocate_window(schedule, 0, window, SLOTS);
        outcome.map(|placement| self.release(&placement)).err()
    }

    fn allocate_window(
        &mut self,
        schedule: &Schedule,
        group: u64,
        window: u16,
        max_used: usize,
    ) -> Result<Placement, NoRoom> {
        let mut placement = Placement {
            window,
            ..Placement::default()
        };
        (self.allocate_slots(schedule, max_used, &mut placement))
            .and_then(|()| self.allocate_rules(schedule, group, &mut placement))
            .inspect_err(|_| self.release(&placement))?;
        placement.ports.extend(schedule.ports());
        self.add_link_loads(&placement);
        Ok(placement)
    }

    fn add_link_loads(&mut self, placement: &Placement) {
        for &port in &placement.ports {
            *self.link_loads.entry(port).or_default() += 1;
        }
    }

    /// Allocates exactly the slots, rules and labels that `placement` names. A failure allocates nothing.
    pub fn occupy(&mut self, placement: &Placement) -> Result<(), NoRoom> {
        if placement.labels.values().any(|l| self.labels.contains(l)) {
            let (card, lacking) = (
                placement.rules.keys().next().copied().unwrap_or_default(),
                "rules",
            );
            return Err(NoRoom { card, lacking });
        }
        self.occupy_with_any_labels(placement)
    }

    /// As [`Self::occupy`], for a group that is found on a card after others have been given its labels. Their keys
    /// still keep the groups apart.
    pub fn occupy_with_any_labels(&mut self, placement: &Placement) -> Result<(), NoRoom> {
        let slots = placement.slots();
        let rules = (placement.rules.iter())
            .flat_map(|(&card, rules)| rules.iter().map(move |rule| (card, rule.index())));
        let no_room = |(card, _), lacking| Err(NoRoom { card, lacking });
        if let Some(slot) = first_conflict(slots.clone(), |c, s| self.cards[c].slots[s]) {
            return no_room(slot, "slots");
        }
        if let Some(rule) = first_conflict(rules.clone(), |c, r| self.cards[c].rules[r]) {
            return no_room(rule, "rules");
        }
        for (card, slot) in slots {
            self.cards[card].slots[slot] = true;
            self.cards[card].used += 1;
        }
        rules.for_each(|(card, rule)| self.cards[card].rules[rule] = true);
        for &label in placement.labels.values() {
            self.labels.insert(label);
            self.label_counts[label.0 as usize % RULES] += 1;
        }
        self.add_link_loads(placement);
        Ok(())
    }

    /// Allocates a new sender label, and places `rules` with that label. Each rule must be on a different card.
    pub fn allocate_sender(&mut self, rules: &[(usize, Rule)]) -> Option<Placement> {
        let cards = Vec::from_iter(rules.iter().map(|rule| rule.0));
        let sender = self.allocate_label(&cards, None).ok()?;
        let labelled = |&(card, rule): &(usize, Rule)| (card, vec![Rule { sender, ..rule }]);
        Some(Placement {
            labels: [(Sender::Cell(0), sender)].into(),
            rules: rules.iter().map(labelled).collect(),
            ..Placement::default()
        })
    }

    pub fn release(&mut self, placement: &Placement) {
        for (card, slot) in placement.slots() {
            self.cards[card].slots[slot] = false;
            self.cards[card].used -= 1;
        }
        for (&card, rules) in &placement.rules {
            for rule in rules {
                self.cards[card].rules[rule.index()] = false;
            }
        }
        for label in placement.labels.values() {
            self.labels.remove(label);
            self.label_counts[label.0 as usize % RULES] -= 1;
            let serial = &mut self.serials[label.0 as usize % RULES];
            *serial = (label.0 / RULES as u32).min(*serial);
        }
        for &port in &placement.ports {
            self.link_loads.entry(port).and_modify(|load| *load -= 1);
        }
    }

    /// Leaves at most `max_used` slots of a card in use. On a card with other groups, a group whose window could
    /// shrink takes at most the slots of one wide cell, or half of the free slots if that is more.
    fn allocate_slots(
        &mut self,
        schedule: &Schedule,
        max_used: usize,
        placement: &mut Placement,
    ) -> Result<(), NoRoom> {
        let (length, mut limits) = (2 * usize::from(placement.window), HashMap::new());
        let cannot_shrink = placement.window == self.least_window(schedule);
        for &crate::schedule::Cell { card, .. } in &schedule.cells {
            let CardUsage { slots, used, .. } = &mut self.cards[card];
            let max_used = *limits.entry(card).or_insert(match *used {
                others if others == 0 || cannot_shrink => max_used,
                others => {
                    max_used.min(others + ((SLOTS - others) / 2).max(2 * usize::from(WIDE_WINDOW)))
                }
            });
            let runs = slots.chunks_mut(length).enumerate();
            let mut free = runs.filter(|(_, run)| !run.contains(&true));
            // Narrow cells gather at one end, which leaves long runs for wide ones.
            let run = if placement.window >= WIDE_WINDOW {
                free.next()
            } else {
                free.next_back()
            };
            let lacking = "slots";
            let (index, run) = run
                .filter(|_| *used + length <= max_used)
                .ok_or(NoRoom { card, lacking })?;
            run.fill(true);
            *used += length;
            placement.bases.push((card, (index * length) as u16));
        }
        Ok(())
    }

    /// Allocates the index for a rule that is chained to another, away from both ends of the table.
    fn allocate_chained_rule(&mut self, card: usize) -> Result<u16, NoRoom> {
        let (rules, lacking) = (&mut self.cards[card].rules, "rules");
        let mut indices = (RULES / 2..RULES).chain(0..RULES / 2);
        let index = indices
            .find(|&index| !rules[index])
            .ok_or(NoRoom { card, lacking })?;
        rules[index] = true;
        Ok(index as u16)
    }

    /// Allocates an unused label whose index in the rule table is free on all of `cards`. With `to`, which is a port of one
    /// of them, the label is unicast.
    fn allocate_label(
        &mut self,
        cards: &[usize],
        to: Option<AttachedPort>,
    ) -> Result<Label, NoRoom> {
        const SERIALS: u32 = (1 << Label::BITS) / RULES as u32;
        // Prefer an index that no other label has: such a sender can be rerouted through any card.
        let exclusive = (0..RULES / 4).map(|step| (step, 0));
        for (step, max_labels) in exclusive.chain((0..RULES).map(|step| (step, u32::MAX))) {
            // A sender that crosses many cards needs an index that is free on all, so search from the other end.
            let index = if cards.len() > 2 {
                RULES - 1 - step
            } else {
                step
            };
            if self.label_counts[index] > max_labels
                || cards.iter().any(|&card| self.cards[card].rules[index])
            {
                continue;
            }
            let multicast = |serial: u32| Label(serial * RULES as u32 + index as u32);
            let label = |serial| to.map_or(multicast(serial), |port| Label::unicast(port, index));
            let mut serials = self.serials[index]..SERIALS;
            if let Some(serial) = serials.find(|&serial| self.labels.insert(label(serial))) {
                self.serials[index] = serial + u32::from(to.is_none());
                self.label_counts[index] += 1;
                for &card in cards {
                    self.cards[card].rules[index] = true;
                }
                return Ok(label(serial));
            }
        }
        let fullest = cards.iter().min_by_key(|&&card| self.free(card).1);
        Err(NoRoom {
            card: fullest.copied().unwrap_or_default(),
            lacking: "rules",
        })
    }
}

/// The first pair of a card and an index that is in use already, or that `entries` repeats.
fn first_conflict(
    mut entries: impl Iterator<Item = (usize, usize)>,
    is_used: impl Fn(usize, usize) -> bool,
) -> Option<(usize, usize)> {
    let mut seen = HashSet::new();
    entries.find(|&(card, index)| is_used(card, index) || !seen.insert((card, index)))
}
