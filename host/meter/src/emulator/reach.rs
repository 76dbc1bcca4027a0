//! Says so if the emulated network is to be faster than this machine's own.

use netfold_abi::warn;
use netfold_trace::Links;

use crate::mpi::Mpi;
use crate::system::now;

const LARGE: usize = 1 << 20;

/// Ranks 0 and 1 call it.
pub fn check(mpi: &Mpi, rank: i32, links: Links) {
    let one_way = |bytes, tries| {
        let mut data = vec![1; bytes];
        let bounce = |_| {
            let start = now();
            mpi.bounce(rank, &mut data);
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
