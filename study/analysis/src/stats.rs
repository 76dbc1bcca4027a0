//! The statistics of every study.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use statrs::statistics::Statistics;

pub use crate::deprecated::in_stats::*;

/// The quantile levels at which a distribution is stored. They are closer together in the tail.
pub const QUANTILE_LEVELS: [f64; 21] = [
    0.0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.97, 0.98, 0.985, 0.99,
    0.995, 0.999, 0.9999, 1.0,
];
const BINS_PER_OCTAVE: f64 = 8.0;
const RESAMPLES: usize = 2000;

/// Measured values, sorted in rising order. A sample is never empty.
#[derive(Clone, Debug)]
pub struct Sample(Vec<f64>);

impl Sample {
    pub fn new(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        assert!(!values.is_empty(), "a sample has a value");
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The quantile at a level from 0 to 1, interpolated linearly between the two nearest values.
    pub fn quantile(&self, level: f64) -> f64 {
        let position = level * (self.0.len() - 1) as f64;
        let [below, above] =
            [position.floor(), position.ceil()].map(|index| self.0[index as usize]);
        below + (above - below) * position.fract()
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().mean()
    }

    /// The standard deviation, which is 0 for a single value.
    pub fn deviation(&self) -> f64 {
        if self.count() > 1 {
            self.0.iter().std_dev()
        } else {
            0.0
        }
    }

    pub fn distribution(&self) -> Distribution {
        Distribution(QUANTILE_LEVELS.map(|level| self.quantile(level)))
    }

    /// The lower edge and the count of each logarithmic bin that has a value.
    pub fn histogram(&self) -> Vec<(f64, usize)> {
        let bin_start = |value: &f64| {
            ((value.max(1e-3).log2() * BINS_PER_OCTAVE).floor() / BINS_PER_OCTAVE).exp2()
        };
        self.0
            .chunk_by(|a, b| bin_start(a) == bin_start(b))
            .map(|bin| (bin_start(&bin[0]), bin.len()))
            .collect()
    }

    fn resample(&self, rng: &mut impl Rng) -> Self {
        Self::new((0..self.count()).filter_map(|_| self.0.choose(rng).copied()))
    }
}

/// The quantile at each of [`QUANTILE_LEVELS`].
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Distribution(pub [f64; QUANTILE_LEVELS.len()]);

impl Distribution {
    /// The quantile at `level`. A uniformly random level gives a random value from the distribution.
    pub fn at(&self, level: f64) -> f64 {
        let above = QUANTILE_LEVELS
            .partition_point(|&known| known < level)
            .clamp(1, QUANTILE_LEVELS.len() - 1);
        let point = |index: usize| (QUANTILE_LEVELS[index], self.0[index]);
        interpolate(point(above - 1), point(above), level)
    }
}

/// The value at `x` of the line through two points.
pub fn interpolate((x0, y0): (f64, f64), (x1, y1): (f64, f64), x: f64) -> f64 {
    if x0 == x1 {
        y0
    } else {
        y0 + (y1 - y0) * (x - x0) / (x1 - x0)
    }
}

/// A statistic of some samples, and the ends of its 95% interval by the percentile bootstrap.
pub fn bootstrap(samples: &[Sample], statistic: impl Fn(&[Sample]) -> f64) -> [f64; 3] {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let resample = |_| Vec::from_iter(samples.iter().map(|sample| sample.resample(&mut rng)));
    let spread = Sample::new(
        (0..RESAMPLES)
            .map(resample)
            .map(|resampled| statistic(&resampled)),
    );
    let [low, high] = [0.025, 0.975].map(|level| spread.quantile(level));
    [statistic(samples), low, high]
}
