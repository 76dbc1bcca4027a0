//! The calls that the ranks make, the same for the offload and for the baseline.

use netfold_network::timed::Picos;
use netfold_wire::{Element, Op};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collective {
    Barrier,
    Bcast,
    Reduce,
    Allreduce,
}

impl Collective {
    pub const ALL: &[Self] = &[Self::Barrier, Self::Bcast, Self::Reduce, Self::Allreduce];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Barrier => "barrier",
            Self::Bcast => "bcast",
            Self::Reduce => "reduce",
            Self::Allreduce => "allreduce",
        }
    }

    pub fn folds(self) -> bool {
        matches!(self, Self::Reduce | Self::Allreduce)
    }

    /// What it moves in an experiment of `bytes` bytes.
    pub fn bytes(self, bytes: usize) -> usize {
        if self == Self::Barrier { 0 } else { bytes }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    /// Called in turn. Not empty.
    pub collectives: Vec<Collective>,
    /// How many times each is called.
    pub repeats: usize,
    /// The mean of the exponentially distributed work before each call on each rank.
    pub skew: Picos,
    pub root: usize,
    pub op: Op,
    pub element: Element,
}

impl Workload {
    /// One call, with rank 0 as its root or a sum of doubles.
    pub fn once(collective: Collective) -> Self {
        Self {
            collectives: vec![collective],
            repeats: 1,
            skew: 0,
            root: 0,
            op: Op::Sum,
            element: Element::F64,
        }
    }

    pub fn calls(&self) -> usize {
        self.repeats * self.collectives.len()
    }

    pub(crate) fn collective(&self, call: usize) -> Collective {
        self.collectives[call % self.collectives.len()]
    }

    /// A rank's work before each of its calls.
    pub(crate) fn work(&self, seed: u64, rank: usize) -> impl Iterator<Item = Picos> + use<> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        // Stream 0 draws the faults.
        rng.set_stream(1 + rank as u64);
        let mean = self.skew as f64;
        (0..self.calls()).map(move |_| (mean * rng.sample::<f64, _>(rand_distr::Exp1)) as Picos)
    }
}
