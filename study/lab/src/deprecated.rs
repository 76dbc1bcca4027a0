//! Paths of earlier releases, which programs written against them still use.

use netfold_planning::conditions::Picos;

use crate::baseline::{Algorithm, Candidate, Race};

#[deprecated(note = "moved to `netfold_planning::estimate`")]
pub use netfold_planning::estimate::floor;

impl Race<'_> {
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
        let (time, best) = self.descend(firsts.collect(), &candidates, tick);
        (
            time,
            best.iter().map(|way| way.phases[0].algorithm).collect(),
        )
    }
}
