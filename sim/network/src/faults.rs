//! Link faults: loss, duplication, reordering and corruption of frames.

use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Probabilities from 0 to 1, for each frame on each link.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Faults {
    pub loss: f64,
    pub duplicate: f64,
    pub reorder: f64,
    pub corrupt: f64,
    pub seed: u64,
}

impl Faults {
    pub fn any(&self) -> bool {
        self.loss + self.duplicate + self.reorder + self.corrupt > 0.0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FaultCounts {
    pub lost: u64,
    pub duplicated: u64,
    pub reordered: u64,
    pub corrupted: u64,
}

/// Applies [`Faults`] to frames at random.
pub struct FaultInjector {
    faults: Faults,
    longest_delay: Duration,
    rng: ChaCha8Rng,
    counts: FaultCounts,
}

impl FaultInjector {
    /// A reordered frame is held for up to `longest_delay`.
    pub fn new(faults: Faults, longest_delay: Duration) -> Self {
        Self {
            faults,
            longest_delay,
            rng: ChaCha8Rng::seed_from_u64(faults.seed),
            counts: FaultCounts::default(),
        }
    }

    pub fn counts(&self) -> FaultCounts {
        self.counts
    }

    /// The copies of a frame that reach the far end, each with its delay.
    pub fn cross(&mut self, frame: Vec<u8>) -> impl Iterator<Item = (Duration, Vec<u8>)> + use<> {
        let mut copies = [None, None];
        if self.occurs(self.faults.loss) {
            self.counts.lost += 1;
        } else {
            if self.occurs(self.faults.duplicate) {
                self.counts.duplicated += 1;
                copies[1] = Some(self.corrupt_and_delay(frame.clone()));
            }
            copies[0] = Some(self.corrupt_and_delay(frame));
        }
        copies.into_iter().flatten()
    }

    fn corrupt_and_delay(&mut self, mut frame: Vec<u8>) -> (Duration, Vec<u8>) {
        if self.occurs(self.faults.corrupt) {
            self.counts.corrupted += 1;
            for _ in 0..self.rng.random_range(1..=3) {
                let bit = self.rng.random_range(0..frame.len() * 8);
                frame[bit / 8] ^= 1 << (bit % 8);
            }
        }
        let mut delay = Duration::ZERO;
        if self.occurs(self.faults.reorder) {
            self.counts.reordered += 1;
            delay = self
                .rng
                .random_range(Duration::from_nanos(1)..=self.longest_delay);
        }
        (delay, frame)
    }

    fn occurs(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.rng.random_bool(probability)
    }
}
