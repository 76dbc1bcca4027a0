//! The cards and the switches, as the controller programs them.

use std::collections::BTreeMap;
use std::io;

use netfold_wire::control::CardStatus;
use netfold_wire::registers::Registers;

use crate::openflow::{self, Flow, Switch};
use crate::topology::Port;
use crate::{Placement, Room, Schedule, Topology, card, switching};

pub struct Fabric<R> {
    pub topology: Topology,
    pub room: Room,
    cards: Vec<R>,
    switches: Vec<Box<dyn Switch>>,
}

/// A group's rules and flows, in place.
pub struct Installed {
    pub placement: Placement,
    flows: BTreeMap<usize, Vec<Flow>>,
}

impl<R: Registers> Fabric<R> {
    /// Empties the cards' rules, and has all pass other traffic.
    pub fn new(
        topology: Topology,
        cards: Vec<R>,
        switches: Vec<Box<dyn Switch>>,
    ) -> io::Result<Self> {
        assert_eq!(
            (cards.len(), switches.len()),
            (topology.cards().len(), topology.switches().len())
        );
        let mut fabric = Self {
            room: Room::new(&topology),
            topology,
            cards,
            switches,
        };
        for (node, plan) in switching::plan(&fabric.topology).iter().enumerate() {
            if let Some(switch) = node.checked_sub(fabric.cards.len()) {
                fabric.add_flows(switch, &plan.flows())?;
                continue;
            }
            let station = fabric.topology.card_station(node);
            on_card(&fabric.topology, &mut fabric.cards, node, |registers| {
                card::identify(registers, station)?;
                plan.program(registers)
            })?;
        }
        Ok(fabric)
    }

    /// Learns from the switches which links are down.
    pub fn survey(&mut self) {
        self.room.down.clear();
        for (switch, node) in self.switches.iter().zip(self.cards.len()..) {
            for (number, far) in self
                .topology
                .neighbours(node)
                .filter(|link| !switch.is_up(link.0))
            {
                self.room.down.extend([Port { node, number }, far]);
            }
        }
    }

    /// If it fails, nothing is left, and the room is given back.
    pub fn install(&mut self, schedule: &Schedule, placement: Placement) -> io::Result<Installed> {
        let mut installed = Installed {
            flows: BTreeMap::new(),
            placement,
        };
        let mut reached = 0;
        let mut flows = openflow::flows(&self.topology, schedule, &installed.placement).into_iter();
        let switched = flows.try_for_each(|(switch, flows)| {
            self.add_flows(switch, &flows)?;
            installed.flows.insert(switch, flows);
            Ok(())
        });
        let outcome = switched.and_then(|()| {
            installed
                .placement
                .rules
                .iter()
                .try_for_each(|(&index, rules)| {
                    on_card(&self.topology, &mut self.cards, index, |registers| {
                        card::check(registers)?;
                        reached += 1;
                        card::install(registers, rules)
                    })
                })
        });
        // The first failure is the one to report.
        outcome.inspect_err(|_| drop(self.remove(&installed, reached)))?;
        Ok(installed)
    }

    pub fn uninstall(&mut self, installed: &Installed) -> io::Result<()> {
        self.remove(installed, usize::MAX)
    }

    /// A rule that stays on a card may still fill its slots, so then the room is not given back. A
    /// card that was never reached has no rules to stay.
    fn remove(
        &mut self,
        Installed { placement, flows }: &Installed,
        cards: usize,
    ) -> io::Result<()> {
        flows
            .iter()
            .for_each(|(&switch, flows)| self.switches[switch].remove(flows));
        let remove = |(&index, rules): (&usize, &Vec<_>)| {
            on_card(&self.topology, &mut self.cards, index, |registers| {
                card::remove(registers, rules)
            })
        };
        let outcomes = Vec::from_iter(placement.rules.iter().take(cards).map(remove));
        outcomes.into_iter().collect::<io::Result<()>>()?;
        self.room.give_back(placement);
        Ok(())
    }

    fn add_flows(&mut self, switch: usize, flows: &[Flow]) -> io::Result<()> {
        let name = &self.topology.switches()[switch].name;
        (self.switches[switch].add(flows))
            .map_err(|e| io::Error::new(e.kind(), format!("switch {name}: {e}")))
    }

    /// The topology, and a way to read a card's slot.
    pub fn slots(
        &mut self,
    ) -> (
        &Topology,
        impl FnMut(usize, u16) -> io::Result<netfold_wire::tables::Slot>,
    ) {
        let (topology, cards) = (&self.topology, &mut self.cards);
        (topology, move |index, slot| {
            on_card(topology, cards, index, |registers| {
                card::slot(registers, slot)
            })
        })
    }

    pub fn status(&mut self) -> Vec<CardStatus> {
        let cards = self
            .topology
            .cards()
            .iter()
            .zip(&mut self.cards)
            .enumerate();
        let status =
            |(index, (described, registers)): (usize, (&crate::topology::Card, &mut R))| {
                let (free_slots, free_rules) = self.room.free(index);
                let counters = card::counters(registers);
                CardStatus {
                    name: described.name.clone(),
                    free_slots,
                    free_rules,
                    counters: counters
                        .iter()
                        .flatten()
                        .map(|(c, n)| (c.name().into(), *n))
                        .collect(),
                    error: counters.err().map(|error| error.to_string()),
                }
            };
        cards.map(status).collect()
    }
}

fn on_card<R, T>(
    topology: &Topology,
    cards: &mut [R],
    index: usize,
    job: impl FnOnce(&mut R) -> io::Result<T>,
) -> io::Result<T> {
    job(&mut cards[index])
        .map_err(|e| io::Error::new(e.kind(), format!("card {}: {e}", topology.name(index))))
}
