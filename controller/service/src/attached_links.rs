//! Finds out whether cards' links to a plain switch carry frames.
//!
//! The switch floods each port's announcement to the other ports. So a port whose count of frames stands still, while
//! another port's rises, has a dead link. A card with a single link to the switch cannot be checked.

use std::collections::BTreeMap;

use netfold_planning::Topology;
use netfold_planning::topology::Port;
use netfold_wire::registers::{self as reg, Registers};

use crate::cards::Cards;
use crate::link_monitor::SILENT_TICKS;

/// Ticks between announcements while a link is dead. They are broadcasts, which every host gets.
const ANNOUNCE_TICKS: u32 = 8;

struct PortState {
    switch_port: Port,
    rx_count: Option<u32>,
    silent_ticks: u32,
}

/// Empty while no link is suspect.
#[derive(Default)]
pub struct AttachedLinks {
    ports: BTreeMap<Port, PortState>,
    ticks: u32,
}

impl AttachedLinks {
    /// Starts to check all links, unless that has begun.
    pub fn suspect(&mut self, topology: &Topology) {
        let node = topology.nodes() - 1;
        if self.ports.is_empty() {
            self.ticks = 0;
        }
        for (number, port) in topology.neighbours(node) {
            self.ports.entry(port).or_insert(PortState {
                switch_port: Port { node, number },
                rx_count: None,
                silent_ticks: 0,
            });
        }
    }

    /// Both ends of each dead link.
    pub fn dead(&self) -> impl Iterator<Item = Port> {
        let dead = (self.ports.iter()).filter(|(_, state)| state.silent_ticks > SILENT_TICKS);
        dead.flat_map(|(&port, state)| [port, state.switch_port])
    }

    pub fn tick<R: Registers>(&mut self, cards: &mut Cards<R>) {
        let mut has_heard = Vec::new();
        for (port, state) in &mut self.ports {
            let counter = reg::heard(port.number as u8);
            let rx_count = cards.with(port.node, |card| card.read(counter)).ok();
            let before = std::mem::replace(&mut state.rx_count, rx_count);
            has_heard.push(before.zip(rx_count).map(|(before, now)| before != now));
        }
        let any_has_heard = has_heard.contains(&Some(true));
        for (state, has_heard) in self.ports.values_mut().zip(has_heard) {
            state.silent_ticks = match has_heard {
                Some(true) => 0,
                Some(false) => state.silent_ticks.saturating_add(any_has_heard.into()),
                None => state.silent_ticks,
            };
        }
        self.ticks = self.ticks.wrapping_add(1);
        let is_undecided = |state: &PortState| (1..=SILENT_TICKS).contains(&state.silent_ticks);
        let is_checking =
            self.ticks <= ANNOUNCE_TICKS || any_has_heard && self.ports.values().any(is_undecided);
        if !is_checking && self.dead().next().is_none() {
            self.ports.clear();
        } else if is_checking || self.ticks.is_multiple_of(ANNOUNCE_TICKS) {
            let mut nodes = Vec::from_iter(self.ports.keys().map(|port| port.node));
            nodes.dedup();
            for node in nodes {
                let announce = |card: &mut R| {
                    card.read(reg::ATTACHED)
                        .and_then(|same| card.write(reg::ATTACHED, same))
                };
                cards.with(node, announce).ok();
            }
        }
    }
}
