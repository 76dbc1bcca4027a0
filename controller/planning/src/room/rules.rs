//! Turns a schedule into rules, which take labels and places as they go.

use std::collections::BTreeMap;

use netfold_wire::tables::{self, InputRole, Rule, Store};

use super::{Allocator, NoRoom, Placement};
use crate::schedule::{Schedule, Sender};

/// What one card does with one sender's frames: its ports, and the cells' inputs that it is.
#[derive(Default)]
struct Duties {
    ports: u8,
    uses: Vec<(usize, u8, InputRole)>,
}

impl Allocator {
    pub(super) fn take_rules(
        &mut self,
        schedule: &Schedule,
        group: u64,
        placement: &mut Placement,
    ) -> Result<(), NoRoom> {
        let duties = self.duties(schedule);
        // Each sender's first rule on a card lies where its label says, so those are placed first.
        let mut firsts = Vec::new();
        for (&sender, on_cards) in &duties {
            let label = self.take_label(&Vec::from_iter(on_cards.keys().copied()))?;
            placement.labels.insert(sender, label);
            let host = match sender {
                Sender::Member(member) => Some(self.hosts[schedule.members[member].host]),
                Sender::Cell(_) => None,
            };
            for (&card, duties) in on_cards {
                let list = placement.rules.entry(card).or_default();
                firsts.push((card, list.len(), &duties.uses));
                list.push(Rule {
                    group,
                    sender: label,
                    ports: duties.ports,
                    from_host: host
                        .filter(|port| port.node == card)
                        .map(|port| port.number as u8),
                    ..Rule::default()
                });
            }
        }
        for (card, mut last, uses) in firsts {
            let list = placement.rules.entry(card).or_default();
            for &(cell, position, role) in uses {
                if list[last].store.is_some() {
                    let place = Some(self.take_place(card)?);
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
        Ok(())
    }

    /// By sender and card.
    fn duties(&self, schedule: &Schedule) -> BTreeMap<Sender, BTreeMap<usize, Duties>> {
        let mut duties: BTreeMap<Sender, BTreeMap<usize, Duties>> = BTreeMap::new();
        for forward in schedule
            .forwards
            .iter()
            .filter(|forward| forward.node < self.cards.len())
        {
            let on_card = duties
                .entry(forward.sender)
                .or_default()
                .entry(forward.node)
                .or_default();
            forward
                .ports
                .iter()
                .for_each(|port| on_card.ports |= 1 << port);
        }
        for (index, cell) in schedule.cells.iter().enumerate() {
            let mut add = |sender, duty| {
                duties
                    .entry(sender)
                    .or_default()
                    .entry(cell.card)
                    .or_default()
                    .uses
                    .push(duty)
            };
            for (input, position) in cell.inputs.iter().zip(0..) {
                let role = if input.fold {
                    InputRole::Fold
                } else {
                    InputRole::Await
                };
                input
                    .senders()
                    .for_each(|sender| add(sender, (index, position, role)));
                if let Some(answer) = input.answer.and_then(Sender::cell) {
                    add(input.sender, (answer, 0, InputRole::Ask));
                }
            }
        }
        duties
    }

    /// Trades `old` for the same cells and labels with the forwards of `schedule`, or keeps it.
    pub fn reroute(
        &mut self,
        schedule: &Schedule,
        group: u64,
        old: &Placement,
    ) -> Result<Placement, NoRoom> {
        let mut new = Placement {
            ports: schedule.ports().collect(),
            ..old.clone()
        };
        for rules in new.rules.values_mut() {
            rules.retain(|rule| rule.store.is_some() || rule.from_host.is_some());
            rules.iter_mut().for_each(|rule| rule.ports = 0);
        }
        for forward in schedule
            .forwards
            .iter()
            .filter(|f| f.node < self.cards.len())
        {
            let (sender, rules) = (
                new.labels[&forward.sender],
                new.rules.entry(forward.node).or_default(),
            );
            let ports = forward.ports.iter().fold(0, |mask, port| mask | 1 << port);
            match rules
                .iter_mut()
                .find(|rule| rule.sender == sender && rule.place.is_none())
            {
                Some(rule) => rule.ports = ports,
                None => rules.push(Rule {
                    group,
                    sender,
                    ports,
                    ..Rule::default()
                }),
            }
        }
        new.rules.retain(|_, rules| !rules.is_empty());
        self.release(old);
        if let Err(lack) = self.occupy(&new) {
            self.occupy(old).expect("it has just been given back");
            return Err(lack);
        }
        Ok(new)
    }
}
