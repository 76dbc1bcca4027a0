//! Competing traffic: full frames that are not netfold's, from each host to random others.

use netfold_planning::Topology;
use netfold_planning::conditions::{Conditions, Picos};
use netfold_planning::topology::Peer;
use netfold_wire::frame::MAX_FRAME;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// A switch drops a competing frame if this many bytes wait for its port.
pub const SWITCH_BUFFER: usize = 128 << 10;
/// IEEE 802's first EtherType for experiments.
const ETHER_TYPE: [u8; 2] = [0x88, 0xb5];

pub fn is_competing(frame: &[u8]) -> bool {
    frame.get(12..14) == Some(&ETHER_TYPE)
}

pub struct Traffic {
    /// The share of each host's link that the frames take.
    share: f64,
    rng: ChaCha8Rng,
}

impl Traffic {
    pub fn new(share: f64, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        // Faults and the ranks' skew take the streams from 0 up.
        rng.set_stream(u64::MAX);
        Self { share, rng }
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
            let [to, from] = [to, host].map(|host| topology.host_station(host).mac);
            let mut frame = [&to[..], &from, &ETHER_TYPE].concat();
            frame.resize(MAX_FRAME, 0);
            frame
        })
    }
}
