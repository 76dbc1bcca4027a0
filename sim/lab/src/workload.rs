//! The calls that the ranks make, the same for the offload and for the baseline.

use netfold_driver::Share;
use netfold_network::timed::Picos;
use netfold_wire::control::Fold;
use netfold_wire::tally::Call;
use netfold_wire::{Element, Op};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collective {
    Barrier,
    Bcast,
    Reduce,
    Allreduce,
    Gather,
    Scatter,
    Allgather,
    ReduceScatter,
    Alltoall,
    Scan,
    Exscan,
}

impl Collective {
    pub const ALL: &[Self] = &[
        Self::Barrier,
        Self::Bcast,
        Self::Reduce,
        Self::Allreduce,
        Self::Gather,
        Self::Scatter,
        Self::Allgather,
        Self::ReduceScatter,
        Self::Alltoall,
        Self::Scan,
        Self::Exscan,
    ];

    pub const fn call(self) -> Call {
        match self {
            Self::Barrier => Call::Barrier,
            Self::Bcast => Call::Bcast,
            Self::Reduce => Call::Reduce,
            Self::Allreduce => Call::Allreduce,
            Self::Gather => Call::Gather,
            Self::Scatter => Call::Scatter,
            Self::Allgather => Call::Allgather,
            Self::ReduceScatter => Call::ReduceScatter,
            Self::Alltoall => Call::Alltoall,
            Self::Scan => Call::Scan,
            Self::Exscan => Call::Exscan,
        }
    }

    pub const fn name(self) -> &'static str {
        self.call().name()
    }

    pub fn folds(self) -> bool {
        self.fold() != Fold::All
            || matches!(self, Self::Reduce | Self::Allreduce | Self::ReduceScatter)
    }

    /// The kind of group that it takes.
    pub fn fold(self) -> Fold {
        match self {
            Self::Scan => Fold::Inclusive,
            Self::Exscan => Fold::Exclusive,
            _ => Fold::All,
        }
    }

    /// Whether its size is that of one rank's block.
    pub fn has_blocks(self) -> bool {
        self.fold() == Fold::All && !self.may_be_nonblocking()
    }

    pub fn may_be_nonblocking(self) -> bool {
        matches!(
            self,
            Self::Barrier | Self::Bcast | Self::Reduce | Self::Allreduce
        )
    }

    /// The most that one rank gives or takes, in an experiment of `bytes` bytes.
    pub fn message(self, bytes: usize, ranks: usize) -> usize {
        match self {
            Self::Barrier => 0,
            _ if self.has_blocks() => bytes.saturating_mul(ranks),
            _ => bytes,
        }
    }

    /// What the cards carry.
    pub fn vector(self, bytes: usize, ranks: usize) -> usize {
        let rows = if self == Self::Alltoall { ranks } else { 1 };
        self.message(bytes, ranks).saturating_mul(rows)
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
    /// The last rank works this much longer before each call.
    pub late: Picos,
    pub root: usize,
    pub op: Op,
    pub element: Element,
    pub nonblocking: bool,
}

impl Workload {
    /// One call, with rank 0 as its root or a sum of doubles.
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
        self.repeats * self.collectives.len()
    }

    pub fn fold(&self) -> Fold {
        self.collective(0).fold()
    }

    pub(crate) fn collective(&self, call: usize) -> Collective {
        self.collectives[call % self.collectives.len()]
    }

    pub(crate) fn share(&self, call: usize, bytes: usize, rank: usize, ranks: usize) -> Share {
        use Collective::*;
        let (collective, is_root) = (self.collective(call), rank == self.root);
        let bytes = collective.vector(bytes, ranks);
        let (all, own) = (0..bytes, bytes / ranks * rank..bytes / ranks * (rank + 1));
        let fold = |takes| Share::fold(self.op, self.element, bytes, takes);
        match collective {
            Barrier => Share::barrier(),
            Bcast => Share::spread(self.root, bytes, (!is_root).then_some(all)),
            Scatter => Share::spread(self.root, bytes, (!is_root).then_some(own)),
            Reduce if !is_root => fold(0..0),
            Reduce | Allreduce => fold(all),
            ReduceScatter => fold(own),
            Scan | Exscan => {
                Share::prefix(self.op, self.element, bytes, collective.fold(), rank == 0)
            }
            Gather => Share::gather(bytes, own, is_root),
            Allgather | Alltoall => Share::gather(bytes, own, true),
        }
    }

    /// A rank's work before each of its calls.
    pub(crate) fn work(
        &self,
        seed: u64,
        rank: usize,
        ranks: usize,
    ) -> impl Iterator<Item = Picos> + use<> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        // Stream 0 draws the faults.
        rng.set_stream(1 + rank as u64);
        let (mean, late) = (
            self.skew as f64,
            if rank + 1 == ranks { self.late } else { 0 },
        );
        (0..self.calls())
            .map(move |_| late + (mean * rng.sample::<f64, _>(rand_distr::Exp1)) as Picos)
    }
}
