//! The host algorithms, each as the steps that one rank takes.

use std::fmt;
use std::ops::Range;

use netfold_network::timed::Picos;

use super::{exchanges, trees};
use crate::Collective;
use crate::floor::PAYLOAD;

/// Spans are bytes of the message. One that runs past its end goes on at its start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Work(Picos),
    Send(usize, Range<usize>),
    /// Receives from a rank, in place of what is there.
    Take(usize, Range<usize>),
    /// Receives from a rank, and folds that into what is there.
    Fold(usize, Range<usize>),
}

pub(super) type Steps = Box<dyn Iterator<Item = Step>>;

/// One rank's place in a call whose root is rank 0.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub ranks: usize,
    pub rank: usize,
    pub bytes: usize,
}

impl Part {
    /// The bytes of some blocks, where the message is cut into `of` blocks.
    pub(super) fn blocks(&self, blocks: Range<usize>, of: usize) -> Range<usize> {
        blocks.start * self.bytes / of..blocks.end * self.bytes / of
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
}

impl Algorithm {
    /// Those that suit a call, the likeliest winners first.
    pub fn choices(collective: Collective, ranks: usize, bytes: usize) -> Vec<Self> {
        use Algorithm::*;
        let bytes = collective.bytes(bytes);
        let mut choices = match collective {
            Collective::Barrier => [2, 3, 4, 8].map(Dissemination).into(),
            Collective::Bcast => vec![ScatterAllgather, ScatterRing],
            Collective::Reduce => vec![Rabenseifner],
            Collective::Allreduce => vec![Rabenseifner, Ring],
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
        let segments = (0..10)
            .rev()
            .map(|n| (PAYLOAD / 4) << n)
            .filter(|&segment| segment < bytes);
        for segment in std::iter::once(None).chain(segments.map(Some)) {
            choices.extend(shapes.clone().map(|shape| Tree(shape, segment)));
        }
        choices
    }

    pub fn steps(self, collective: Collective, part: Part) -> Steps {
        match (self, collective) {
            (Self::Tree(shape, segment), Collective::Bcast) => trees::down(shape, segment, part),
            (Self::Tree(shape, segment), Collective::Reduce) => trees::up(shape, segment, part),
            (Self::Tree(shape, segment), _) => {
                Box::new(trees::up(shape, segment, part).chain(trees::down(shape, segment, part)))
            }
            (Self::ScatterAllgather, _) => {
                Box::new(trees::scatter(part).chain(exchanges::allgather(part)))
            }
            (Self::ScatterRing, _) => {
                Box::new(trees::scatter(part).chain(exchanges::ring(part, 0, Step::Take)))
            }
            (Self::Exchange(radix), _) => exchanges::exchange(part, radix),
            (Self::Rabenseifner, _) => {
                exchanges::rabenseifner(part, collective == Collective::Allreduce)
            }
            (Self::Ring, _) => Box::new(
                exchanges::ring(part, 0, Step::Fold).chain(exchanges::ring(part, 1, Step::Take)),
            ),
            (Self::Dissemination(radix), _) => exchanges::dissemination(part, radix),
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
            Self::Rabenseifner => f.write_str("Rabenseifner"),
            Self::Ring => f.write_str("ring"),
            Self::Dissemination(2) => f.write_str("dissemination"),
            Self::Dissemination(radix) => write!(f, "dissemination (radix {radix})"),
        }
    }
}
