//! Warns if the network to emulate is faster than this machine's own, since the emulator can only add delay.

use netfold_abi::{Mpi, call, warn};
use netfold_trace::LinkParams;

use crate::clock::now;

const BANDWIDTH_TEST_BYTES: usize = 1 << 20;

/// Sends `data` from rank 0 to rank 1 and back.
fn ping_pong(mpi: &Mpi, rank: i32, data: &mut [u8]) {
    let (byte, world, status) = (mpi.constants.byte, mpi.world(), mpi.constants.status_ignore);
    let (buffer, count) = (data.as_mut_ptr(), data.len() as i32);
    for turn in 0..2 {
        mpi.or_abort(match turn == rank {
            true => call!(mpi.Send(buffer, count, byte, 1 - rank, 0, world)),
            false => call!(mpi.Recv(buffer, count, byte, 1 - rank, 0, world, status)),
        });
    }
}

/// Measures the real latency and bandwidth, and compares them with `links`. Ranks 0 and 1 must both call this.
pub fn check(mpi: &Mpi, rank: usize, links: LinkParams) {
    let one_way = |bytes, tries| {
        let mut data = vec![1; bytes];
        let round_trip = |_| {
            let start = now();
            ping_pong(mpi, rank as i32, &mut data);
            now() - start
        };
        (0..tries).map(round_trip).min().unwrap_or(0) as f64 / 2.0
    };
    let (latency, gigabits) = (
        one_way(0, 100),
        8.0 * BANDWIDTH_TEST_BYTES as f64 / one_way(BANDWIDTH_TEST_BYTES, 8),
    );
    let only = "it can only slow a network, and this machine's";
    if rank == 0 && links.latency > 0 && (links.latency as f64) < latency {
        warn(format!(
            "--latency: {only} takes {:.2} µs, so that is what the program gets",
            latency / 1e3
        ));
    }
    let is_too_fast = |rate| rate as f64 > 1e9 * gigabits;
    if rank == 0 && links.bandwidth.is_some_and(is_too_fast) {
        warn(format!(
            "--bandwidth: {only} moves {gigabits:.1} Gb/s, so that is what the program gets"
        ));
    }
}
