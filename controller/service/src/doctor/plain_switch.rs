//! Finds and tests a plain switch between the hosts and the cards.
//!
//! Every port is made an attached port, which forwards nothing, and each host sends a probe to each port's address. Over
//! a direct cable one host reaches one port, so anything more is a switch.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use netfold_planning::Topology;
use netfold_planning::topology::{CableEnd, PlainSwitch};
use netfold_wire::control::MemberConfig;
use netfold_wire::registers::{self as reg, DMA_PORT, Registers};
use netfold_wire::tables::{Cell, Rule, SLOTS, Store};
use netfold_wire::{AttachedPort, Label};

use super::probe::{ALL_PORTS, RESULT, TEST_ROUNDS, forward, member_config, store};
use super::{Doctor, Finding};
use crate::card;

const PROBE_TIME: Duration = Duration::from_millis(30);
/// The most hosts that probe at once.
const BATCH: usize = 64;
const _: () = assert!(BATCH <= SLOTS);

/// A card's name, and one of its ports.
type CardPort = (String, AttachedPort);

/// A plain switch, and the ports of cards that are on it.
pub(super) struct FoundSwitch {
    pub switch: PlainSwitch,
    pub ports: BTreeSet<CardPort>,
}

fn end((card, port): &CardPort) -> CableEnd {
    CableEnd::Port(card.clone(), port.port())
}

impl Doctor {
    /// Returns whether the cards are on a plain switch, or `expected` says so. If not, nothing has been found.
    pub(super) fn examine_plain_switch(&mut self, expected: Option<&Topology>) -> io::Result<bool> {
        let has_openflow = expected.is_some_and(|topology| !topology.switches().is_empty());
        if has_openflow || self.cards.len() > AttachedPort::MAX_CARDS {
            return Ok(false);
        }
        let reached = self.probe_ports()?;
        let ports = BTreeSet::from_iter(reached.values().flatten().cloned());
        let pairs = reached.values().map(BTreeSet::len).sum::<usize>();
        let is_found = pairs > ports.len() || reached.values().any(|ports| ports.len() > 1);
        let known = expected.and_then(Topology::plain_switch);
        if !is_found && known.is_none() {
            return Ok(false);
        }
        // A card that switched frames between these ports would make a loop.
        (self.cards.values_mut()).try_for_each(|card| card::switch(card, 0, &[]))?;
        let snoops = self.test_links(&reached, &ports)?;
        let silent = reached.iter().filter(|(_, ports)| ports.is_empty());
        self.check_for_tags(&Vec::from_iter(silent.map(|(host, _)| host.clone())))?;
        self.check_reach(&reached, &ports);
        if let Some(expected) = expected {
            self.compare_ports(expected, &ports, snoops);
        }
        let is_taken =
            |name: &String| self.hosts.contains_key(name) || self.cards.contains_key(name);
        let mut names = (0..).map(|number| format!("switch{number}"));
        let name =
            (known.map(|known| known.name.clone())).or_else(|| names.find(|name| !is_taken(name)));
        let switch = PlainSwitch {
            name: name.unwrap_or_default(),
            snoops: snoops.unwrap_or(true),
        };
        self.plain_switch = Some(FoundSwitch { switch, ports });
        Ok(true)
    }

    /// The ports that each host's probes reach. A host's probes have its number as their round, so they have a slot to
    /// themselves, in which each port is one input.
    fn probe_ports(&mut self) -> io::Result<BTreeMap<String, BTreeSet<CardPort>>> {
        for (number, card) in self.cards.values_mut().enumerate() {
            card::attach(card, number, ALL_PORTS)?;
        }
        let mut reached = BTreeMap::from_iter(
            self.hosts
                .keys()
                .map(|name| (name.clone(), BTreeSet::new())),
        );
        let mut hosts = Vec::from_iter(&mut self.hosts);
        for (number, (name, card)) in self.cards.iter_mut().enumerate() {
            let ports = Vec::from_iter((0..DMA_PORT).map(|port| AttachedPort::new(number, port)));
            for batch in hosts.chunks_mut(BATCH) {
                let (group, slots) = (rand::random(), batch.len().next_power_of_two());
                let rules =
                    Vec::from_iter(ports.iter().map(|&port| probe_rule(group, port, slots)));
                card::install(card, &rules)?;
                std::thread::scope(|scope| {
                    for ((_, (remote, station)), first_round) in batch.iter_mut().zip(0..) {
                        let (config, rules) = (member_config(group, *station), &rules);
                        // A host that fails here reaches no port, which is reported.
                        scope.spawn(move || {
                            for &Rule { sender, .. } in rules {
                                let config = MemberConfig {
                                    sender,
                                    first_round,
                                    ..config
                                };
                                remote.call(config, 0, PROBE_TIME).ok();
                            }
                        });
                    }
                });
                std::thread::sleep(PROBE_TIME);
                card::remove(card, &rules)?;
                for ((host, _), slot) in batch.iter().zip(0..) {
                    let present = card::slot(card, slot)?.present;
                    let ports = ports.iter().filter(|port| present >> port.port() & 1 == 1);
                    let found = reached.entry((*host).clone()).or_default();
                    found.extend(ports.map(|&port| (name.clone(), port)));
                }
            }
        }
        Ok(reached)
    }

    fn check_reach(
        &mut self,
        reached: &BTreeMap<String, BTreeSet<CardPort>>,
        ports: &BTreeSet<CardPort>,
    ) {
        for (host, own) in reached {
            let fault = match ports.difference(own).next() {
                _ if self.tagged.contains(host) => continue,
                _ if own.is_empty() => format!(
                    "dead link: no probe from {host} reaches a card: check its cable and --interface"
                ),
                Some(port) => format!(
                    "{host} does not reach {}, as other hosts do: cable all hosts and cards to the one switch and VLAN",
                    end(port)
                ),
                None => continue,
            };
            self.findings.push(Finding::Fault(fault));
        }
    }

    /// Passes a test collective between hosts and ports, so that each takes part. Returns whether the switch kept the
    /// results from the other ports, if there are any.
    fn test_links(
        &mut self,
        reached: &BTreeMap<String, BTreeSet<CardPort>>,
        ports: &BTreeSet<CardPort>,
    ) -> io::Result<Option<bool>> {
        let hosts = Vec::from_iter(
            reached
                .keys()
                .filter(|&host| !ports.is_empty() && reached[host] == *ports),
        );
        let (mut snoops, tests) = (None, hosts.len().max(ports.len()));
        for (host, port) in hosts
            .into_iter()
            .cycle()
            .zip(ports.iter().cycle())
            .take(tests)
        {
            let other = ports.iter().find(|&other| other != port);
            let heard = |doctor: &mut Self| {
                let read =
                    |(card, port): &CardPort| doctor.card(card).read(reg::heard(port.port()));
                other.map(read).transpose()
            };
            let (group, sender) = (rand::random(), Label::unicast(port.1, 0));
            let rules = vec![
                Rule {
                    sender,
                    ..store(group, 1)
                },
                forward(group, RESULT, port.1.port()),
            ];
            let before = heard(self)?;
            let outcome = self.test_collective(host, sender, &[(port.0.clone(), rules)])?;
            let flooded = before
                .zip(heard(self)?)
                .map(|(before, after)| after.wrapping_sub(before));
            // Other traffic can make a switch seem to flood, but never to snoop.
            snoops = snoops.max(
                flooded
                    .filter(|_| outcome.is_ok())
                    .map(|frames| frames < TEST_ROUNDS),
            );
            let way = format!("{host} - {}", end(port));
            self.findings.push(match outcome {
                Ok(()) => Finding::Good(format!("{way}: a test collective crossed the switch")),
                Err(cause) => Finding::Fault(format!("{way}: a test collective failed: {cause}")),
            });
        }
        self.findings.push(match snoops {
            Some(true) => Finding::Good("the switch snoops IGMP".into()),
            Some(false) => Finding::Good("the switch floods multicast frames".into()),
            None => Finding::Unknown(
                "it takes two ports of a card to tell whether the switch snoops IGMP".into(),
            ),
        });
        Ok(snoops)
    }

    fn compare_ports(
        &mut self,
        expected: &Topology,
        ports: &BTreeSet<CardPort>,
        snoops: Option<bool>,
    ) {
        let Some(switch) = expected.plain_switch() else {
            let fault = "the cards are on a plain switch, which the topology lacks: a controller with that topology \
                would make a loop, so have --agent and --write make a new one";
            return self.findings.push(Finding::Fault(fault.into()));
        };
        if self.hosts.is_empty() {
            let unknown = "no host has an agent, so the cards' links are not checked";
            return self.findings.push(Finding::Unknown(unknown.into()));
        }
        if ports.is_empty() && !self.tagged.is_empty() {
            let unknown = "no probe comes without a VLAN tag, so the cards' links are not checked";
            return self.findings.push(Finding::Unknown(unknown.into()));
        }
        let (name, found) = (&switch.name, BTreeSet::from_iter(ports.iter().map(end)));
        let is_reached = |end: &CableEnd| matches!(end, CableEnd::Port(card, _) if self.cards.contains_key(card));
        let wanted = BTreeSet::from_iter(expected.links().map(|link| link.0).filter(is_reached));
        let dead = (wanted.difference(&found))
            .map(|end| format!("dead link: no probe crosses between {name} and {end}"));
        let extra = (found.difference(&wanted))
            .map(|end| format!("extra cable: the topology has no link between {name} and {end}"));
        let snooping = (snoops.filter(|&snoops| snoops != switch.snoops))
            .map(|snoops| format!("switch {name}: the topology should have `snooping = {snoops}`"));
        self.findings
            .extend(dead.chain(extra).chain(snooping).map(Finding::Fault));
    }
}

/// Stores the probes to `port` in a cell of `slots` slots.
fn probe_rule(group: u64, port: AttachedPort, slots: usize) -> Rule {
    let cell = Cell {
        slots: slots as u16,
        inputs: DMA_PORT,
        emits: RESULT,
        base: 0,
    };
    Rule {
        group,
        sender: Label::unicast(port, port.port().into()),
        store: Some(Store {
            cell,
            position: port.port(),
            ..Store::default()
        }),
        ..Rule::default()
    }
}
