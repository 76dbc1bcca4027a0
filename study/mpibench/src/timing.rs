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
    /// The entry time on the rank's own clock.
    pub own_entered: i64,
    /// The entry and exit times on rank 0's clock, and their largest error.
    pub entered: i64,
    pub left: i64,
    pub bound: i64,
}

/// A rank's peer in a point-to-point test, half the ranks away. `None` if the rank takes no part.
pub fn partner(rank: usize, ranks: usize, all_pairs: bool) -> Option<usize> {
    let half = ranks / 2;
    let has_one = rank < 2 * half && (all_pairs || rank.is_multiple_of(half));
    has_one.then_some((rank + half) % (2 * half))
}

fn global_max(world: &SimpleCommunicator, mine: i64) -> i64 {
    let mut max = 0;
    world.all_reduce_into(&mine, &mut max, SystemOperation::max());
    max
}

/// Times a call, and returns every rank's readings on rank 0. All ranks start each call at an agreed time, since they
/// would leave a barrier a latency apart.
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
    let mut contention = options
        .contention
        .map(|bytes| [vec![1u8; bytes], vec![1; bytes]]);
    (0..WARM_UP.min(iterations)).for_each(|_| caller.call());

    clock.sync(world);
    let mut agreement_times = Vec::from_iter((0..WARM_UP).map(|_| {
        let last = global_max(world, clock.estimate());
        clock.estimate() - last
    }));
    agreement_times.sort_unstable();
    let lead_time = 2 * global_max(world, agreement_times[WARM_UP / 2]).max(0) + 2000;

    let mut own = Vec::with_capacity(iterations);
    for _ in 0..iterations {
        let start = global_max(world, clock.estimate()) + lead_time;
        // Yield until the last moment, in case other ranks share this core.
        while let wait @ 1.. = start - clock.estimate() {
            (wait > 2000).then(std::thread::yield_now);
        }
        mpi::request::scope(|scope| {
            let _contention = contention.as_mut().map(|[sent, received]| {
                let [to, from] = [ranks / 2, ranks - ranks / 2]
                    .map(|step| world.process_at_rank((rank + step) % ranks));
                let receiving =
                    from.immediate_receive_into_with_tag(scope, &mut received[..], CONTENTION_TAG);
                let sending = to.immediate_send_with_tag(scope, &sent[..], CONTENTION_TAG);
                (WaitGuard::from(receiving), WaitGuard::from(sending))
            });
            let entered = now();
            caller.call();
            own.push((entered, now()));
        });
    }
    clock.sync(world);

    let bound = clock.bound();
    let words = (own.iter())
        .map(|&(entered, left)| [entered, clock.correct(entered), clock.correct(left), bound]);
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
