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
    /// A card's number and its ports on a plain switch, between which it switches nothing.
    attached: (usize, u8),
}

/// For each node but the root, its own port and the far port of its link towards the root. A link that is down is used
/// only where there is no other: the link may work, with only the controller's connection lost. Where hosts are cabled to
/// switches, the tree starts at one, and leads through a card only where it must.
fn spanning_tree(topology: &Topology, allocator: &Allocator) -> Vec<Option<(u16, Port)>> {
    let mut toward = vec![None; topology.nodes()];
    let mut nodes = topology.hosts().iter().map(|host| host.port.node);
    let root = nodes.find(|&node| !topology.is_card(node)).unwrap_or(0);
    let (mut by_preference, mut node) = (<[VecDeque<_>; 3]>::default(), root);
    loop {
        for (number, far) in topology.neighbours(node) {
            let preference = match allocator.is_up(far) {
                true => usize::from(root != 0 && topology.is_card(node)),
                false => 2,
            };
            by_preference[preference].push_back((Port { node, number }, far));
        }
        let mut links =
            std::iter::from_fn(|| by_preference.iter_mut().find_map(VecDeque::pop_front));
        let Some((near, far)) =
            links.find(|(_, far)| far.node != root && toward[far.node].is_none())
        else {
            return toward;
        };
        (toward[far.node], node) = (Some((far.number, near)), far.node);
    }
}

/// One entry for each card and OpenFlow switch.
pub fn plan(topology: &Topology, allocator: &Allocator) -> Vec<Switching> {
    if topology.plain_switch().is_some() {
        let ports =
            |card| (topology.cables(card).iter()).fold(0, |mask, cable| mask | 1 << cable.0);
        let attached = |card| Switching {
            attached: (card, ports(card)),
            ..Switching::default()
        };
        return (0..topology.cards().len()).map(attached).collect();
    }
    let toward = spanning_tree(topology, allocator);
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
        // The host's ancestors in the tree route down to the host, and all other nodes route up.
        let mut ports: Vec<_> = toward.iter().map(|link| link.map_or(0, |l| l.0)).collect();
        for port in std::iter::successors(Some(host.port), |p| toward[p.node].map(|l| l.1)) {
            ports[port.node] = port.number;
        }
        let mac = topology.host_station(index).mac;
        for (node, port) in nodes.iter_mut().zip(ports) {
            node.routes.push((mac, port));
        }
    }
    nodes
}

impl Switching {
    pub fn program(&self, card: &mut impl Registers) -> io::Result<()> {
        let routes = Vec::from_iter(self.routes.iter().map(|&(mac, port)| Route {
            mac,
            port: port as u8,
        }));
        let flood = self.flood.iter().fold(0, |mask, port| mask | 1 << port);
        card::switch(card, flood, &routes)?;
        card::attach(card, self.attached.0, self.attached.1)
    }

    /// The flows for an OpenFlow switch. netfold's own frames are never flooded.
    pub fn flows(&self) -> Vec<Flow> {
        let flow = |takes, ports: &[u16]| Flow {
            takes,
            ports: ports.into(),
        };
        let mut flows = Vec::new();
        for &(mac, port) in &self.routes {
            flows.push(flow(Match::Mac(mac), &[port]));
        }
        for &port in &self.flood {
            flows.push(flow(Match::Port(port), &self.flood));
        }
        flows.push(flow(Match::Stray, &[]));
        flows
    }
}
