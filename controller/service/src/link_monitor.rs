//! Finds out whether links between cards carry frames.
//!
//! A card emits probes into a suspect link at each tick, for as long as the far port's count of frames shows
//! a loss. Other frames hide some of that loss, but a bad link soon stalls them.

use std::collections::BTreeMap;
use std::io;

use netfold_planning::topology::{Peer, Port};
use netfold_planning::{Allocator, Placement, Topology};
use netfold_wire::registers::{self as reg, Registers};
use netfold_wire::tables::Rule;

use crate::attached_links::AttachedLinks;
use crate::card;
use crate::cards::Cards;
use crate::link_health::LinkHealth;

const PROBES: u32 = 8;
/// The group key of probes. Groups' keys are random, so no group has this key.
const PROBE_GROUP: u64 = 0;

struct LinkProbe {
    far: Port,
    /// The rule that sends the probes, and the rule that drops them at the far end.
    rules: Option<Placement>,
    /// The far port's count of received frames at the last tick.
    rx_count: Option<u32>,
    has_sent: bool,
    health: LinkHealth,
    /// Whether something that needs the link has failed. If so, a card that cannot be reached counts as silence too.
    has_failure: bool,
}

#[derive(Default)]
pub struct LinkMonitor {
    /// The links being probed, by the port that sends the probes.
    probes: BTreeMap<Port, LinkProbe>,
    /// The port that [`Self::probe_next`] chose last.
    cursor: Option<Port>,
    attached: AttachedLinks,
}

impl LinkMonitor {
    /// Starts to probe a link because something that needs it has failed. Ignores a link to a host or an
    /// OpenFlow switch.
    pub fn report_failure(&mut self, topology: &Topology, port: Port) {
        if topology.plain_switch().is_some() {
            self.attached.suspect(topology);
        } else if let Some(probe) = self.start_probe(topology, port) {
            probe.has_failure = true;
        }
    }

    /// Starts to probe the next link, in round-robin order.
    pub fn probe_next(&mut self, topology: &Topology) {
        if topology.plain_switch().is_some() {
            return self.attached.patrol(topology);
        }
        let first = self.cursor.map_or(0, |port| port.node);
        let ports = (first..topology.cards().len()).flat_map(|node| {
            let links = topology.neighbours(node);
            (links.filter(|link| topology.is_card(link.1.node)))
                .map(move |(number, _)| Port { node, number })
        });
        self.cursor = ports.into_iter().find(|&port| Some(port) > self.cursor);
        if let Some(port) = self.cursor {
            self.start_probe(topology, port);
        }
    }

    fn start_probe(&mut self, topology: &Topology, port: Port) -> Option<&mut LinkProbe> {
        let Peer::Port(far) = topology.peer(port)? else {
            return None;
        };
        (topology.is_card(port.node) && topology.is_card(far.node)).then(|| {
            self.probes.entry(port).or_insert(LinkProbe {
                far,
                rules: None,
                rx_count: None,
                has_sent: false,
                health: LinkHealth::default(),
                has_failure: false,
            })
        })
    }

    /// Both ends of each link that loses too much in either direction.
    pub fn dead(&self) -> impl Iterator<Item = Port> {
        let probes = self.probes.iter();
        let dead = probes.filter(|(_, probe)| probe.health.is_down());
        (dead.flat_map(|(&port, probe)| [port, probe.far])).chain(self.attached.dead())
    }

    pub fn tick<R: Registers>(&mut self, allocator: &mut Allocator, cards: &mut Cards<R>) {
        self.attached.tick(cards);
        self.probes.retain(|&port, probe| {
            let Port { node, number } = probe.far;
            // The rules that are free on a missing card are not known.
            if cards.missing.contains(&node) || cards.missing.contains(&port.node) {
                return false;
            }
            let counter = reg::heard(number as u8);
            let rx_count = cards.with(node, |card| card.read(counter)).ok();
            let before = std::mem::replace(&mut probe.rx_count, rx_count);
            let arrived = before
                .zip(rx_count)
                .map(|(before, now)| now.wrapping_sub(before).min(PROBES));
            if probe.has_sent || arrived == Some(PROBES) {
                probe
                    .health
                    .record(1.0 - arrived.unwrap_or(0) as f32 / PROBES as f32);
            }
            if probe.health.is_sound() {
                if let Some(placement) = &probe.rules {
                    cards.replace(&placement.rules, &BTreeMap::new()).ok();
                    allocator.release(placement);
                }
                return false;
            }
            probe.has_sent = match probe.send(port, allocator, cards) {
                Ok(sent) => sent && rx_count.is_some(),
                Err(_) => probe.has_failure,
            };
            true
        });
    }
}

impl LinkProbe {
    /// Sends the probes. Returns false if the cards have no free rule for them.
    fn send<R: Registers>(
        &mut self,
        port: Port,
        allocator: &mut Allocator,
        cards: &mut Cards<R>,
    ) -> io::Result<bool> {
        let rule = |ports| Rule {
            group: PROBE_GROUP,
            ports,
            ..Rule::default()
        };
        let ends = [
            (port.node, rule(1 << port.number)),
            (self.far.node, rule(0)),
        ];
        if self.rules.is_none() {
            self.rules = allocator.allocate_sender(&ends);
        }
        let Some(placement) = &self.rules else {
            return Ok(false);
        };
        // The rules are written each time, as a card may have been reloaded.
        cards.replace(&BTreeMap::new(), &placement.rules)?;
        let sender = placement.rules[&port.node][0].sender;
        let emit = |card: &mut R| {
            card::emit(card, PROBE_GROUP, sender)?;
            (1..PROBES).try_for_each(|_| card.write(reg::COMMAND, reg::Command::Emit.word(0)))
        };
        cards.with(port.node, emit).map(|()| true)
    }
}
