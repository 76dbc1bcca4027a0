//! Paths of earlier releases, which programs written against them still use.

use netfold_network::Recorder;
use netfold_planning::conditions::Picos;

use crate::baseline::{Algorithm, Baseline, Candidate, Composition};
use crate::{Bench, BenchError, Collective, Row};

#[deprecated(note = "moved to `netfold_planning::estimate`")]
pub use netfold_planning::estimate::floor;

impl Baseline<'_> {
    fn plain(&self, collective: Collective, algorithm: Algorithm) -> Composition {
        let bytes = collective.message(self.bytes, self.ranks);
        Composition::plain(collective, algorithm, bytes)
    }

    /// The time for all calls, with an algorithm for each collective, if it is under `limit`.
    #[deprecated(note = "use `time_composed`, with `Composition::plain`")]
    pub fn time(
        &self,
        algorithms: &[Algorithm],
        limit: Picos,
        tick: impl FnMut(),
    ) -> Option<Picos> {
        let pairs = std::iter::zip(&self.workload.collectives, algorithms.iter().cycle());
        let compositions = pairs.map(|(&collective, &algorithm)| self.plain(collective, algorithm));
        self.time_composed(&Vec::from_iter(compositions), limit, tick)
    }

    /// As [`Self::best`], among [`Algorithm::choices`] alone.
    #[deprecated(note = "use `best`, which also tries every radix and composition")]
    pub fn fastest(&self, tick: impl FnMut()) -> (Picos, Vec<Algorithm>) {
        let candidates = Vec::from_iter(self.workload.collectives.iter().map(|&collective| {
            let choices = Algorithm::choices(collective, self.ranks, self.bytes);
            Vec::from_iter(choices.into_iter().map(|algorithm| Candidate {
                composition: self.plain(collective, algorithm),
                bound: 0,
                is_shipped: true,
            }))
        }));
        let firsts = candidates.iter().map(|list| list[0].composition.clone());
        let (time, best) = self.coordinate_descent(firsts.collect(), &candidates, tick);
        let algorithms = best.iter().map(|best| best.phases[0].algorithm);
        (time, algorithms.collect())
    }
}

impl Bench {
    #[deprecated(note = "use `measure_with`, with the default options")]
    pub fn record(
        &self,
        bytes: usize,
        recorder: &Recorder,
        progress: impl FnMut(Option<Picos>),
    ) -> Result<Row, BenchError> {
        self.measure_with(bytes, Default::default(), recorder, progress)
    }
}

#[deprecated(note = "renamed to `OverlapRatio`")]
pub type Hidden = crate::OverlapRatio;

pub(crate) mod in_baseline {
    #[deprecated(note = "renamed to `Baseline`")]
    pub type Race<'a> = crate::baseline::Baseline<'a>;
    #[deprecated(note = "renamed to `RankPosition`")]
    pub type Part = crate::baseline::RankPosition;
}

pub(crate) mod in_costs {
    #[deprecated(note = "renamed to `CallCost`")]
    pub type Use = crate::costs::CallCost;
}

pub(crate) mod in_networks {
    #[deprecated(note = "renamed to `BaselineNetwork`")]
    pub type Hosts<'a> = crate::networks::BaselineNetwork<'a>;
    #[deprecated(note = "renamed to `OffloadTimes`")]
    pub use crate::networks::OffloadTimes as Cards;
    #[deprecated(note = "renamed to `OffloadNetwork`")]
    pub type Offloaded<'a> = crate::networks::OffloadNetwork<'a>;
}
