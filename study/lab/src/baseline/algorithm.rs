//! The host algorithms, each as the steps that one rank takes.

use std::fmt;
use std::ops::Range;

use netfold_planning::conditions::Picos;
use netfold_planning::estimate::PAYLOAD;

use super::{exchanges, trees};
use crate::Collective;

/// One action of a rank. Spans are bytes of the message, and a span that runs past the end wraps round to the start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Work(Picos),
    Send(usize, Range<usize>),
    /// Receives from a rank, and overwrites the span.
    Take(usize, Range<usize>),
    /// Receives from a rank, and folds the data into the span.
    Fold(usize, Range<usize>),
}

impl Step {
    pub(crate) fn with_peer(mut self, renumber: impl Fn(usize) -> usize) -> Self {
        if let Self::Send(peer, _) | Self::Take(peer, _) | Self::Fold(peer, _) = &mut self {
            *peer = renumber(*peer);
        }
        self
    }
}

pub(super) type Steps = Box<dyn Iterator<Item = Step>>;

/// One rank's place in a call whose root is rank 0.
#[derive(Clone, Copy, Debug)]
pub struct RankPosition {
    pub ranks: usize,
    pub rank: usize,
    pub bytes: usize,
}

impl RankPosition {
    /// The bytes of some blocks, where the message is cut into `of` blocks.
    pub(super) fn blocks(&self, blocks: Range<usize>, of: usize) -> Range<usize> {
        blocks.start * self.bytes / of..blocks.end * self.bytes / of
    }

    /// The rank `by` places after this rank, round the ring.
    pub(super) fn ahead(&self, by: usize) -> usize {
        (self.rank + by) % self.ranks
    }

    /// The rank `by` places before this rank, round the ring.
    pub(super) fn behind(&self, by: usize) -> usize {
        (self.rank + self.ranks - by) % self.ranks
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Knomial(usize),
    Binary,
    Chain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// With the bytes of a segment, if the message is cut up. An Allreduce or a Barrier goes up the
    /// tree and then down it.
    Tree(Shape, Option<usize>),
    ScatterAllgather,
    ScatterRing,
    /// With its radix: 2 is recursive doubling.
    Exchange(usize),
    Rabenseifner,
    Ring,
    /// With its radix.
    Dissemination(usize),
    /// Blocks go up or down a k-nomial tree, each only as far as it must. An Allgather then sends
    /// all down the tree, and a Reduce_scatter first folds all up it.
    Blocks(usize),
    /// Bruck's, with its radix. For a Reduce_scatter that is recursive halving.
    Bruck(usize),
    /// Each block goes straight to each rank that wants it.
    Direct,
}

/// Every radix up to this is tried. A greater radix that is not the number of ranks only unbalances the steps.
const MAX_RADIX: usize = 256;

/// The segment sizes to try for pipelining a message. The first is `None`, for no pipelining.
fn segments(bytes: usize) -> impl Iterator<Item = Option<usize>> {
    let sizes = (0..10).rev().map(|n| (PAYLOAD / 4) << n);
    std::iter::once(None).chain(sizes.filter(move |&size| size < bytes).map(Some))
}

impl Algorithm {
    /// The algorithms that suit a call, at the radices that MPI libraries use, the likeliest winners first.
    pub fn choices(collective: Collective, ranks: usize, bytes: usize) -> Vec<Self> {
        Self::shipped(collective, ranks, collective.message(bytes, ranks))
    }

    /// An algorithm that suits any call of a collective, and sends few messages.
    pub(super) fn fallback(collective: Collective) -> Self {
        use Collective::*;
        match collective {
            Barrier | Allreduce | Scan | Exscan => Self::Exchange(2),
            Bcast | Reduce => Self::Tree(Shape::Knomial(2), None),
            Gather | Scatter => Self::Blocks(2),
            Allgather | ReduceScatter | Alltoall => Self::Bruck(2),
        }
    }

    /// The algorithms that have a radix, at each radix. `bytes` is the most that one rank gives or takes.
    pub fn at_every_radix(collective: Collective, ranks: usize, bytes: usize) -> Vec<Self> {
        use {Algorithm::*, Collective::*};
        let at = |radix| {
            let trees = segments(bytes).map(move |segment| Tree(Shape::Knomial(radix), segment));
            match collective {
                Barrier => trees
                    .chain([Dissemination(radix), Exchange(radix)])
                    .collect(),
                Bcast | Reduce => trees.collect(),
                Allreduce => trees.chain([Exchange(radix)]).collect(),
                Scan | Exscan => vec![Exchange(radix)],
                // With blocks, that radix is `Direct`.
                _ if radix == ranks => Vec::new(),
                Gather | Scatter => vec![Blocks(radix)],
                Allgather | ReduceScatter => vec![Bruck(radix), Blocks(radix)],
                Alltoall => vec![Bruck(radix)],
            }
        };
        (2..=ranks)
            .filter(|&radix| radix <= MAX_RADIX || radix == ranks)
            .flat_map(at)
            .collect()
    }

    /// As [`Self::choices`], where `bytes` is the most that one rank gives or takes.
    pub(super) fn shipped(collective: Collective, ranks: usize, bytes: usize) -> Vec<Self> {
        use Algorithm::*;
        let radices = [4, 8, 2, 3, 16, 32]
            .into_iter()
            .filter(|&radix| radix < ranks);
        let (trees, brucks) = (radices.clone().map(Blocks), radices.map(Bruck));
        let mut choices = match collective {
            Collective::Barrier => [2, 3, 4, 8].map(Dissemination).into(),
            Collective::Bcast => vec![ScatterAllgather, ScatterRing],
            Collective::Reduce => vec![Rabenseifner],
            Collective::Allreduce => vec![Rabenseifner, Ring],
            Collective::Gather | Collective::Scatter => return trees.chain([Direct]).collect(),
            Collective::Allgather | Collective::ReduceScatter => {
                return brucks.chain(trees).chain([Direct, Ring]).collect();
            }
            Collective::Alltoall => return brucks.chain([Direct]).collect(),
            Collective::Scan | Collective::Exscan => {
                let chains = segments(bytes).map(|segment| Tree(Shape::Chain, segment));
                return [4, 8, 2, 3]
                    .map(Exchange)
                    .into_iter()
                    .chain(chains)
                    .collect();
            }
        };
        // As in the libraries, a message is not cut into blocks that would be empty.
        choices.retain(|choice| bytes >= ranks || matches!(choice, Dissemination(_)));
        if matches!(collective, Collective::Barrier | Collective::Allreduce) {
            choices.extend([2, 4, 8].map(Exchange));
        }
        let shapes = [2, 3, 4, 8]
            .map(Shape::Knomial)
            .into_iter()
            .chain([Shape::Binary, Shape::Chain]);
        for segment in segments(bytes) {
            choices.extend(shapes.clone().map(|shape| Tree(shape, segment)));
        }
        choices
    }

    pub fn steps(self, collective: Collective, pos: RankPosition) -> Steps {
        use {Algorithm::*, Collective::*};
        match (self, collective) {
            (Exchange(radix), Scan | Exscan) => Box::new(exchanges::scan(pos, radix)),
            (Tree(_, segment), Scan | Exscan) => Box::new(trees::scan(segment, pos)),
            (Direct, Gather | Scatter) => Blocks(pos.ranks.max(2)).steps(collective, pos),
            (Direct, _) => Bruck(pos.ranks.max(2)).steps(collective, pos),
            (Blocks(radix), Gather) => Box::new(trees::gather(pos, radix)),
            (Blocks(radix), Scatter) => Box::new(trees::scatter(pos, radix)),
            (Blocks(radix), Allgather) => Box::new(trees::gather(pos, radix).chain(trees::down(
                Shape::Knomial(radix),
                None,
                pos,
            ))),
            (Blocks(radix), _) => Box::new(
                trees::up(Shape::Knomial(radix), None, pos).chain(trees::scatter(pos, radix)),
            ),
            (Bruck(radix), Allgather) => Box::new(exchanges::allgather(pos, radix)),
            (Bruck(radix), Alltoall) => Box::new(exchanges::alltoall(pos, radix)),
            (Bruck(radix), _) => Box::new(exchanges::reduce_scatter(pos, radix)),
            (Ring, Allgather) => Box::new(exchanges::ring(pos, 0, Step::Take)),
            (Ring, ReduceScatter) => Box::new(exchanges::ring(pos, pos.ranks - 1, Step::Fold)),
            (Tree(shape, segment), Bcast) => trees::down(shape, segment, pos),
            (Tree(shape, segment), Reduce) => trees::up(shape, segment, pos),
            (Tree(shape, segment), _) => {
                Box::new(trees::up(shape, segment, pos).chain(trees::down(shape, segment, pos)))
            }
            (ScatterAllgather, _) => {
                Box::new(trees::scatter(pos, 2).chain(exchanges::allgather(pos, 2)))
            }
            (ScatterRing, _) => {
                Box::new(trees::scatter(pos, 2).chain(exchanges::ring(pos, 0, Step::Take)))
            }
            (Exchange(radix), _) => exchanges::exchange(pos, radix),
            (Rabenseifner, _) => exchanges::rabenseifner(pos, collective == Allreduce),
            (Ring, _) => Box::new(exchanges::ring(pos, 0, Step::Fold).chain(exchanges::ring(
                pos,
                1,
                Step::Take,
            ))),
            (Dissemination(radix), _) => exchanges::dissemination(pos, radix),
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Tree(shape, Some(segment)) => {
                write!(f, "pipelined {} ({segment} B)", Self::Tree(shape, None))
            }
            Self::Tree(Shape::Knomial(2), None) => f.write_str("binomial tree"),
            Self::Tree(Shape::Knomial(radix), None) => write!(f, "{radix}-nomial tree"),
            Self::Tree(Shape::Binary, None) => f.write_str("binary tree"),
            Self::Tree(Shape::Chain, None) => f.write_str("chain"),
            Self::ScatterAllgather => f.write_str("scatter-allgather"),
            Self::ScatterRing => f.write_str("scatter-allgather (ring)"),
            Self::Exchange(2) => f.write_str("recursive doubling"),
            Self::Exchange(radix) => write!(f, "recursive exchange (radix {radix})"),
            Self::Blocks(radix) => Self::Tree(Shape::Knomial(radix), None).fmt(f),
            Self::Bruck(radix) => write!(f, "Bruck (radix {radix})"),
            Self::Direct => f.write_str("direct"),
            Self::Rabenseifner => f.write_str("Rabenseifner"),
            Self::Ring => f.write_str("ring"),
            Self::Dissemination(2) => f.write_str("dissemination"),
            Self::Dissemination(radix) => write!(f, "dissemination (radix {radix})"),
        }
    }
}
