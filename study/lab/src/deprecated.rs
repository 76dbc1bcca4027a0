//! Paths of earlier releases, which programs written against them still use.

#![allow(deprecated)]

mod plot;

use std::sync::Arc;

use netfold_driver::Tuning;
use netfold_network::timed::Outcome;
use netfold_network::{Faults, Recorder};
use netfold_planning::conditions::{Conditions, Picos};
use netfold_planning::{Planner, Topology};
use netfold_wire::control::FoldScope;
use netfold_wire::{Element, Op};

pub use self::plot::{Series, plot};
use crate::baseline::{Algorithm, Baseline, Candidate, Composition};
use crate::{BenchError, Collective, Row, bench};

#[deprecated(note = "moved to `netfold_planning::estimate`")]
pub use netfold_planning::estimate::floor;

#[deprecated(note = "`bench::Workload` has 16-bit floats too")]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub collectives: Vec<Collective>,
    pub repeats: usize,
    pub skew: Picos,
    pub late: Picos,
    pub root: usize,
    pub op: Op,
    pub element: Element,
    pub nonblocking: bool,
}

impl Workload {
    pub fn once(collective: Collective) -> Self {
        Self {
            collectives: vec![collective],
            repeats: 1,
            skew: 0,
            late: 0,
            root: 0,
            op: Op::Sum,
            element: Element::F64,
            nonblocking: false,
        }
    }

    pub fn calls(&self) -> usize {
        self.current().calls()
    }

    pub fn fold(&self) -> FoldScope {
        self.current().fold()
    }

    fn current(&self) -> bench::Workload {
        bench::Workload {
            collectives: self.collectives.clone(),
            repeats: self.repeats,
            skew: self.skew,
            late: self.late,
            root: self.root,
            op: self.op,
            element: self.element.into(),
            nonblocking: self.nonblocking,
        }
    }
}

#[deprecated(note = "moved to `bench`")]
#[derive(Clone, Debug)]
pub struct Bench {
    pub topology: Arc<Topology>,
    pub ranks: usize,
    pub planner: Planner,
    pub workload: Workload,
    pub conditions: Conditions,
    pub faults: Faults,
    pub tuning: Tuning,
}

impl Bench {
    pub fn new(topology: Topology, workload: Workload) -> Self {
        let new = bench::Bench::new(topology, workload.current());
        Self {
            topology: new.topology,
            ranks: new.ranks,
            planner: new.planner,
            workload,
            conditions: new.conditions,
            faults: new.faults,
            tuning: new.tuning,
        }
    }

    pub fn check(&self, bytes: usize) -> Result<(), BenchError> {
        self.current().check(bytes)
    }

    pub fn offload(
        &self,
        bytes: usize,
        progress: impl FnMut(Option<Picos>),
    ) -> Result<(Outcome, bool), BenchError> {
        self.current().offload(bytes, progress)
    }

    pub fn measure(
        &self,
        bytes: usize,
        progress: impl FnMut(Option<Picos>),
    ) -> Result<Row, BenchError> {
        self.current().measure(bytes, progress)
    }

    pub fn record(
        &self,
        bytes: usize,
        recorder: &Recorder,
        progress: impl FnMut(Option<Picos>),
    ) -> Result<Row, BenchError> {
        self.current().measure_with(
            bytes,
            crate::bench::RunOptions::default(),
            recorder,
            progress,
        )
    }

    fn current(&self) -> bench::Bench {
        bench::Bench {
            topology: self.topology.clone(),
            ranks: self.ranks,
            planner: self.planner.clone(),
            workload: self.workload.current(),
            conditions: self.conditions,
            faults: self.faults,
            tuning: self.tuning,
        }
    }
}

impl in_baseline::Race<'_> {
    fn plain(&self, collective: Collective, algorithm: Algorithm) -> Composition {
        let bytes = collective.message(self.bytes, self.ranks);
        Composition::plain(collective, algorithm, bytes)
    }

    fn with_current<T>(&self, action: impl FnOnce(&Baseline) -> T) -> T {
        action(&Baseline {
            conditions: self.conditions,
            workload: &self.workload.current(),
            ranks: self.ranks,
            bytes: self.bytes,
            seed: self.seed,
        })
    }

    /// The time for all calls, with an algorithm for each collective, if it is under `limit`.
    pub fn time(
        &self,
        algorithms: &[Algorithm],
        limit: Picos,
        tick: impl FnMut(),
    ) -> Option<Picos> {
        let pairs = std::iter::zip(&self.workload.collectives, algorithms.iter().cycle());
        let compositions = pairs.map(|(&collective, &algorithm)| self.plain(collective, algorithm));
        self.with_current(|baseline| {
            baseline.time_composed(&Vec::from_iter(compositions), limit, tick)
        })
    }

    /// As [`Baseline::best`], among [`Algorithm::choices`] alone.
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
        let (time, best) = self.with_current(|baseline| {
            baseline.coordinate_descent(firsts.collect(), &candidates, tick)
        });
        let algorithms = best.iter().map(|best| best.phases[0].algorithm);
        (time, algorithms.collect())
    }
}

#[deprecated(note = "renamed to `OverlapRatio`")]
pub type Hidden = crate::OverlapRatio;

pub(crate) mod in_baseline {
    #[deprecated(note = "`Baseline` also tries every radix and composition")]
    pub struct Race<'a> {
        pub conditions: &'a super::Conditions,
        pub workload: &'a super::Workload,
        pub ranks: usize,
        pub bytes: usize,
        pub seed: u64,
    }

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

pub(crate) mod in_campaign {
    use crate::campaign::{Totals, run};

    #[deprecated(note = "`campaign::run` counts more")]
    pub fn play(seed: u64, log: fn(String)) -> Result<Totals, String> {
        run(seed, log).map(|counts| counts.totals)
    }
}
