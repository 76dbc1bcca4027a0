//! Paths of earlier releases, which programs written against them still use.

use netfold_planning::conditions::Picos;

use crate::baseline::{Algorithm, Baseline, Candidate};

#[deprecated(note = "moved to `netfold_planning::estimate`")]
pub use netfold_planning::estimate::floor;

impl Baseline<'_> {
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
