//! What MPI libraries do without cards: their algorithms, message by message, on one plain switch.

mod algorithm;
mod exchanges;
mod switch;
mod trees;

use netfold_network::timed::{Conditions, Picos};
use netfold_wire::control::Fold;

pub use self::algorithm::{Algorithm, Part, Shape, Step};
use crate::Workload;

/// The algorithms, all set the same workload.
pub struct Race<'a> {
    pub conditions: &'a Conditions,
    pub workload: &'a Workload,
    pub ranks: usize,
    pub bytes: usize,
    pub seed: u64,
}

impl Race<'_> {
    /// The least time for all calls, and the algorithm for each of the workload's collectives.
    /// Where there are several, each is chosen in turn with the others fixed, twice over.
    pub fn fastest(&self, mut tick: impl FnMut()) -> (Picos, Vec<Algorithm>) {
        let collectives = &self.workload.collectives;
        let choices = Vec::from_iter(
            collectives
                .iter()
                .map(|&c| Algorithm::choices(c, self.ranks, self.bytes)),
        );
        let mut best = Vec::from_iter(choices.iter().map(|choices| choices[0]));
        let mut least = self
            .time(&best, Picos::MAX, &mut tick)
            .expect("there is no limit");
        let passes = collectives.len().min(2) * collectives.len();
        for (index, choices) in choices.iter().enumerate().cycle().take(passes) {
            for &choice in choices {
                let mut tried = best.clone();
                tried[index] = choice;
                if tried != best
                    && let Some(time) = self.time(&tried, least, &mut tick)
                {
                    (least, best) = (time, tried);
                }
            }
        }
        (least, best)
    }

    /// The time for all calls, if it is under `limit`.
    pub fn time(
        &self,
        algorithms: &[Algorithm],
        limit: Picos,
        tick: impl FnMut(),
    ) -> Option<Picos> {
        // In a scan the ranks' own order counts.
        let root = if self.workload.fold() == Fold::All {
            self.workload.root
        } else {
            0
        };
        let script = |rank: usize| {
            let work = self.workload.work(self.seed, rank, self.ranks);
            work.enumerate().flat_map(move |(call, work)| {
                let collective = self.workload.collective(call);
                let part = Part {
                    ranks: self.ranks,
                    rank: (rank + self.ranks - root) % self.ranks,
                    bytes: collective.message(self.bytes, self.ranks),
                };
                let steps = algorithms[call % algorithms.len()].steps(collective, part);
                std::iter::once(Step::Work(work)).chain(steps)
            })
        };
        // Algorithms count ranks from the root.
        let scripts = (0..self.ranks).map(|rank| script((rank + root) % self.ranks));
        switch::run(self.conditions, scripts.collect(), limit, tick)
    }
}
