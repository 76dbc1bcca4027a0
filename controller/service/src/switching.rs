//! The spanning tree, and the routes along it, for frames that are not netfold's.

use std::collections::VecDeque;
use std::io;

use netfold_planning::topology::Port;
use netfold_planning::{Allocator, Topology};
use netfold_wire::registers::Registers;
use netfold_wire::tables::Route;

use crate::card;
use crate::openflow::{Flow, Match};

/// More routes than this would mostly collide in a card's table. Frames to the other hosts flood.
const MAX_ROUTES: usize = 64;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Switching {
    /// The ports of the spanning tree.
    flood: Vec<u16>,
    routes: Vec<([u8; 6], u16)>,
}

/// For each node but the first, its port and the far port of the link towards that one. A link that
/// is down is taken only where there is no other: it may be just the controller that has lost touch.
fn spanning_tree(topology: &Topology, room: &Allocator) -> Vec<Option<(u16, Port)>> {
    let mut toward = vec![None; topology.nodes()];
    let (mut up, mut down, mut node) = (VecDeque::new(), VecDeque::new(), 0);
    loop {
        for (number, far) in topology.neighbours(node) {
            let links = if room.is_up(far) { &mut up } else { &mut down };
            links.push_back((Port { node, number }, far));
        }
        let mut links = std::iter::from_fn(|| up.pop_front().or_else(|| down.pop_front()));
        let Some((near, far)) = links.find(|(_, far)| far.node != 0 && toward[far.node].is_none())
        else {
            return toward;
        };
        (toward[far.node], node) = (Some((far.number, near)), far.node);
    }
}

/// One entry for each node.
pub fn plan(topology: &Topology, room: &Allocator) -> Vec<Switching> {
    let toward = spanning_tree(topology, room);
    let mut nodes = vec![Switching::default(); toward.len()];
    for (node, link) in toward.iter().enumerate() {
        if let Some((up, parent)) = link {
            nodes[node].flood.push(*up);
            nodes[parent.node].flood.push(parent.number);
        }
    }
    for (index, host) in topology.hosts().iter().enumerate() {
        nodes[host.port.node].flood.push(host.port.number);
        if index >= MAX_ROUTES {
            continue;
        }
        // Nodes above the host lead down to it, and all the others lead up.
        let mut ports: Vec<_> = toward.iter().map(|link| link.map_or(0, |l| l.0)).collect();
        for port in std::iter::successors(Some(host.port), |p| toward[p.node].map(|l| l.1)) {
            ports[port.node] = port.number;
        }
        let mac = topology.host_station(index).mac;
        nodes
            .iter_mut()
            .zip(ports)
            .for_each(|(node, port)| node.routes.push((mac, port)));
    }
    nodes
}

impl Switching {
    pub fn program(&self, card: &mut impl Registers) -> io::Result<()> {
        let routes = Vec::from_iter(self.routes.iter().map(|&(mac, port)| Route {
            mac,
            port: port as u8,
        }));
        card::switch(
            card,
            self.flood.iter().fold(0, |mask, port| mask | 1 << port),
            &routes,
        )
    }

    /// For a switch. netfold's own frames are never flooded.
    pub fn flows(&self) -> Vec<Flow> {
        let flow = |takes, ports: &[u16]| Flow {
            takes,
            ports: ports.into(),
        };
        let routes = self
            .routes
            .iter()
            .map(|&(mac, port)| flow(Match::Mac(mac), &[port]));
        let floods = self
            .flood
            .iter()
            .map(|&port| flow(Match::Port(port), &self.flood));
        routes
            .chain(floods)
            .chain([flow(Match::Stray, &[])])
            .collect()
    }
}
