//! Algorithms in which data goes down a tree from rank 0, or up it.

use std::ops::Range;

use super::algorithm::{RankPosition, Shape, Step, Steps};

/// A rank's parent, and its children from the largest subtree to the smallest.
fn neighbours(shape: Shape, pos: RankPosition) -> (Option<usize>, Vec<usize>) {
    let RankPosition { ranks, rank, .. } = pos;
    let (parent, mut children) = match shape {
        Shape::Chain => (rank.checked_sub(1), vec![rank + 1]),
        Shape::Binary => (
            rank.checked_sub(1).map(|r| r / 2),
            vec![2 * rank + 1, 2 * rank + 2],
        ),
        Shape::Knomial(radix) => {
            let (mut stride, mut children) = (1, Vec::new());
            while stride < ranks && rank % (stride * radix) == 0 {
                children.splice(0..0, (1..radix).map(|n| rank + n * stride));
                stride *= radix;
            }
            ((rank > 0).then(|| rank - rank % (stride * radix)), children)
        }
    };
    children.retain(|&child| child < ranks);
    (parent, children)
}

fn segments(segment: Option<usize>, bytes: usize) -> impl Iterator<Item = Range<usize>> {
    let step = segment.unwrap_or(bytes).max(1);
    (0..bytes.max(1))
        .step_by(step)
        .map(move |start| start..bytes.min(start + step))
}

pub fn down(shape: Shape, segment: Option<usize>, pos: RankPosition) -> Steps {
    let (parent, children) = neighbours(shape, pos);
    Box::new(segments(segment, pos.bytes).flat_map(move |span| {
        let sends = children
            .iter()
            .map(|&child| Step::Send(child, span.clone()));
        let take = parent.map(|parent| Step::Take(parent, span.clone()));
        Vec::from_iter(take.into_iter().chain(sends))
    }))
}

pub fn up(shape: Shape, segment: Option<usize>, pos: RankPosition) -> Steps {
    let (parent, children) = neighbours(shape, pos);
    Box::new(segments(segment, pos.bytes).flat_map(move |span| {
        let folds = children
            .iter()
            .rev()
            .map(|&child| Step::Fold(child, span.clone()));
        Vec::from_iter(folds.chain(parent.map(|parent| Step::Send(parent, span.clone()))))
    }))
}

/// The blocks of the ranks at and below `top`, which is not the root, in a k-nomial tree.
fn subtree(pos: RankPosition, radix: usize, top: usize) -> Range<usize> {
    let mut size = 1;
    while top.is_multiple_of(size * radix) {
        size *= radix;
    }
    pos.blocks(top..pos.ranks.min(top + size), pos.ranks)
}

/// Leaves block `n` with rank `n`.
pub fn scatter(pos: RankPosition, radix: usize) -> impl Iterator<Item = Step> {
    let (parent, children) = neighbours(Shape::Knomial(radix), pos);
    let take = parent.map(|parent| Step::Take(parent, subtree(pos, radix, pos.rank)));
    let send = move |child| Step::Send(child, subtree(pos, radix, child));
    take.into_iter().chain(children.into_iter().map(send))
}

/// Brings block `n` from rank `n` to the root.
pub fn gather(pos: RankPosition, radix: usize) -> impl Iterator<Item = Step> {
    let (parent, mut children) = neighbours(Shape::Knomial(radix), pos);
    children.sort_unstable();
    let take = move |child| Step::Take(child, subtree(pos, radix, child));
    let send = parent.map(|parent| Step::Send(parent, subtree(pos, radix, pos.rank)));
    children.into_iter().map(take).chain(send)
}

/// A scan along a chain of the ranks.
pub fn scan(segment: Option<usize>, pos: RankPosition) -> impl Iterator<Item = Step> {
    let (before, after) = neighbours(Shape::Chain, pos);
    segments(segment, pos.bytes).flat_map(move |span| {
        let fold = before.map(|before| Step::Fold(before, span.clone()));
        fold.into_iter()
            .chain(after.first().map(|&after| Step::Send(after, span)))
    })
}
