//! Hosts, cards, switches and the cables between them, each known by its index. Cards and switches
//! are both **nodes**, and the cards come first. A **plain switch** is one that netfold does not control. A topology
//! with one has no other switch, and all its cables end there.

mod details;
mod file;
mod link_settings;
mod named;
mod paths;

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;
use std::path::Path;

use netfold_wire::registers::DMA_PORT;
use netfold_wire::{Address, AttachedPort, Station};

pub use self::details::{CardEntry, DMA_GAP, Description, HostDetails, HostEntry, same_host};
pub use self::link_settings::LinkSettings;
pub use self::paths::Paths;

pub const MAX_HOSTS: usize = 16_384;
pub const MAX_CARDS: usize = 16_384;
pub const MAX_SWITCHES: usize = 4096;
/// An OpenFlow group with more ports would not fit in one OpenFlow message.
pub const MAX_SWITCH_CABLES: usize = 2000;

/// What is wrong with a topology, where, and how to fix it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TopologyError(String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port {
    pub node: usize,
    /// From 0 on a card, and from 1 on a switch.
    pub number: u16,
}

/// What is at the far end of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Peer {
    Host(usize),
    Port(Port),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    /// The port of a card or a switch that the host is cabled to.
    pub port: Port,
    pub details: HostDetails,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub name: String,
    pub agent: Option<Address>,
    pub ip: Option<Ipv4Addr>,
}

impl Card {
    /// The address on which the card's agent listens.
    pub fn agent(&self) -> Address {
        self.agent
            .clone()
            .unwrap_or(Address::loopback(netfold_wire::agent::PORT))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Switch {
    pub name: String,
    /// The switch's OpenFlow datapath id.
    pub datapath: u64,
}

impl Switch {
    /// Datapath ids that no switch has, as they end in the broadcast address. In a [`Description`] they stand for a
    /// plain switch that floods, and for one that snoops.
    const PLAIN: [u64; 2] = [u64::MAX - (1 << 48), u64::MAX];

    /// The plain switch of this entry of a [`Description`], if it is one.
    pub fn plain(&self) -> Option<PlainSwitch> {
        Self::PLAIN.contains(&self.datapath).then(|| PlainSwitch {
            name: self.name.clone(),
            snoops: self.datapath == Self::PLAIN[1],
        })
    }
}

/// An ordinary learning switch, or any network of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlainSwitch {
    pub name: String,
    /// Whether it snoops IGMP. If not, it floods multicast frames.
    pub snoops: bool,
}

impl From<PlainSwitch> for Switch {
    fn from(PlainSwitch { name, snoops }: PlainSwitch) -> Self {
        let datapath = Self::PLAIN[usize::from(snoops)];
        Self { name, datapath }
    }
}

/// A connected fabric with at least one host and one card.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    hosts: Vec<Host>,
    cards: Vec<Card>,
    switches: Vec<Switch>,
    plain_switch: Option<PlainSwitch>,
    /// Each node's cabled ports, sorted by number.
    cables: Vec<Vec<(u16, Peer)>>,
    /// The flow table of each OpenFlow switch whose entry names one, by node.
    flow_tables: BTreeMap<usize, u8>,
    /// The real number of each switch's port whose [`Port::number`] stands in for one of over 16 bits.
    long_numbers: BTreeMap<Port, u32>,
    /// By each port of a link that has a rate or a delay of its own.
    link_settings: BTreeMap<Port, LinkSettings>,
}

impl Topology {
    /// Takes a name such as `tree:8`, or the path of a TOML file.
    pub fn load(name_or_path: &str) -> Result<Self, TopologyError> {
        let path = Path::new(name_or_path);
        if path.exists() || path.extension().is_some() || name_or_path.contains('/') {
            file::read(path)
        } else {
            Self::from_name(name_or_path)
        }
    }

    pub fn from_name(name: &str) -> Result<Self, TopologyError> {
        named::build(name)
    }

    pub fn from_toml(text: &str) -> Result<Self, TopologyError> {
        file::parse(text).map_err(TopologyError)
    }

    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    pub fn cards(&self) -> &[Card] {
        &self.cards
    }

    /// The OpenFlow switches.
    pub fn switches(&self) -> &[Switch] {
        &self.switches
    }

    /// The plain switch, which is then the last node.
    pub fn plain_switch(&self) -> Option<&PlainSwitch> {
        self.plain_switch.as_ref()
    }

    /// The addresses of the card port that a port of the plain switch is cabled to.
    pub fn attached_port(&self, switch_port: Port) -> Option<AttachedPort> {
        self.plain_switch.as_ref()?;
        match self.peer(switch_port)? {
            Peer::Port(Port { node, number }) if self.is_card(node) => {
                Some(AttachedPort::new(node, number as u8))
            }
            _ => None,
        }
    }

    pub fn flow_table(&self, node: usize) -> Option<u8> {
        self.flow_tables.get(&node).copied()
    }

    /// The number that the card or the switch itself has for a port.
    pub fn port_number(&self, port: Port) -> u32 {
        self.long_numbers
            .get(&port)
            .copied()
            .unwrap_or(port.number.into())
    }

    /// The reverse of [`Self::port_number`].
    pub fn numbered_port(&self, node: usize, number: u32) -> Option<Port> {
        let port = |number| Port { node, number };
        let mut long = self.long_numbers.range(port(0)..=port(u16::MAX));
        let long = long.find(|entry| *entry.1 == number).map(|entry| *entry.0);
        long.or_else(|| {
            Some(port(number.try_into().ok()?)).filter(|port| !self.long_numbers.contains_key(port))
        })
    }

    /// The same cabling on simulated switches, which have table 0 and ports of 16 bits.
    pub fn simulated(&self) -> Self {
        Self {
            flow_tables: BTreeMap::new(),
            long_numbers: BTreeMap::new(),
            ..self.clone()
        }
    }

    /// Whether a host is cabled straight to a switch.
    pub fn is_on_switch(&self, host: usize) -> bool {
        !self.is_card(self.hosts[host].port.node)
    }

    pub fn nodes(&self) -> usize {
        self.cables.len()
    }

    pub fn is_card(&self, node: usize) -> bool {
        node < self.cards.len()
    }

    pub fn name(&self, node: usize) -> &str {
        match (self.cards.get(node), &self.plain_switch) {
            (Some(card), _) => &card.name,
            (None, Some(plain)) => &plain.name,
            (None, None) => &self.switches[node - self.cards.len()].name,
        }
    }

    /// A node's cabled ports, in order.
    pub fn cables(&self, node: usize) -> &[(u16, Peer)] {
        &self.cables[node]
    }

    pub fn peer(&self, Port { node, number }: Port) -> Option<Peer> {
        let index = self.cables[node].binary_search_by_key(&number, |cable| cable.0);
        Some(self.cables[node][index.ok()?].1)
    }

    /// A node's ports that lead to other nodes, with the far port of each.
    pub fn neighbours(&self, node: usize) -> impl Iterator<Item = (u16, Port)> {
        self.cables[node]
            .iter()
            .filter_map(|&(number, peer)| match peer {
                Peer::Port(far) => Some((number, far)),
                Peer::Host(_) => None,
            })
    }

    pub fn host_station(&self, host: usize) -> Station {
        let generated = station(0, host);
        Station {
            mac: self.hosts[host].details.mac.unwrap_or(generated.mac),
            ..generated
        }
    }

    pub fn card_station(&self, card: usize) -> Station {
        let generated = station(1, card);
        Station {
            ip: self.cards[card].ip.unwrap_or(generated.ip),
            ..generated
        }
    }

    pub fn end(&self, peer: Peer) -> CableEnd {
        match peer {
            Peer::Host(host) => CableEnd::Host(self.hosts[host].name.clone()),
            Peer::Port(Port { node, number }) if self.is_card(node) => {
                CableEnd::Port(self.name(node).into(), number as u8)
            }
            Peer::Port(Port { node, number }) => CableEnd::Switch(self.name(node).into(), number),
        }
    }

    /// Names an end in a message. A plain switch's ports are left out, as their numbers need not be the real ones.
    pub fn end_name(&self, peer: Peer) -> String {
        match (self.end(peer), peer) {
            (CableEnd::Switch(name, _), _) if self.plain_switch().is_some() => name,
            (CableEnd::Switch(name, _), Peer::Port(port)) => {
                format!("{name}:{}", self.port_number(port))
            }
            (end, _) => end.to_string(),
        }
    }

    /// Names the cable on a port, the same from either end.
    pub fn link(&self, port: Port) -> String {
        let ends = [Peer::Port(port)].into_iter().chain(self.peer(port));
        let mut ends = Vec::from_iter(ends);
        ends.sort_by_key(|&end| self.end(end));
        Vec::from_iter(ends.into_iter().map(|end| self.end_name(end))).join(" - ")
    }

    /// The two ends of each cable, once. Where one end is a host, the host comes first.
    pub fn cable_ends(&self) -> impl Iterator<Item = (Peer, Port)> {
        let ends = self.cables.iter().enumerate().flat_map(|(node, cables)| {
            cables
                .iter()
                .map(move |&(number, peer)| (Port { node, number }, peer))
        });
        ends.filter_map(|(port, peer)| match peer {
            Peer::Host(_) => Some((peer, port)),
            Peer::Port(far) => (far > port).then_some((Peer::Port(port), far)),
        })
    }

    /// [`Self::cable_ends`] by name.
    pub fn links(&self) -> impl Iterator<Item = (CableEnd, CableEnd)> {
        self.cable_ends()
            .map(|(a, b)| (self.end(a), self.end(Peer::Port(b))))
    }

    /// The [simulated](Self::simulated) topology as its file has it, without the rates and delays of links.
    pub fn description(&self) -> Description {
        let host = |Host { name, details, .. }| HostEntry { name, details };
        let card = |Card { name, agent, ip }| CardEntry { name, agent, ip };
        Description {
            hosts: self.hosts.iter().cloned().map(host).collect(),
            cards: self.cards.iter().cloned().map(card).collect(),
            switches: (self.switches.iter().cloned())
                .chain(self.plain_switch.clone().map(Switch::from))
                .collect(),
            links: self
                .links()
                .map(|(a, b)| [a.to_string(), b.to_string()])
                .collect(),
        }
    }

    /// The host of each of `ranks` ranks: one each, or in blocks where hosts are fewer.
    pub fn place(&self, ranks: usize) -> Vec<usize> {
        let used = ranks.min(self.hosts.len());
        (0..ranks).map(|rank| rank * used / ranks).collect()
    }

    /// Cards come first among the nodes, so all must be added before any switch.
    fn add_card(&mut self, name: String) -> usize {
        self.cards.push(Card {
            name,
            agent: None,
            ip: None,
        });
        self.cables.push(Vec::new());
        self.nodes() - 1
    }

    fn add_switch(&mut self, name: String, datapath: u64) -> usize {
        self.switches.push(Switch { name, datapath });
        self.cables.push(Vec::new());
        self.nodes() - 1
    }

    fn add_plain_switch(&mut self, switch: PlainSwitch) -> usize {
        self.plain_switch = Some(switch);
        self.cables.push(Vec::new());
        self.nodes() - 1
    }

    fn add_host(&mut self, name: String, port: Port) {
        self.attach(port, Peer::Host(self.hosts.len()));
        self.hosts.push(Host {
            name,
            port,
            details: HostDetails::default(),
        });
    }

    fn connect(&mut self, a: Port, b: Port) {
        self.attach(a, Peer::Port(b));
        self.attach(b, Peer::Port(a));
    }

    fn attach(&mut self, Port { node, number }: Port, peer: Peer) {
        let index = self.cables[node].partition_point(|cable| cable.0 < number);
        self.cables[node].insert(index, (number, peer));
    }
}

/// One end of a cable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CableEnd {
    Host(String),
    /// A card's name and port.
    Port(String, u8),
    Switch(String, u16),
}

impl fmt::Display for CableEnd {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host(name) => name.fmt(f),
            Self::Port(card, DMA_PORT) => write!(f, "{card}:dma"),
            Self::Port(card, port) => write!(f, "{card}:{port}"),
            Self::Switch(switch, port) => write!(f, "{switch}:{port}"),
        }
    }
}

/// Locally administered MAC addresses, and IPv4 addresses in 10.78.0.0/15.
pub fn station(kind: u8, index: usize) -> Station {
    let [high, low] = (index as u16 + 1).to_be_bytes();
    Station {
        mac: [0x02, 0x4e, 0x46, kind, high, low],
        ip: Ipv4Addr::new(10, 78 + kind, high, low),
    }
}
