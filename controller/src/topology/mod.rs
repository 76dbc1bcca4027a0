//! Hosts, cards and the cables between them. Both are known by their index.

mod details;
mod file;
mod named;

use std::collections::VecDeque;
use std::fmt;
use std::net::Ipv4Addr;
use std::path::Path;

use netfold_channel::Address;
use netfold_wire::Station;
use netfold_wire::registers::{DMA_PORT, PORTS};

pub use self::details::{CardEntry, DMA_GAP, Description, HostDetails, HostEntry, same_host};

pub const MAX_HOSTS: usize = 16_384;
pub const MAX_CARDS: usize = 16_384;

/// What is wrong with a topology, where, and how to mend it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TopologyError(String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    pub card: usize,
    pub number: u8,
}

/// What is at the far end of a card's port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Host(usize),
    Card(Port),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    pub port: Port,
    pub details: HostDetails,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub name: String,
    pub peers: [Option<Peer>; PORTS],
    pub agent: Option<Address>,
    pub ip: Option<Ipv4Addr>,
}

impl Card {
    /// Where its agent listens.
    pub fn agent(&self) -> Address {
        self.agent
            .clone()
            .unwrap_or(Address::loopback(netfold_wire::agent::PORT))
    }
}

/// A connected fabric with at least one host, each on one port of a card.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topology {
    hosts: Vec<Host>,
    cards: Vec<Card>,
}

/// Shortest paths to one card from all that reach it.
pub struct Paths {
    /// The cards, nearest first.
    pub order: Vec<usize>,
    /// For each card but the first, its own port and the far port of the link that leads nearer.
    pub toward: Vec<Option<(u8, Port)>>,
}

impl Paths {
    /// The cards on the way from `card`, both ends included.
    pub fn route(&self, card: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(card), |&card| Some(self.toward[card]?.1.card))
    }
}

impl Topology {
    /// Takes a name such as `tree:8`, or the path of a TOML file.
    pub fn load(name_or_path: &str) -> Result<Self, TopologyError> {
        let path = Path::new(name_or_path);
        if path.exists() || path.extension().is_some() || name_or_path.contains('/') {
            file::read(path)
        } else {
            named::build(name_or_path)
        }
    }

    pub fn from_toml(text: &str) -> Result<Self, TopologyError> {
        file::parse(text)
    }

    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    pub fn cards(&self) -> &[Card] {
        &self.cards
    }

    pub fn host_station(&self, host: usize) -> Station {
        let made_up = station(0, host);
        Station {
            mac: self.hosts[host].details.mac.unwrap_or(made_up.mac),
            ..made_up
        }
    }

    pub fn card_station(&self, card: usize) -> Station {
        let made_up = station(1, card);
        Station {
            ip: self.cards[card].ip.unwrap_or(made_up.ip),
            ..made_up
        }
    }

    /// Each cable once.
    pub fn links(&self) -> impl Iterator<Item = (End, End)> {
        let end = |port: Port| End::Port(self.cards[port.card].name.clone(), port.number);
        let ports = (0..self.cards.len())
            .flat_map(|card| (0..PORTS as u8).map(move |number| Port { card, number }));
        ports.filter_map(
            move |port| match self.cards[port.card].peers[usize::from(port.number)]? {
                Peer::Host(host) => Some((End::Host(self.hosts[host].name.clone()), end(port))),
                Peer::Card(far) => (far.card > port.card).then(|| (end(port), end(far))),
            },
        )
    }

    /// The topology as its file has it.
    pub fn description(&self) -> Description {
        let host = |Host { name, details, .. }| HostEntry { name, details };
        let card = |Card {
                        name, agent, ip, ..
                    }| CardEntry { name, agent, ip };
        Description {
            hosts: self.hosts.iter().cloned().map(host).collect(),
            cards: self.cards.iter().cloned().map(card).collect(),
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

    /// The most cards on the shortest path between two hosts.
    pub fn cards_across(&self) -> usize {
        let has_host = |&card: &usize| {
            self.cards[card]
                .peers
                .iter()
                .any(|p| matches!(p, Some(Peer::Host(_))))
        };
        let farthest = |from| {
            let paths = self.paths_to(from);
            let card = paths.order.iter().copied().rfind(has_host).unwrap_or(from);
            (card, paths.route(card).count())
        };
        let ends = self
            .cards
            .iter()
            .flat_map(|card| &card.peers)
            .filter(|p| matches!(p, Some(Peer::Card(_))));
        if ends.count() / 2 < self.cards.len() {
            // In a tree, the farthest from anywhere is an end of a longest path.
            return farthest(farthest(0).0).1;
        }
        (0..self.cards.len())
            .filter(has_host)
            .map(|card| farthest(card).1)
            .max()
            .unwrap_or(1)
    }

    pub fn paths_to(&self, root: usize) -> Paths {
        let (mut order, mut toward) = (Vec::new(), vec![None; self.cards.len()]);
        let mut queue = VecDeque::from([root]);
        while let Some(card) = queue.pop_front() {
            order.push(card);
            for (peer, number) in self.cards[card].peers.iter().zip(0..) {
                if let Some(Peer::Card(far)) = peer
                    && far.card != root
                    && toward[far.card].is_none()
                {
                    toward[far.card] = Some((far.number, Port { card, number }));
                    queue.push_back(far.card);
                }
            }
        }
        Paths { order, toward }
    }

    fn add_card(&mut self, name: String) -> usize {
        let peers = [None; PORTS];
        self.cards.push(Card {
            name,
            peers,
            agent: None,
            ip: None,
        });
        self.cards.len() - 1
    }

    fn add_host(&mut self, name: String, port: Port) {
        *self.peer_mut(port) = Some(Peer::Host(self.hosts.len()));
        self.hosts.push(Host {
            name,
            port,
            details: HostDetails::default(),
        });
    }

    fn connect(&mut self, a: Port, b: Port) {
        *self.peer_mut(a) = Some(Peer::Card(b));
        *self.peer_mut(b) = Some(Peer::Card(a));
    }

    fn peer_mut(&mut self, port: Port) -> &mut Option<Peer> {
        &mut self.cards[port.card].peers[usize::from(port.number)]
    }

    const fn empty() -> Self {
        Self {
            hosts: Vec::new(),
            cards: Vec::new(),
        }
    }
}

/// One end of a cable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    Host(String),
    Port(String, u8),
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host(name) => name.fmt(f),
            Self::Port(card, port) => write!(f, "{card}:{}", PortName(*port)),
        }
    }
}

/// Shows a port's number as topology files write it.
pub struct PortName(pub u8);

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            DMA_PORT => f.write_str("dma"),
            number => number.fmt(f),
        }
    }
}

/// Locally administered MAC addresses, and IPv4 addresses in 10.78.0.0/15.
pub(crate) fn station(kind: u8, index: usize) -> Station {
    let [high, low] = (index as u16 + 1).to_be_bytes();
    Station {
        mac: [0x02, 0x4e, 0x46, kind, high, low],
        ip: Ipv4Addr::new(10, 78 + kind, high, low),
    }
}
