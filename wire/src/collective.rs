//! The patterns of MPI's collectives, each of which stands for its nonblocking and `v` forms too.

use serde::{Deserialize, Serialize};

use crate::control::FoldScope;

named_enum! {
    /// Traces store a collective by its number, so add new variants last.
    #[derive(Serialize, Deserialize)]
    Collective {
        Barrier = "barrier",
        Bcast = "bcast",
        Reduce = "reduce",
        Allreduce = "allreduce",
        Gather = "gather",
        Scatter = "scatter",
        Allgather = "allgather",
        ReduceScatter = "reduce_scatter",
        Alltoall = "alltoall",
        Scan = "scan",
        Exscan = "exscan",
    }
}

impl Collective {
    pub fn folds(self) -> bool {
        self.fold() != FoldScope::All
            || matches!(self, Self::Reduce | Self::Allreduce | Self::ReduceScatter)
    }

    /// The scope of the group that this collective needs.
    pub fn fold(self) -> FoldScope {
        match self {
            Self::Scan => FoldScope::Inclusive,
            Self::Exscan => FoldScope::Exclusive,
            _ => FoldScope::All,
        }
    }

    /// Whether this collective's size is given as the size of one rank's block.
    pub fn has_blocks(self) -> bool {
        self.fold() == FoldScope::All && !self.may_be_nonblocking()
    }

    /// What carries the inputs of this reduction, when hosts fold them.
    pub fn gathered_by(self) -> Self {
        match self {
            Self::Reduce => Self::Gather,
            _ => Self::Allgather,
        }
    }

    /// Whether `netfold bench` has a nonblocking form of this collective.
    pub fn may_be_nonblocking(self) -> bool {
        use Collective::*;
        matches!(self, Barrier | Bcast | Reduce | Allreduce)
    }

    /// The most bytes that one rank sends or receives, in an experiment of size `bytes`.
    pub fn message(self, bytes: usize, ranks: usize) -> usize {
        match self {
            Self::Barrier => 0,
            _ if self.has_blocks() => bytes.saturating_mul(ranks),
            _ => bytes,
        }
    }

    /// The length of the vector that the cards carry, in an experiment of size `bytes`.
    pub fn vector(self, bytes: usize, ranks: usize) -> usize {
        let rows = if self == Self::Alltoall { ranks } else { 1 };
        self.message(bytes, ranks).saturating_mul(rows)
    }
}
