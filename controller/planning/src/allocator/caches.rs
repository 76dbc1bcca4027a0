//! Caches of the result along a long way, so that each stretch that has been repaired stays repaired.
//!
//! Each card that has a member keeps the results that it forwards. A member's retransmission asks that cache, and goes
//! on to the next cache towards the results' cell. A cache has one slot for each round of the window: the result of
//! round *s + W* proves that every member has that of round *s*.

use std::collections::{BTreeMap, HashMap, HashSet};

use netfold_wire::tables::{Cell, InputRole, RULES, Rule, SLOTS, Store};

use super::{Allocator, Placement};
use crate::schedule::{Forward, Schedule, Sender};
use crate::topology::Port;

/// In links. A result that has less far to go is repaired end to end.
const LONG_WAY: usize = 8;
/// Caches are left out unless they leave a quarter of each card's slots free.
const MAX_USED: usize = SLOTS / 4 * 3;
/// A card ignores the position in a rule that asks. This one tells a cache's rules from a schedule's.
const REQUEST_POSITION: u8 = 3;

/// For each card that a sender's frames are forwarded to: the port that they come in by, and the card that they come from.
type Parents = HashMap<usize, (u8, usize)>;

fn fills_cache(store: &Store) -> bool {
    store.cell.inputs == 0 && store.cell.slots > 1
}

fn is_request(store: &Store) -> bool {
    (store.role, store.position) == (InputRole::Ask, REQUEST_POSITION)
}

impl Placement {
    /// The card, the first slot and the number of slots of each cache.
    pub(super) fn caches(&self) -> impl Iterator<Item = (usize, u16, u16)> + Clone {
        self.rules.iter().flat_map(|(&card, rules)| {
            let stores = rules
                .iter()
                .filter_map(|rule| rule.store.filter(fills_cache));
            stores.map(move |store| (card, store.cell.base, store.cell.slots))
        })
    }

    /// The placement with only the rules of its schedule.
    pub fn without_caches(&self) -> Self {
        let mut plain = self.clone();
        for rules in plain.rules.values_mut() {
            let is_added = |rule: &mut Rule| {
                (rule.store).is_some_and(|store| {
                    is_request(&store) || (fills_cache(&store) && rule.place.is_some())
                })
            };
            let removed =
                Vec::from_iter(rules.extract_if(.., is_added).filter_map(|rule| rule.place));
            for rule in rules {
                rule.store.take_if(|store| fills_cache(store));
                rule.next.take_if(|next| removed.contains(next));
            }
        }
        plain
    }
}

impl Allocator {
    /// Adds caches to a placement that has been allocated, if its results have far to go and there is room.
    pub(super) fn with_caches(
        &mut self,
        schedule: &Schedule,
        group: u64,
        plain: Placement,
    ) -> Placement {
        let cached = self
            .result_tree(schedule)
            .and_then(|(cell, parents)| self.place_caches(schedule, group, &plain, cell, &parents));
        let Some(cached) = cached else {
            return plain;
        };
        self.release(&plain);
        let fits = [cached, plain]
            .into_iter()
            .find(|placement| self.occupy(placement).is_ok());
        fits.expect("the plain placement has just been given back")
    }

    /// The cell whose frames reach the most cards, if they go far, cross only cards and depend on every member.
    fn result_tree(&self, schedule: &Schedule) -> Option<(usize, Parents)> {
        let mut forwards = BTreeMap::<Sender, Vec<&Forward>>::new();
        (schedule.forwards.iter())
            .for_each(|forward| forwards.entry(forward.sender).or_default().push(forward));
        let (sender, forwards) = forwards
            .into_iter()
            .max_by_key(|(_, forwards)| forwards.len())?;
        let (mut upstream, mut seen) = (vec![sender], HashSet::new());
        while let Some(sender) = upstream.pop() {
            let cell = sender.cell().filter(|_| !seen.contains(&sender));
            upstream.extend(
                cell.into_iter()
                    .flat_map(|cell| schedule.cells[cell].senders()),
            );
            seen.insert(sender);
        }
        let members = seen.iter().filter(|sender| sender.cell().is_none()).count();
        if members < schedule.members.len()
            || forwards
                .iter()
                .any(|forward| forward.node >= self.cards.len())
        {
            return None;
        }
        let link = |Port { node, number }| {
            let (_, far) = self.neighbours[node].iter().find(|link| link.0 == number)?;
            Some((far.node, (far.number as u8, node)))
        };
        let parents = Parents::from_iter(
            forwards
                .into_iter()
                .flat_map(Forward::egress)
                .filter_map(link),
        );
        let homes = HashSet::<_>::from_iter(
            schedule
                .members
                .iter()
                .map(|member| self.hosts[member.host].node),
        );
        // A cache helps only with another member's card on the way to it.
        let is_far = |&home: &usize| {
            let way = std::iter::successors(Some(home), |card| Some(parents.get(card)?.1));
            let way = Vec::from_iter(way.take(LONG_WAY + 1));
            way.len() > LONG_WAY && way[1..LONG_WAY].iter().any(|card| homes.contains(card))
        };
        homes
            .iter()
            .any(is_far)
            .then_some((sender.cell()?, parents))
    }

    /// Allocates nothing, so the rules that take a member's requests across other cards may collide with others.
    fn place_caches(
        &self,
        schedule: &Schedule,
        group: u64,
        plain: &Placement,
        source: usize,
        parents: &Parents,
    ) -> Option<Placement> {
        let (mut placement, emits) = (plain.clone(), plain.labels[&Sender::Cell(source)]);
        let (origin, base) = plain.bases[source];
        let inputs = schedule.cells[source].inputs.len() as u8;
        let mut cells = HashMap::from([(
            origin,
            Cell {
                base,
                slots: 2 * plain.window,
                inputs,
                emits,
            },
        )]);
        let rule = |sender, ports, cell, position, role| Rule {
            group,
            sender,
            ports,
            store: Some(Store {
                cell,
                position,
                role,
            }),
            ..Rule::default()
        };
        let homes = || {
            schedule
                .members
                .iter()
                .map(|member| self.hosts[member.host].node)
        };

        for card in homes().filter(|card| parents.contains_key(card)) {
            if cells.contains_key(&card) {
                continue;
            }
            let (usage, slots) = (&self.cards[card], usize::from(plain.window));
            let run = usage
                .slots
                .chunks(slots)
                .rposition(|run| !run.contains(&true));
            let base = (run.filter(|_| usage.used + slots <= MAX_USED)? * slots) as u16;
            let cache = Cell {
                base,
                slots: plain.window,
                inputs: 1,
                emits,
            };
            cells.insert(card, cache);
            self.append(
                &mut placement,
                card,
                rule(emits, 0, Cell { inputs: 0, ..cache }, 0, InputRole::Fold),
            )?;
        }
        for (member, home) in homes()
            .enumerate()
            .filter(|(_, home)| parents.contains_key(home))
        {
            let (sender, mut card) = (plain.labels[&Sender::Member(member)], home);
            loop {
                let onward = parents
                    .get(&card)
                    .filter(|_| card == home || !cells.contains_key(&card));
                // A card between two caches is asked for a cell that never has anything.
                let cell = cells.get(&card).copied().unwrap_or(Cell {
                    slots: 1,
                    ..Cell::default()
                });
                let ports = onward.map_or(0, |(port, _)| 1 << port);
                self.append(
                    &mut placement,
                    card,
                    rule(sender, ports, cell, REQUEST_POSITION, InputRole::Ask),
                )?;
                match onward {
                    Some(&(_, parent)) => card = parent,
                    None => break,
                }
            }
        }
        Some(placement)
    }

    /// Has a card apply `rule` after its sender's other rules.
    fn append(&self, placement: &mut Placement, card: usize, rule: Rule) -> Option<()> {
        let rules = placement.rules.entry(card).or_default();
        let is_free = |&index: &usize| {
            !self.cards[card].rules[index] && rules.iter().all(|rule| rule.index() != index)
        };
        let place = (RULES / 2..RULES).chain(0..RULES / 2).find(is_free)? as u16;
        match rules
            .iter_mut()
            .find(|last| last.sender == rule.sender && last.next.is_none())
        {
            None => rules.push(rule),
            Some(only @ Rule { store: None, .. })
                if rule.store.is_some_and(|store| fills_cache(&store)) =>
            {
                only.store = rule.store
            }
            Some(last) => {
                last.next = Some(place);
                rules.push(Rule {
                    place: Some(place),
                    ..rule
                });
            }
        }
        Some(())
    }
}
