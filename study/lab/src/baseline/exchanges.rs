//! Algorithms in which all ranks send in every step.

use std::iter::successors;
use std::ops::Range;

use super::algorithm::{RankPosition, Step, Steps};

fn powers(radix: usize, below: usize) -> impl Iterator<Item = usize> {
    successors(Some(1), move |power| Some(power * radix)).take_while(move |&power| power < below)
}

/// Passes blocks round a ring. Each rank starts with the block `offset` after its own.
pub fn ring(
    part: RankPosition,
    offset: usize,
    receive: fn(usize, Range<usize>) -> Step,
) -> impl Iterator<Item = Step> {
    let RankPosition { ranks, rank, .. } = part;
    let block = move |step: usize| {
        let block = (rank + offset + ranks - step) % ranks;
        part.blocks(block..block + 1, ranks)
    };
    (0..ranks - 1).flat_map(move |step| {
        [
            Step::Send((rank + 1) % ranks, block(step)),
            receive((rank + ranks - 1) % ranks, block(step + 1)),
        ]
    })
}

/// The distances of the peers in one step of a radix.
fn distances(ranks: usize, radix: usize, stride: usize) -> impl Iterator<Item = usize> + Clone {
    (stride..ranks).step_by(stride).take(radix - 1)
}

/// In a step of Bruck's Allgather, what the rank `from` sends over a distance.
fn held(part: RankPosition, stride: usize, distance: usize, from: usize) -> Range<usize> {
    part.blocks(from..from + stride.min(part.ranks - distance), part.ranks)
}

/// Bruck's, which at radix 2 costs what recursive doubling does, and takes any number of ranks.
pub fn allgather(part: RankPosition, radix: usize) -> impl Iterator<Item = Step> {
    let RankPosition { ranks, rank, .. } = part;
    powers(radix, ranks).flat_map(move |stride| {
        let distances = distances(ranks, radix, stride);
        let send = move |by| Step::Send((rank + ranks - by) % ranks, held(part, stride, by, rank));
        let take = move |by| {
            Step::Take(
                (rank + by) % ranks,
                held(part, stride, by, (rank + by) % ranks),
            )
        };
        distances.clone().map(send).chain(distances.map(take))
    })
}

/// [`allgather`] run backwards.
pub fn reduce_scatter(part: RankPosition, radix: usize) -> impl Iterator<Item = Step> {
    let RankPosition { ranks, rank, .. } = part;
    Vec::from_iter(powers(radix, ranks))
        .into_iter()
        .rev()
        .flat_map(move |stride| {
            let distances = distances(ranks, radix, stride);
            let send = move |by| {
                Step::Send(
                    (rank + by) % ranks,
                    held(part, stride, by, (rank + by) % ranks),
                )
            };
            let fold =
                move |by| Step::Fold((rank + ranks - by) % ranks, held(part, stride, by, rank));
            distances.clone().map(send).chain(distances.map(fold))
        })
}

/// Bruck's: a block moves once for each digit of its distance that is not zero. A message's blocks
/// are not neighbours, so its span gives only its length.
pub fn alltoall(part: RankPosition, radix: usize) -> impl Iterator<Item = Step> {
    let RankPosition { ranks, rank, .. } = part;
    powers(radix, ranks).flat_map(move |stride| {
        let span = move |by: usize| {
            let runs = (by..ranks).step_by(stride * radix);
            part.blocks(0..runs.map(|start| stride.min(ranks - start)).sum(), ranks)
        };
        let distances = distances(ranks, radix, stride);
        let sends = distances
            .clone()
            .map(move |by| Step::Send((rank + by) % ranks, span(by)));
        sends.chain(distances.map(move |by| Step::Take((rank + ranks - by) % ranks, span(by))))
    })
}

/// Each step multiplies by `radix` how many of the earlier ranks a rank has folded.
pub fn scan(
    RankPosition { ranks, rank, bytes }: RankPosition,
    radix: usize,
) -> impl Iterator<Item = Step> {
    powers(radix, ranks).flat_map(move |stride| {
        let later =
            distances(ranks - rank, radix, stride).map(move |by| Step::Send(rank + by, 0..bytes));
        later.chain(
            distances(rank + 1, radix, stride).map(move |by| Step::Fold(rank - by, 0..bytes)),
        )
    })
}

pub fn dissemination(RankPosition { ranks, rank, .. }: RankPosition, radix: usize) -> Steps {
    Box::new(powers(radix, ranks).flat_map(move |stride| {
        let distances = distances(ranks, radix, stride);
        let sends = distances
            .clone()
            .map(move |by| Step::Send((rank + by) % ranks, 0..0));
        sends.chain(distances.map(move |by| Step::Fold((rank + ranks - by) % ranks, 0..0)))
    }))
}

/// Runs `core` on the first `count` ranks, which are half of all or more. Each of the others first
/// hands its data to one of those, and gets the result back if `all` need it.
fn on_first(
    count: usize,
    part: RankPosition,
    all: bool,
    core: impl FnOnce() -> Vec<Step>,
) -> Steps {
    let (mut steps, whole) = (Vec::new(), || 0..part.bytes);
    if let Some(partner) = part.rank.checked_sub(count) {
        steps.push(Step::Send(partner, whole()));
        steps.extend(all.then(|| Step::Take(partner, whole())));
    } else {
        let partner = part.rank + count;
        steps.extend((partner < part.ranks).then(|| Step::Fold(partner, whole())));
        steps.extend(core());
        steps.extend((partner < part.ranks && all).then(|| Step::Send(partner, whole())));
    }
    Box::new(steps.into_iter())
}

/// Each step trades the whole message among `radix` ranks, and the last among fewer if that suffices.
pub fn exchange(part: RankPosition, radix: usize) -> Steps {
    let RankPosition { ranks, rank, bytes } = part;
    let power = radix.pow(ranks.ilog(radix));
    let count = match ranks % power {
        0 => ranks,
        _ => ranks.div_ceil(2).next_multiple_of(power),
    };
    on_first(count, part, true, || {
        let step = |stride: usize| {
            let size = count.min(stride * radix);
            let peer = move |by| rank - rank % size + (rank + by) % size;
            let distances = distances(size, radix, stride);
            let sends = distances
                .clone()
                .map(move |by| Step::Send(peer(by), 0..bytes));
            sends.chain(distances.map(move |by| Step::Fold(peer(size - by), 0..bytes)))
        };
        powers(radix, count).flat_map(step).collect()
    })
}

/// Recursive halving folds one block at each rank. Then the blocks go to `all`, or to rank 0.
pub fn rabenseifner(part: RankPosition, all: bool) -> Steps {
    let ranks = 1 << part.ranks.ilog2();
    on_first(ranks, part, all, || {
        let (rank, mut steps) = (part.rank, Vec::new());
        let around = |rank: usize, size: usize| {
            part.blocks(rank / size * size..rank / size * size + size, ranks)
        };
        for size in (0..ranks.ilog2()).rev().map(|n| 1 << n) {
            let peer = rank ^ size;
            steps.extend([
                Step::Send(peer, around(peer, size)),
                Step::Fold(peer, around(rank, size)),
            ]);
        }
        for size in powers(2, ranks).filter(|size| all || rank % size == 0) {
            let peer = rank ^ size;
            steps.extend((all || peer < rank).then(|| Step::Send(peer, around(rank, size))));
            steps.extend((all || peer > rank).then(|| Step::Take(peer, around(peer, size))));
        }
        steps
    })
}
