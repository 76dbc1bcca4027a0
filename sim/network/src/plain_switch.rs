//! A model of an ordinary switch, which has learned every address.

use std::collections::HashMap;

use netfold_planning::Topology;
use netfold_planning::topology::{Peer, Port};
use netfold_wire::Label;

pub struct PlainSwitchModel {
    ports: Vec<u16>,
    unicast: HashMap<[u8; 6], u16>,
    /// The ports that have joined each multicast address, once for each member. `None` in a switch that floods.
    members: Option<HashMap<[u8; 6], Vec<u16>>>,
}

impl PlainSwitchModel {
    /// The topology's last node. If it `snoops`, it must be told who [joins](Self::join) and who leaves.
    pub fn new(topology: &Topology, snoops: bool) -> Self {
        let node = topology.nodes() - 1;
        let cables = topology.cables(node).iter();
        let address = |&(number, peer): &(u16, Peer)| match peer {
            Peer::Host(host) => Some((topology.host_station(host).mac, number)),
            Peer::Port(_) => Some((topology.attached_port(Port { node, number })?.mac(), number)),
        };
        Self {
            ports: cables.clone().map(|cable| cable.0).collect(),
            unicast: cables.filter_map(address).collect(),
            members: snoops.then(HashMap::new),
        }
    }

    pub fn join(&mut self, port: u16, label: Label) {
        if let Some(members) = &mut self.members {
            let ports = members.entry(label.mac()).or_default();
            ports.insert(ports.partition_point(|&other| other < port), port);
        }
    }

    pub fn leave(&mut self, port: u16, label: Label) {
        if let Some(ports) = self
            .members
            .as_mut()
            .and_then(|all| all.get_mut(&label.mac()))
            && let Ok(index) = ports.binary_search(&port)
        {
            ports.remove(index);
        }
    }

    /// The ports by which a frame leaves. A multicast address that nobody has ever joined is flooded.
    pub fn forward(&self, from: u16, frame: &[u8]) -> Vec<u16> {
        let Some(to) = frame.first_chunk() else {
            return Vec::new();
        };
        let joined = || self.members.as_ref()?.get(to).map(Vec::as_slice);
        let known = self
            .unicast
            .get(to)
            .map(std::slice::from_ref)
            .or_else(joined);
        let mut ports = known.unwrap_or(&self.ports).to_vec();
        ports.retain(|&port| port != from);
        ports.dedup();
        ports
    }
}
