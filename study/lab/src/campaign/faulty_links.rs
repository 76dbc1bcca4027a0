//! The campaign's link model: single-frame faults, bursts of loss, long delays, replayed frames and a cut cable.

use std::collections::HashMap;
use std::time::Duration;

use netfold_network::timed::{LONGEST_DELAY, LinkModel};
use netfold_network::{FaultInjector, Faults};
use netfold_planning::topology::Peer;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::random::one_of;

const LONGEST_BURST: u32 = 40;
const LONG_DELAY: Duration = Duration::from_millis(20);
/// How many frames a link keeps, to deliver again at any later time.
const HISTORY_LEN: usize = 32;

#[derive(Default)]
struct Link {
    /// Frames still to be lost in the current burst.
    burst: u32,
    history: Vec<Vec<u8>>,
}

pub struct FaultyLinks {
    injector: FaultInjector,
    rng: ChaCha8Rng,
    /// Probabilities for each frame.
    burst: f64,
    delay: f64,
    replay: f64,
    links: HashMap<Peer, Link>,
    /// The ends of the cut cable that no frame reaches.
    pub cut: Vec<Peer>,
    /// Whether all faults but the cut have ended.
    pub are_mended: bool,
    pub affected_frames: u64,
}

impl FaultyLinks {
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
            injector: FaultInjector::new(faults, LONGEST_DELAY),
            burst: one_of(rng, &[0.0, 0.0005, 0.002]),
            rng: ChaCha8Rng::from_rng(rng),
            delay,
            replay,
            links: HashMap::new(),
            cut: Vec::new(),
            are_mended: false,
            affected_frames: 0,
        }
    }
}

impl LinkModel for FaultyLinks {
    fn cross(
        &mut self,
        to: Peer,
        frame: Vec<u8>,
    ) -> impl Iterator<Item = (Duration, Vec<u8>)> + use<> {
        if self.are_mended && !self.cut.contains(&to) {
            return vec![(Duration::ZERO, frame)].into_iter();
        }
        let (link, rng) = (self.links.entry(to).or_default(), &mut self.rng);
        if rng.random_bool(self.burst) {
            link.burst = rng.random_range(2..=LONGEST_BURST);
        }
        let mut copies = Vec::new();
        if link.burst == 0 && !self.cut.contains(&to) {
            copies.extend(self.injector.cross(frame.clone()));
            if let Some((delay, _)) = copies.first_mut().filter(|_| rng.random_bool(self.delay)) {
                *delay = rng.random_range(Duration::ZERO..LONG_DELAY);
            }
            let old = link
                .history
                .choose(rng)
                .filter(|_| rng.random_bool(self.replay));
            copies.extend(old.map(|old| (Duration::ZERO, old.clone())));
        }
        link.burst = link.burst.saturating_sub(1);
        self.affected_frames +=
            u64::from(!matches!(&copies[..], [(Duration::ZERO, same)] if *same == frame));
        if link.history.len() < HISTORY_LEN {
            link.history.push(frame);
        } else if rng.random_ratio(1, 8) {
            link.history[rng.random_range(0..HISTORY_LEN)] = frame;
        }
        copies.into_iter()
    }
}
