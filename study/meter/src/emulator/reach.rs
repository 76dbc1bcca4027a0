//! Says so if the emulated network is to be faster than this machine's own.

use netfold_abi::{Mpi, call, warn};
use netfold_trace::LinkParams;

use crate::clock::now;

const LARGE: usize = 1 << 20;

/// From rank 0 to rank 1 and back.
fn ping_pong(mpi: &Mpi, rank: i32, data: &mut [u8]) {
    let (byte, world, status) = (mpi.constants.byte, mpi.world(), mpi.constants.status_ignore);
    let (place, count) = (data.as_mut_ptr(), data.len() as i32);
    for turn in 0..2 {
        mpi.or_abort(match turn == rank {
            true => call!(mpi.Send(place, count, byte, 1 - rank, 0, world)),
            false => call!(mpi.Recv(place, count, byte, 1 - rank, 0, world, status)),
        });
    }
}

/// Ranks 0 and 1 call it.
pub fn check(mpi: &Mpi, rank: usize, links: LinkParams) {
    let one_way = |bytes, tries| {
        let mut data = vec![1; bytes];
        let bounce = |_| {
            let start = now();
            ping_pong(mpi, rank as i32, &mut data);
            now() - start
        };
        (0..tries).map(bounce).min().unwrap_or(0) as f64 / 2.0
    };
    let (latency, gigabits) = (one_way(0, 100), 8.0 * LARGE as f64 / one_way(LARGE, 8));
    let only = "it can only slow a network, and this machine's";
    if rank == 0 && links.latency > 0 && (links.latency as f64) < latency {
        warn(format!(
            "--latency: {only} takes {:.2} µs, so that is what the program gets",
            latency / 1e3
        ));
    }
    if rank == 0
        && links
            .bandwidth
            .is_some_and(|rate| rate as f64 > 1e9 * gigabits)
    {
        warn(format!(
            "--bandwidth: {only} moves {gigabits:.1} Gb/s, so that is what the program gets"
        ));
    }
}
