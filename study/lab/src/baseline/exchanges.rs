//! Algorithms in which all ranks send in every step.

use std::iter::successors;
use std::ops::Range;

use super::algorithm::{RankPosition, Step, Steps};

fn powers(radix: usize, below: usize) -> impl Iterator<Item = usize> {
    successors(Some(1), move |power| Some(power * radix)).take_while(move |&power| power < below)
}

/// Passes blocks round a ring. Each rank starts with the block `offset` after its own.
pub fn ring(
    pos: RankPosition,
    offset: usize,
    receive: fn(usize, Range<usize>) -> Step,
) -> impl Iterator<Item = Step> {
    let RankPosition { ranks, rank, .. } = pos;
    let block = move |step: usize| {
        let block = (rank + offset + ranks - step) % ranks;
        pos.blocks(block..block + 1, ranks)
    };
    (0..ranks - 1).flat_map(move |step| {
        let send = Step::Send(pos.ahead(1), block(step));
        [send, receive(pos.behind(1), block(step + 1))]
    })
}

/// The distances of the peers in one step of a radix.
fn distances(ranks: usize, radix: usize, stride: usize) -> impl Iterator<Item = usize> + Clone {
    (stride..ranks).step_by(stride).take(radix - 1)
}

/// Sends over each of the distances, and then receives over each.
fn send_receive(
    distances: impl Iterator<Item = usize> + Clone,
    send: impl Fn(usize) -> Step,
    receive: impl Fn(usize) -> Step,
) -> impl Iterator<Item = Step> {
    distances.clone().map(send).chain(distances.map(receive))
}

/// In a step of Bruck's Allgather, the span that the rank `from` sends over a distance.
fn bruck_span(pos: RankPosition, stride: usize, distance: usize, from: usize) -> Range<usize> {
    pos.blocks(from..from + stride.min(pos.ranks - distance), pos.ranks)
}

/// Bruck's Allgather, which at radix 2 costs what recursive doubling does, and takes any number of ranks.
pub fn allgather(pos: RankPosition, radix: usize) -> impl Iterator<Item = Step> {
    powers(radix, pos.ranks).flat_map(move |stride| {
        let send = move |by| Step::Send(pos.behind(by), bruck_span(pos, stride, by, pos.rank));
        let take = move |by| Step::Take(pos.ahead(by), bruck_span(pos, stride, by, pos.ahead(by)));
        send_receive(distances(pos.ranks, radix, stride), send, take)
    })
}

/// [`allgather`] run backwards.
pub fn reduce_scatter(pos: RankPosition, radix: usize) -> impl Iterator<Item = Step> {
    let strides = Vec::from_iter(powers(radix, pos.ranks));
    strides.into_iter().rev().flat_map(move |stride| {
        let send = move |by| Step::Send(pos.ahead(by), bruck_span(pos, stride, by, pos.ahead(by)));
        let fold = move |by| Step::Fold(pos.behind(by), bruck_span(pos, stride, by, pos.rank));
        send_receive(distances(pos.ranks, radix, stride), send, fold)
    })
}

/// Bruck's Alltoall: a block moves once for each digit of its distance that is not zero. A message's blocks
/// are not neighbours, so its span gives only its length.
pub fn alltoall(pos: RankPosition, radix: usize) -> impl Iterator<Item = Step> {
    let ranks = pos.ranks;
    powers(radix, ranks).flat_map(move |stride| {
        let span = move |by: usize| {
            let runs = (by..ranks).step_by(stride * radix);
            pos.blocks(0..runs.map(|start| stride.min(ranks - start)).sum(), ranks)
        };
        let send = move |by| Step::Send(pos.ahead(by), span(by));
        let take = move |by| Step::Take(pos.behind(by), span(by));
        send_receive(distances(ranks, radix, stride), send, take)
    })
}

/// Each step multiplies by `radix` how many of the earlier ranks a rank has folded.
pub fn scan(pos: RankPosition, radix: usize) -> impl Iterator<Item = Step> {
    let RankPosition { ranks, rank, bytes } = pos;
    let send = move |by| Step::Send(rank + by, 0..bytes);
    let fold = move |by| Step::Fold(rank - by, 0..bytes);
    powers(radix, ranks).flat_map(move |stride| {
        let sends = distances(ranks - rank, radix, stride).map(send);
        sends.chain(distances(rank + 1, radix, stride).map(fold))
    })
}

pub fn dissemination(pos: RankPosition, radix: usize) -> Steps {
    Box::new(powers(radix, pos.ranks).flat_map(move |stride| {
        let send = move |by| Step::Send(pos.ahead(by), 0..0);
        let fold = move |by| Step::Fold(pos.behind(by), 0..0);
        send_receive(distances(pos.ranks, radix, stride), send, fold)
    }))
}

/// Runs `core` on the first `count` ranks, which are half of all or more. Each remaining rank first
/// sends its data to a partner among the first `count`, and gets the result back if `all` is set.
fn on_first_ranks(
    count: usize,
    pos: RankPosition,
    all: bool,
    core: impl FnOnce() -> Vec<Step>,
) -> Steps {
    let (mut steps, whole) = (Vec::new(), || 0..pos.bytes);
    if let Some(partner) = pos.rank.checked_sub(count) {
        steps.push(Step::Send(partner, whole()));
        steps.extend(all.then(|| Step::Take(partner, whole())));
    } else {
        let partner = pos.rank + count;
        steps.extend((partner < pos.ranks).then(|| Step::Fold(partner, whole())));
        steps.extend(core());
        steps.extend((partner < pos.ranks && all).then(|| Step::Send(partner, whole())));
    }
    Box::new(steps.into_iter())
}

/// Each step trades the whole message among `radix` ranks, and the last step among fewer if that suffices.
pub fn exchange(pos: RankPosition, radix: usize) -> Steps {
    let RankPosition { ranks, rank, bytes } = pos;
    let power = radix.pow(ranks.ilog(radix));
    let count = match ranks % power {
        0 => ranks,
        _ => ranks.div_ceil(2).next_multiple_of(power),
    };
    on_first_ranks(count, pos, true, || {
        let step = |stride: usize| {
            let size = count.min(stride * radix);
            let peer = move |by| rank - rank % size + (rank + by) % size;
            let send = move |by| Step::Send(peer(by), 0..bytes);
            let fold = move |by| Step::Fold(peer(size - by), 0..bytes);
            send_receive(distances(size, radix, stride), send, fold)
        };
        powers(radix, count).flat_map(step).collect()
    })
}

/// Recursive halving folds one block at each rank. Then the blocks go to every rank if `all`, or else to rank 0.
pub fn rabenseifner(pos: RankPosition, all: bool) -> Steps {
    let ranks = 1 << pos.ranks.ilog2();
    on_first_ranks(ranks, pos, all, || {
        let (rank, mut steps) = (pos.rank, Vec::new());
        let around = |rank: usize, size: usize| {
            pos.blocks(rank / size * size..rank / size * size + size, ranks)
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
