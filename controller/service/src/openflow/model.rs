//! What an OpenFlow switch does with netfold's flows.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use netfold_wire::Label;
use netfold_wire::frame::UDP_PORT;
use smoltcp::wire::{EthernetFrame, EthernetProtocol, IpProtocol, Ipv4Packet, UdpPacket};

use super::{Flow, Match, Switch};

/// A simulated switch. Clones share one flow table.
#[derive(Clone, Default)]
pub struct Model(
    Arc<Mutex<HashMap<Match, Vec<u16>>>>,
    /// Whether flows have been replaced through this clone.
    bool,
);

impl Model {
    fn table(&self) -> MutexGuard<'_, HashMap<Match, Vec<u16>>> {
        self.0.lock().expect("a panic ends the simulation")
    }

    /// The ports by which a frame leaves.
    pub fn forward(&self, from: u16, frame: &[u8]) -> Vec<u16> {
        let Ok(ethernet) = EthernetFrame::new_checked(frame) else {
            return Vec::new();
        };
        let ip = Ipv4Packet::new_checked(ethernet.payload()).ok();
        let ip =
            ip.filter(|ip| ethernet.ethertype() == EthernetProtocol::Ipv4 && ip.header_len() >= 20);
        let label = ip
            .as_ref()
            .map(|ip| Label(ip.dst_addr().to_bits() ^ Label(0).ip().to_bits()));
        let udp = ip.as_ref().filter(|ip| {
            ip.next_header() == IpProtocol::Udp && !ip.more_frags() && ip.frag_offset() == 0
        });
        let ours = udp.is_some_and(|ip| {
            ip.payload().len() >= 8 && UdpPacket::new_unchecked(ip.payload()).dst_port() == UDP_PORT
        });
        let matches = [
            label.map(|label| Match::Sender(from, label)),
            ours.then_some(Match::Stray),
            Some(Match::Mac(ethernet.dst_addr().0)),
            Some(Match::Port(from)),
        ];
        let table = self.table();
        let ports = matches.iter().flatten().find_map(|takes| table.get(takes));
        let ports = ports.into_iter().flatten().copied();
        ports.filter(|&port| port != from).collect()
    }
}

impl Switch for Model {
    fn add(&mut self, flows: &[Flow]) -> io::Result<()> {
        self.table()
            .extend(flows.iter().map(|flow| (flow.takes, flow.ports.clone())));
        Ok(())
    }

    fn remove(&mut self, flows: &[Flow]) {
        for flow in flows {
            self.table().remove(&flow.takes);
        }
    }

    fn replace(&mut self, old: &[Flow], new: &[Flow]) -> io::Result<()> {
        if !std::mem::replace(&mut self.1, true) {
            self.table().clear();
        }
        self.remove(old);
        self.add(new)
    }

    fn is_up(&self, _: u16) -> bool {
        true
    }
}
