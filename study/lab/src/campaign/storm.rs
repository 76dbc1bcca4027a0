//! Links at their worst: single faults, and bursts of loss, long delays, old frames and a cut cable.

use std::collections::HashMap;
use std::time::Duration;

use netfold_network::timed::{LONGEST_DELAY, LinkModel};
use netfold_network::{FaultInjector, Faults};
use netfold_planning::topology::Peer;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::draw::one_of;

const LONGEST_BURST: u32 = 40;
const LONG_DELAY: Duration = Duration::from_millis(20);
/// Frames that a link keeps, to deliver again at any later time.
const KEPT: usize = 32;

#[derive(Default)]
struct Link {
    /// Frames still to be lost.
    burst: u32,
    kept: Vec<Vec<u8>>,
}

pub struct Storm {
    saboteur: FaultInjector,
    rng: ChaCha8Rng,
    /// Probabilities for each frame.
    burst: f64,
    delay: f64,
    replay: f64,
    links: HashMap<Peer, Link>,
    /// The ends that no frame reaches.
    pub cut: Vec<Peer>,
    pub harmed: u64,
}

impl Storm {
    pub fn new(rng: &mut impl Rng) -> Self {
        let [loss, duplicate, reorder, corrupt, delay, replay] =
            [0.02, 0.1, 0.1, 0.02, 0.01, 0.1].map(|most| most * one_of(rng, &[0.0, 0.1, 1.0]));
        let faults = Faults {
            loss,
            duplicate,
            reorder,
            corrupt,
            seed: rng.random(),
        };
        Self {
            saboteur: FaultInjector::new(faults, LONGEST_DELAY),
            burst: one_of(rng, &[0.0, 0.0005, 0.002]),
            rng: ChaCha8Rng::from_rng(rng),
            delay,
            replay,
            links: HashMap::new(),
            cut: Vec::new(),
            harmed: 0,
        }
    }
}

impl LinkModel for Storm {
    fn cross(
        &mut self,
        to: Peer,
        frame: Vec<u8>,
    ) -> impl Iterator<Item = (Duration, Vec<u8>)> + use<> {
        let (link, rng) = (self.links.entry(to).or_default(), &mut self.rng);
        if rng.random_bool(self.burst) {
            link.burst = rng.random_range(2..=LONGEST_BURST);
        }
        let mut copies = Vec::new();
        if link.burst == 0 && !self.cut.contains(&to) {
            copies.extend(self.saboteur.cross(frame.clone()));
            if let Some((delay, _)) = copies.first_mut().filter(|_| rng.random_bool(self.delay)) {
                *delay = rng.random_range(Duration::ZERO..LONG_DELAY);
            }
            let old = link
                .kept
                .choose(rng)
                .filter(|_| rng.random_bool(self.replay));
            copies.extend(old.map(|old| (Duration::ZERO, old.clone())));
        }
        link.burst = link.burst.saturating_sub(1);
        self.harmed +=
            u64::from(!matches!(&copies[..], [(Duration::ZERO, same)] if *same == frame));
        if link.kept.len() < KEPT {
            link.kept.push(frame);
        } else if rng.random_ratio(1, 8) {
            link.kept[rng.random_range(0..KEPT)] = frame;
        }
        copies.into_iter()
    }
}
