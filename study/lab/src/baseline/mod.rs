//! What MPI libraries do without cards: their algorithms, message by message, on one plain switch.

mod algorithm;
mod composition;
mod exchanges;
mod inbox;
mod search;
mod switch;
mod trees;

use netfold_planning::conditions::{Conditions, Picos};
use netfold_wire::control::FoldScope;

pub(crate) use self::inbox::Inbox;
pub(crate) use self::search::Candidate;
use self::search::{Budget, Search};
use crate::bench::Workload;

pub use self::algorithm::{Algorithm, RankPosition, Shape, Step};
pub use self::composition::{Composition, Phase};
pub use crate::deprecated::in_baseline::*;

/// Times the host algorithms on one workload.
pub struct Baseline<'a> {
    pub conditions: &'a Conditions,
    pub workload: &'a Workload,
    pub ranks: usize,
    pub bytes: usize,
    pub seed: u64,
}

impl Baseline<'_> {
    /// The least time for all calls, and how each of the workload's collectives is then done.
    pub fn best(&self, mut tick: impl FnMut()) -> (Picos, Vec<Composition>) {
        let (workload, collectives) = (self.workload, &self.workload.collectives);
        let is_one_call = workload.calls() == 1 && workload.skew + workload.late == 0;
        let mut search = Search::new(self.conditions, self.ranks, &mut tick);
        let (mut firsts, mut composed) = (Vec::new(), Vec::new());
        for &collective in collectives {
            let bytes = collective.message(self.bytes, self.ranks);
            let plain = search.fastest_plain(collective, bytes);
            // In a loop or with skew, a composition that loses on a single call may still win.
            let limit = plain.finish.last * if is_one_call { 1 } else { 2 };
            let options = search.compositions(collective, bytes, limit, true);
            let first = options
                .iter()
                .chain([&plain])
                .min_by_key(|option| option.finish.last);
            let first = first.expect("there is a plain algorithm").clone();
            if is_one_call {
                return (first.finish.last, vec![first.composition]);
            }
            firsts.push(first.composition);
            composed.push(options);
        }
        let candidates = Vec::from_iter(collectives.iter().zip(composed).map(
            |(&collective, options)| {
                let bytes = collective.message(self.bytes, self.ranks);
                let options = options.into_iter().map(|option| Candidate {
                    composition: option.composition,
                    bound: 0,
                    is_shipped: true,
                });
                Vec::from_iter(options.chain(search.candidates(collective, bytes, Picos::MAX)))
            },
        ));
        self.coordinate_descent(firsts, &candidates, tick)
    }

    /// Picks each collective's best candidate in turn, with the others fixed. Several collectives take two passes.
    pub(crate) fn coordinate_descent(
        &self,
        mut best: Vec<Composition>,
        candidates: &[Vec<Candidate>],
        mut tick: impl FnMut(),
    ) -> (Picos, Vec<Composition>) {
        let mut least =
            (self.time_composed(&best, Picos::MAX, &mut tick)).expect("there is no limit");
        // How often one rank has the busiest role of a collective.
        let turns = match self.workload.root {
            Workload::ROTATE => self.workload.repeats / self.ranks,
            _ => self.workload.repeats,
        };
        let passes = best.len().min(2) * best.len();
        for (index, candidates) in candidates.iter().enumerate().cycle().take(passes) {
            let mut budget = Budget::default();
            for candidate in candidates {
                if candidate.composition == best[index]
                    || candidate.bound.saturating_mul(turns as u64) >= least
                    || !budget.allows(candidate)
                {
                    continue;
                }
                let mut tried = best.clone();
                tried[index] = candidate.composition.clone();
                let tick = || {
                    budget.spent += usize::from(!candidate.is_shipped);
                    tick();
                };
                if let Some(time) = self.time_composed(&tried, least, tick) {
                    (least, best) = (time, tried);
                }
            }
        }
        (least, best)
    }

    /// The time for all calls, with a composition for each collective, if it is under `limit`.
    pub fn time_composed(
        &self,
        compositions: &[Composition],
        limit: Picos,
        tick: impl FnMut(),
    ) -> Option<Picos> {
        let ranks = self.ranks;
        // A scan depends on the order of the ranks, so they are not rotated to a root.
        let root = move |call| match self.workload.fold() {
            FoldScope::All => self.workload.root(call, ranks),
            _ => 0,
        };
        let script = |rank: usize| {
            let work = self.workload.work(self.seed, rank, ranks);
            work.enumerate().flat_map(move |(call, work)| {
                // Algorithms count ranks from the call's root, and the scripts count them from the first call's.
                let shift = root(call) + ranks - root(0);
                let from_root = (rank + ranks - root(call)) % ranks;
                let steps = compositions[call % compositions.len()].steps(ranks, from_root);
                let steps = steps.map(move |step| step.with_peer(|peer| (peer + shift) % ranks));
                std::iter::once(Step::Work(work)).chain(steps)
            })
        };
        let scripts = (0..ranks).map(|rank| script((rank + root(0)) % ranks));
        switch::run(self.conditions, scripts.collect(), limit, tick).map(|finish| finish.last)
    }
}
