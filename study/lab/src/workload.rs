//! The calls that the ranks make, the same for the offload and for the baseline.

use netfold_driver::CallSpec;
use netfold_planning::conditions::Picos;
use netfold_wire::codec::Element;
use netfold_wire::control::FoldScope;
use netfold_wire::{Collective, Op};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    /// The collectives, which are called in turn. Must not be empty.
    pub collectives: Vec<Collective>,
    /// How many times each collective is called.
    pub repeats: usize,
    /// The mean of the exponentially distributed work before each call on each rank.
    pub skew: Picos,
    /// The last rank works this much longer before each call.
    pub late: Picos,
    /// A rank, or [`Self::ROTATE`].
    pub root: usize,
    pub op: Op,
    pub element: Element,
    pub nonblocking: bool,
}

impl Workload {
    /// As the `root`: rank 0 is the root of the first call, rank 1 of the second, and so on round.
    pub const ROTATE: usize = usize::MAX;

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

    /// Such as `bcast+allreduce`, or `ibarrier`.
    pub fn name(&self) -> String {
        let prefix = if self.nonblocking { "i" } else { "" };
        Vec::from_iter(
            self.collectives
                .iter()
                .map(|c| format!("{prefix}{}", c.name())),
        )
        .join("+")
    }

    pub fn calls(&self) -> usize {
        self.repeats * self.collectives.len()
    }

    pub fn fold(&self) -> FoldScope {
        self.collective(0).fold()
    }

    pub(crate) fn collective(&self, call: usize) -> Collective {
        self.collectives[call % self.collectives.len()]
    }

    pub(crate) fn root(&self, call: usize, ranks: usize) -> usize {
        match self.root {
            Self::ROTATE => call % ranks,
            root => root,
        }
    }

    pub(crate) fn spec(&self, call: usize, bytes: usize, rank: usize, ranks: usize) -> CallSpec {
        use Collective::*;
        let (collective, root) = (self.collective(call), self.root(call, ranks));
        let is_root = rank == root;
        let to_root = |spec: CallSpec| if ranks > 1 { spec.to_root(root) } else { spec };
        let bytes = collective.vector(bytes, ranks);
        let (all, own) = (0..bytes, bytes / ranks * rank..bytes / ranks * (rank + 1));
        let fold = |takes| CallSpec::fold(self.op, self.element, bytes, takes);
        match collective {
            Barrier => CallSpec::barrier(),
            Bcast => CallSpec::broadcast(root, bytes, (!is_root).then_some(all)),
            Scatter => CallSpec::broadcast(root, bytes, (!is_root).then_some(own)),
            Reduce => to_root(fold(if is_root { all } else { 0..0 })),
            Allreduce => fold(all),
            ReduceScatter => fold(own),
            Scan | Exscan => {
                CallSpec::prefix(self.op, self.element, bytes, collective.fold(), rank == 0)
            }
            Gather => to_root(CallSpec::gather(bytes, own, is_root)),
            Allgather | Alltoall => CallSpec::gather(bytes, own, true),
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
        // Stream 0 is for the link faults.
        rng.set_stream(1 + rank as u64);
        let mean = self.skew as f64;
        let late = if rank + 1 == ranks { self.late } else { 0 };
        (0..self.calls())
            .map(move |_| late + (mean * rng.sample::<f64, _>(rand_distr::Exp1)) as Picos)
    }
}
