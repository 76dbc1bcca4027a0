//! Finds out whether links between cards carry frames.
//!
//! A card emits probes into a suspect link at each tick, until the far port's count of frames rises.

use std::collections::BTreeMap;
use std::io;

use netfold_planning::topology::{Peer, Port};
use netfold_planning::{Allocator, Placement, Topology};
use netfold_wire::registers::{self as reg, Registers};
use netfold_wire::tables::Rule;

use crate::card;
use crate::cards::Cards;

/// A link is dead after this many ticks with this many probes each.
const SILENT_TICKS: u32 = 4;
const PROBES: usize = 3;
/// Keys are random, so no group has this one.
const KEY: u64 = 0;

struct Suspect {
    far: Port,
    /// A rule that sends the probes, and one that takes them at the far end.
    rules: Option<Placement>,
    heard: Option<u32>,
    silent: u32,
    /// Something has failed that needs it, so a card that cannot be asked counts against it too.
    accused: bool,
}

#[derive(Default)]
pub struct Links {
    /// By the port that sends.
    suspects: BTreeMap<Port, Suspect>,
    patrolled: Option<Port>,
}

impl Links {
    /// Has no effect on a link to a host or a switch.
    pub fn accuse(&mut self, topology: &Topology, port: Port) {
        if let Some(suspect) = self.suspect(topology, port) {
            suspect.accused = true;
        }
    }

    /// Suspects the next link in turn.
    pub fn patrol(&mut self, topology: &Topology) {
        let first = self.patrolled.map_or(0, |port| port.node);
        let ports = (first..topology.cards().len()).flat_map(|node| {
            let links = topology.neighbours(node);
            (links.filter(|link| topology.is_card(link.1.node)))
                .map(move |(number, _)| Port { node, number })
        });
        self.patrolled = ports.into_iter().find(|&port| Some(port) > self.patrolled);
        if let Some(port) = self.patrolled {
            self.suspect(topology, port);
        }
    }

    fn suspect(&mut self, topology: &Topology, port: Port) -> Option<&mut Suspect> {
        let Peer::Port(far) = topology.peer(port)? else {
            return None;
        };
        (topology.is_card(port.node) && topology.is_card(far.node)).then(|| {
            self.suspects.entry(port).or_insert(Suspect {
                far,
                rules: None,
                heard: None,
                silent: 0,
                accused: false,
            })
        })
    }

    /// Both ends of each link that is dead either way.
    pub fn dead(&self) -> impl Iterator<Item = Port> {
        let dead = self
            .suspects
            .iter()
            .filter(|(_, s)| s.silent > SILENT_TICKS);
        dead.flat_map(|(&port, suspect)| [port, suspect.far])
    }

    pub fn probe<R: Registers>(&mut self, room: &mut Allocator, cards: &mut Cards<R>) {
        self.suspects.retain(|&port, suspect| {
            let Port { node, number } = suspect.far;
            let heard = cards
                .with(node, |card| card.read(reg::heard(number as u8)))
                .ok();
            if heard.is_some() && suspect.heard.is_some() && heard != suspect.heard {
                if let Some(placement) = &suspect.rules {
                    cards.replace(&placement.rules, &BTreeMap::new()).ok();
                    room.release(placement);
                }
                return false;
            }
            suspect.heard = heard;
            let sent = match suspect.send(port, room, cards) {
                Ok(sent) => sent && heard.is_some(),
                Err(_) => suspect.accused,
            };
            suspect.silent = suspect.silent.saturating_add(sent.into());
            true
        });
    }
}

impl Suspect {
    /// Returns false where the cards have no rule to spare.
    fn send<R: Registers>(
        &mut self,
        port: Port,
        room: &mut Allocator,
        cards: &mut Cards<R>,
    ) -> io::Result<bool> {
        let rule = |ports| Rule {
            group: KEY,
            ports,
            ..Rule::default()
        };
        let ends = [
            (port.node, rule(1 << port.number)),
            (self.far.node, rule(0)),
        ];
        if self.rules.is_none() {
            self.rules = room.allocate_sender(&ends);
        }
        let Some(placement) = &self.rules else {
            return Ok(false);
        };
        // They are written each time, as a card may have been reloaded.
        cards.replace(&BTreeMap::new(), &placement.rules)?;
        let sender = placement.rules[&port.node][0].sender;
        let emit = |card: &mut R| (0..PROBES).try_for_each(|_| card::emit(card, KEY, sender));
        cards.with(port.node, emit).map(|()| true)
    }
}
