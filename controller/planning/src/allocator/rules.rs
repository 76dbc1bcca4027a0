//! Compiles a schedule into rules, and allocates their labels and indices in the rule tables.

use std::collections::BTreeMap;

use netfold_wire::AttachedPort;
use netfold_wire::tables::{self, InputRole, MemberRecord, Rule, Store};

use super::{Allocator, NoRoom, Placement};
use crate::schedule::{Forward, Member, Schedule, Sender};

/// What one card does with one sender's frames: the ports to forward them to, and the cell inputs to store them as.
#[derive(Default)]
struct Actions {
    ports: u8,
    stores: Vec<(usize, u8, InputRole)>,
}

impl Allocator {
    pub(super) fn allocate_rules(
        &mut self,
        schedule: &Schedule,
        group: u64,
        placement: &mut Placement,
    ) -> Result<(), NoRoom> {
        let (actions, unicast) = (self.actions(schedule), self.attached_ports(schedule));
        // A sender's label fixes the index of its first rule on a card, so first rules are placed before chained rules.
        let mut first_rules = Vec::new();
        for (&sender, on_cards) in &actions {
            let cards = Vec::from_iter(on_cards.keys().copied());
            let label = self.allocate_label(&cards, unicast.get(&sender).copied())?;
            placement.labels.insert(sender, label);
            let host = match sender {
                Sender::Member(member) => Some(self.hosts[schedule.members[member].host]),
                Sender::Cell(_) => None,
            };
            for (&card, actions) in on_cards {
                let list = placement.rules.entry(card).or_default();
                first_rules.push((card, list.len(), &actions.stores));
                list.push(Rule {
                    group,
                    sender: label,
                    ports: actions.ports,
                    from_host: host
                        .filter(|port| port.node == card)
                        .map(|port| port.number as u8),
                    ..Rule::default()
                });
            }
        }
        for (card, mut last, stores) in first_rules {
            let list = placement.rules.entry(card).or_default();
            for &(cell, position, role) in stores {
                if list[last].store.is_some() {
                    let place = Some(self.allocate_chained_rule(card)?);
                    list.push(Rule {
                        ports: 0,
                        place,
                        from_host: None,
                        ..list[last]
                    });
                    (list[last].next, last) = (place, list.len() - 1);
                }
                let cell = tables::Cell {
                    base: placement.bases[cell].1,
                    slots: 2 * placement.window,
                    inputs: schedule.cells[cell].inputs.len() as u8,
                    emits: placement.labels[&Sender::Cell(cell)],
                };
                list[last].store = Some(Store {
                    cell,
                    position,
                    role,
                });
            }
        }
        self.add_direct_path(schedule, placement);
        self.add_member_records(schedule, group, placement)
    }

    /// The attached port of each sender whose frames go to one.
    fn attached_ports(&self, schedule: &Schedule) -> BTreeMap<Sender, AttachedPort> {
        let attached = |forward: &Forward| {
            let links = &self.neighbours[forward.node];
            let (_, far) = links
                .iter()
                .find(|link| forward.ports.first() == Some(&link.0))?;
            let port = (far.node < self.cards.len())
                .then(|| AttachedPort::new(far.node, far.number as u8));
            Some((forward.sender, port?))
        };
        let forwards = schedule.forwards.iter().filter(|_| self.has_plain_switch);
        forwards.filter_map(attached).collect()
    }

    /// Puts a record of each member whose host is on a switch onto the card that folds it.
    fn add_member_records(
        &mut self,
        schedule: &Schedule,
        group: u64,
        placement: &mut Placement,
    ) -> Result<(), NoRoom> {
        for cell in &schedule.cells {
            for sender in cell.senders() {
                if let Sender::Member(member) = sender
                    && let Member { host, result } = schedule.members[member]
                    && self.hosts[host].node >= self.cards.len()
                {
                    let record = MemberRecord {
                        sender: placement.labels[&sender],
                        host,
                        result: placement.labels[&Sender::Cell(result)],
                    };
                    let rule = record.rule(group, self.allocate_chained_rule(cell.card)?);
                    placement.rules.entry(cell.card).or_default().push(rule);
                }
            }
        }
        Ok(())
    }

    /// Lets each card also forward the results' label towards the cell that emits it. Results come in by that port, so
    /// only direct copies leave by it.
    fn add_direct_path(&self, schedule: &Schedule, placement: &mut Placement) {
        let Some(sender) = schedule.direct_sender() else {
            return;
        };
        let forwards = schedule
            .forwards
            .iter()
            .filter(|forward| forward.sender == sender);
        for port in forwards.flat_map(Forward::egress) {
            let links = &self.neighbours[port.node];
            if let Ok(link) = links.binary_search_by_key(&port.number, |link| link.0)
                && let Some(rules) = placement.rules.get_mut(&links[link].1.node)
                && let Some(rule) = rules
                    .iter_mut()
                    .find(|rule| rule.sender == placement.labels[&sender])
            {
                let uplink = links[link].1.number as u8;
                (rule.ports, rule.from_host) = (rule.ports | 1 << uplink, Some(uplink));
            }
        }
    }

    /// By sender and card.
    fn actions(&self, schedule: &Schedule) -> BTreeMap<Sender, BTreeMap<usize, Actions>> {
        let mut actions: BTreeMap<Sender, BTreeMap<usize, Actions>> = BTreeMap::new();
        for forward in card_forwards(schedule, self.cards.len()) {
            let on_cards = actions.entry(forward.sender).or_default();
            on_cards.entry(forward.node).or_default().ports |= port_mask(forward);
        }
        for (index, cell) in schedule.cells.iter().enumerate() {
            let mut add = |sender, store| {
                let on_cards = actions.entry(sender).or_default();
                on_cards.entry(cell.card).or_default().stores.push(store);
            };
            for (input, position) in cell.inputs.iter().zip(0..) {
                let role = if input.fold {
                    InputRole::Fold
                } else {
                    InputRole::Await
                };
                for sender in input.senders() {
                    add(sender, (index, position, role));
                }
                if let Some(answer) = input.answer.and_then(Sender::cell) {
                    add(input.sender, (answer, 0, InputRole::Ask));
                }
            }
        }
        actions
    }

    /// Replaces `old` by a placement with the same cells and labels and the forwards of `schedule`, and no caches. If that does not
    /// fit, `old` stays allocated.
    pub fn reroute(
        &mut self,
        schedule: &Schedule,
        group: u64,
        old: &Placement,
    ) -> Result<Placement, NoRoom> {
        let mut new = Placement {
            ports: schedule.ports().collect(),
            ..old.without_caches()
        };
        let direct = schedule.direct_sender().map(|sender| old.labels[&sender]);
        for rules in new.rules.values_mut() {
            rules.retain(|rule| Some(rule.sender) != direct);
            rules.retain(|rule| rule.store.is_some() || rule.from_host.is_some());
            rules.iter_mut().for_each(|rule| rule.ports = 0);
        }
        for forward in card_forwards(schedule, self.cards.len()) {
            let (sender, ports) = (new.labels[&forward.sender], port_mask(forward));
            let rules = new.rules.entry(forward.node).or_default();
            let is_first = |rule: &&mut Rule| rule.sender == sender && rule.place.is_none();
            match rules.iter_mut().find(is_first) {
                Some(rule) => rule.ports = ports,
                None => rules.push(Rule {
                    group,
                    sender,
                    ports,
                    ..Rule::default()
                }),
            }
        }
        self.add_direct_path(schedule, &mut new);
        new.rules.retain(|_, rules| !rules.is_empty());
        self.release(old);
        if let Err(no_room) = self.occupy_with_any_labels(&new) {
            self.occupy_with_any_labels(old)
                .expect("it has just been given back");
            return Err(no_room);
        }
        Ok(new)
    }
}

fn card_forwards(schedule: &Schedule, cards: usize) -> impl Iterator<Item = &Forward> {
    schedule.forwards.iter().filter(move |f| f.node < cards)
}

fn port_mask(forward: &Forward) -> u8 {
    forward.ports.iter().fold(0, |mask, port| mask | 1 << port)
}
