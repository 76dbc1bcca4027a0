//! Finds out whether cards' links to a plain switch carry frames.
//!
//! The switch floods each port's announcement to the other ports. So a port whose count of frames stands still, while
//! another port's rises, has a dead link. A card with a single link to the switch cannot be checked.

use std::collections::BTreeMap;

use netfold_planning::Topology;
use netfold_planning::topology::Port;
use netfold_wire::registers::{self as reg, Registers};

use crate::cards::Cards;
use crate::link_health::LinkHealth;

/// Ticks between announcements while a link is dead. They are broadcasts, which every host gets.
const ANNOUNCE_TICKS: u32 = 8;
/// Ticks between checks of links that nothing points to.
const PATROL_TICKS: u32 = 40;

struct PortState {
    switch_port: Port,
    rx_count: Option<u32>,
    health: LinkHealth,
}

/// Empty while no link is suspect.
#[derive(Default)]
pub struct AttachedLinks {
    ports: BTreeMap<Port, PortState>,
    /// Ticks since the check began, and since the last patrol.
    ticks: u32,
    patrol_ticks: u32,
    has_announced: bool,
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
                health: LinkHealth::default(),
            });
        }
    }

    /// To be called at each tick.
    pub fn patrol(&mut self, topology: &Topology) {
        self.patrol_ticks = (self.patrol_ticks + 1) % PATROL_TICKS;
        if self.patrol_ticks == 0 {
            self.suspect(topology);
        }
    }

    /// Both ends of each dead link.
    pub fn dead(&self) -> impl Iterator<Item = Port> {
        let dead = (self.ports.iter()).filter(|(_, state)| state.health.is_down());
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
        let has_crossed =
            std::mem::take(&mut self.has_announced) && has_heard.contains(&Some(true));
        for (state, has_heard) in self
            .ports
            .values_mut()
            .zip(has_heard)
            .filter(|_| has_crossed)
        {
            has_heard.inspect(|&has_heard| state.health.record(f32::from(u8::from(!has_heard))));
        }
        self.ticks = self.ticks.wrapping_add(1);
        let is_checking = match has_crossed {
            true => self.ports.values().any(|state| state.health.is_changing()),
            false => self.ticks <= ANNOUNCE_TICKS,
        };
        if !is_checking && self.dead().next().is_none() {
            self.ports.clear();
        } else if is_checking || self.ticks.is_multiple_of(ANNOUNCE_TICKS) {
            let mut nodes = Vec::from_iter(self.ports.keys().map(|port| port.node));
            nodes.dedup();
            self.has_announced = true;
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
