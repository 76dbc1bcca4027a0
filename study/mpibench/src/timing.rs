//! Times one call at one size.

use mpi::collective::SystemOperation;
use mpi::request::WaitGuard;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

use crate::calls::{Call, Caller};
use crate::clock::{Clock, now};
use crate::options::Options;

const WARM_UP: usize = 20;
const CONTENTION_TAG: i32 = 2;

/// One call on one rank, in nanoseconds.
#[derive(Clone, Copy)]
pub struct Reading {
    /// By its own clock.
    pub own_entered: i64,
    /// By rank 0's.
    pub entered: i64,
    pub left: i64,
    pub bound: i64,
}

/// The rank half the world away, for the ranks that send or receive.
pub fn partner(rank: usize, ranks: usize, all_pairs: bool) -> Option<usize> {
    let half = ranks / 2;
    let has_one = rank < 2 * half && (all_pairs || rank.is_multiple_of(half));
    has_one.then_some((rank + half) % (2 * half))
}

fn latest(world: &SimpleCommunicator, mine: i64) -> i64 {
    let mut latest = 0;
    world.all_reduce_into(&mine, &mut latest, SystemOperation::max());
    latest
}

/// All ranks start each call at an agreed time, since they would leave a barrier a latency apart.
/// Rank 0 gets each rank's readings.
pub fn time(
    world: &SimpleCommunicator,
    clock: &mut Clock,
    options: &Options,
    call: Call,
    bytes: usize,
) -> Vec<Vec<Reading>> {
    let (rank, ranks, iterations) = (world.rank(), world.size(), options.iterations(call, bytes));
    let partner = partner(rank as usize, ranks as usize, options.all_pairs).map(|rank| rank as i32);
    let mut caller = Caller::new(world, call, bytes, partner);
    let mut noise = options
        .contention
        .map(|bytes| [vec![1u8; bytes], vec![1; bytes]]);
    (0..WARM_UP.min(iterations)).for_each(|_| caller.call());

    clock.fix(world);
    let mut agreeing = Vec::from_iter((0..WARM_UP).map(|_| {
        let last = latest(world, clock.estimate());
        clock.estimate() - last
    }));
    agreeing.sort_unstable();
    let notice = 2 * latest(world, agreeing[WARM_UP / 2]).max(0) + 2000;

    let mut own = Vec::with_capacity(iterations);
    for _ in 0..iterations {
        let start = latest(world, clock.estimate()) + notice;
        // A core that other ranks share is theirs until the last moment.
        while let wait @ 1.. = start - clock.estimate() {
            (wait > 2000).then(std::thread::yield_now);
        }
        mpi::request::scope(|scope| {
            let _noise = noise.as_mut().map(|[sent, received]| {
                let [to, from] = [ranks / 2, ranks - ranks / 2]
                    .map(|step| world.process_at_rank((rank + step) % ranks));
                let receiving = WaitGuard::from(from.immediate_receive_into_with_tag(
                    scope,
                    &mut received[..],
                    CONTENTION_TAG,
                ));
                (
                    receiving,
                    WaitGuard::from(to.immediate_send_with_tag(scope, &sent[..], CONTENTION_TAG)),
                )
            });
            let entered = now();
            caller.call();
            own.push((entered, now()));
        });
    }
    clock.fix(world);

    let words = own.iter().map(|&(entered, left)| {
        [
            entered,
            clock.correct(entered),
            clock.correct(left),
            clock.bound(),
        ]
    });
    let (mine, root) = (Vec::from_iter(words.flatten()), world.process_at_rank(0));
    if rank != 0 {
        root.gather_into(&mine[..]);
        return Vec::new();
    }
    let mut all = vec![0; mine.len() * ranks as usize];
    root.gather_into_root(&mine[..], &mut all[..]);
    let reading = |&[own_entered, entered, left, bound]: &[i64; 4]| Reading {
        own_entered,
        entered,
        left,
        bound,
    };
    all.chunks(mine.len())
        .map(|rank| rank.as_chunks().0.iter().map(reading).collect())
        .collect()
}
