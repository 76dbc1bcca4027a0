//! The statistics of every study.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use statrs::statistics::Statistics;

/// The shares at which a distribution is stored. They are closer together in the tail.
pub const SHARES: [f64; 21] = [
    0.0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.97, 0.98, 0.985, 0.99,
    0.995, 0.999, 0.9999, 1.0,
];
const BINS_AN_OCTAVE: f64 = 8.0;
const RESAMPLES: usize = 2000;

/// Values in rising order. There is at least one.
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

    /// Linear between the values on either side.
    pub fn quantile(&self, share: f64) -> f64 {
        let place = share * (self.0.len() - 1) as f64;
        let [below, above] = [place.floor(), place.ceil()].map(|index| self.0[index as usize]);
        below + (above - below) * place.fract()
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().mean()
    }

    /// 0 for a single value.
    pub fn deviation(&self) -> f64 {
        if self.count() > 1 {
            self.0.iter().std_dev()
        } else {
            0.0
        }
    }

    pub fn distribution(&self) -> Distribution {
        Distribution(SHARES.map(|share| self.quantile(share)))
    }

    /// The lower edge and the count of each logarithmic bin that has a value.
    pub fn histogram(&self) -> Vec<(f64, usize)> {
        let edge = |value: &f64| {
            ((value.max(1e-3).log2() * BINS_AN_OCTAVE).floor() / BINS_AN_OCTAVE).exp2()
        };
        self.0
            .chunk_by(|a, b| edge(a) == edge(b))
            .map(|bin| (edge(&bin[0]), bin.len()))
            .collect()
    }

    fn resample(&self, rng: &mut impl Rng) -> Self {
        Self::new((0..self.count()).filter_map(|_| self.0.choose(rng).copied()))
    }
}

/// The quantile at each of [`SHARES`].
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Distribution(pub [f64; SHARES.len()]);

impl Distribution {
    /// With a uniform draw for the share, this draws from it.
    pub fn at(&self, share: f64) -> f64 {
        let above = SHARES
            .partition_point(|&known| known < share)
            .clamp(1, SHARES.len() - 1);
        between(
            (SHARES[above - 1], self.0[above - 1]),
            (SHARES[above], self.0[above]),
            share,
        )
    }
}

/// On the line through two points.
pub fn between((x0, y0): (f64, f64), (x1, y1): (f64, f64), x: f64) -> f64 {
    if x0 == x1 {
        y0
    } else {
        y0 + (y1 - y0) * (x - x0) / (x1 - x0)
    }
}

/// A statistic of some samples, and the ends of its 95% interval by the percentile bootstrap.
pub fn bootstrap(samples: &[Sample], statistic: impl Fn(&[Sample]) -> f64) -> [f64; 3] {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let again = |_| {
        statistic(&Vec::from_iter(
            samples.iter().map(|sample| sample.resample(&mut rng)),
        ))
    };
    let spread = Sample::new((0..RESAMPLES).map(again));
    [
        statistic(samples),
        spread.quantile(0.025),
        spread.quantile(0.975),
    ]
}
