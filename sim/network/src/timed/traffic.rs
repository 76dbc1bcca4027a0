//! Competing traffic: full frames that are not netfold's, from each host to random others.

use netfold_planning::Topology;
use netfold_planning::conditions::{Conditions, Picos};
use netfold_planning::topology::{Peer, Port};
use netfold_wire::frame::MAX_FRAME;
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

/// A switch drops a competing frame if this many bytes wait for its port.
pub const SWITCH_BUFFER: usize = 128 << 10;
/// IEEE 802's first EtherType for experiments.
const ETHER_TYPE: [u8; 2] = [0x88, 0xb5];
/// Where a frame has the number of the host that it is for.
const HOST_AT: usize = 14;

pub fn is_competing(frame: &[u8]) -> bool {
    frame.get(12..14) == Some(&ETHER_TYPE)
}

pub struct Traffic {
    /// The share of each host's link that the frames take.
    share: f64,
    rng: ChaCha8Rng,
    /// For each switch that frames have been for, each node's [distance](netfold_planning::topology::Paths::distance)
    /// to it by switches alone.
    distances: FxHashMap<usize, Vec<u32>>,
}

impl Traffic {
    pub fn new(share: f64, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        // Faults and the ranks' skew take the streams from 0 up.
        rng.set_stream(u64::MAX);
        Self {
            share,
            rng,
            distances: FxHashMap::default(),
        }
    }

    /// How long a frame takes a host's link. In each such slot of time, the host may send one.
    pub fn slot(topology: &Topology, conditions: &Conditions, host: usize) -> Picos {
        let link = topology.link_settings(Peer::Host(host));
        link.apply(conditions).on_wire(MAX_FRAME, 1)
    }

    /// When a host's first slot starts, so that the hosts' slots do not line up.
    pub fn first_slot(&mut self, slot: Picos) -> Picos {
        self.rng.random_range(0..=slot)
    }

    /// The frame that a host sends in its next slot, if any. The topology must have another host.
    pub fn draw(&mut self, topology: &Topology, host: usize) -> Option<Vec<u8>> {
        self.rng.random_bool(self.share).then(|| {
            let hosts = topology.hosts().len();
            let to = (host + self.rng.random_range(1..hosts)) % hosts;
            let number = (to as u16).to_le_bytes();
            let [to, from] = [to, host].map(|host| topology.host_station(host).mac);
            let mut frame = [&to[..], &from, &ETHER_TYPE, &number].concat();
            frame.resize(MAX_FRAME, 0);
            frame
        })
    }

    /// The port by which a switch sends a competing frame on: a random one on a shortest path, as in a fabric with ECMP.
    /// `None` if the way leads through other cards, which keep to the spanning tree.
    pub fn next_port(&mut self, topology: &Topology, switch: usize, frame: &[u8]) -> Option<u16> {
        let host = u16::from_le_bytes([frame[HOST_AT], frame[HOST_AT + 1]]);
        let last = last_port(topology, topology.hosts().get(usize::from(host))?.port)?;
        if last.node == switch {
            return Some(last.number);
        }
        let by_switches = |port: Port| (!topology.is_card(port.node)).then_some(0);
        let distances = (self.distances.entry(last.node))
            .or_insert_with(|| topology.paths_by(last.node, by_switches).distance);
        let nearer = Some(distances[switch]).filter(|&links| links != u32::MAX)? - 1;
        let ports = topology
            .neighbours(switch)
            .filter(|(_, far)| distances[far.node] == nearer);
        Some(ports.choose(&mut self.rng)?.0)
    }
}

/// The port of a switch that leads to the host at `port`, directly or through a card that has no other way out.
fn last_port(topology: &Topology, port: Port) -> Option<Port> {
    if !topology.is_card(port.node) {
        return Some(port);
    }
    let mut links = topology.neighbours(port.node);
    let (_, far) = links.next()?;
    (links.next().is_none() && !topology.is_card(far.node)).then_some(far)
}
