//! Where offloading beats the MPI library.
//!
//! The cards carry a call's whole vector to every host, where the library moves each block only to
//! the ranks that want it. So collectives of blocks gain only while latency outweighs bytes.

use netfold_wire::tally::Call;

/// From a number of hosts on: the largest block of a Gather, the largest of the collectives like
/// Allgather, and the largest whole exchange of an Alltoall. `netfold bench` shows a gain at each.
const LIMITS: [(usize, [usize; 3]); 7] = [
    (3, [256, 384, 1 << 10]),
    (5, [16, 512, 2 << 10]),
    (8, [16, 512, 6 << 10]),
    (13, [0, 512, 6 << 10]),
    (16, [8, 512, 8 << 10]),
    (32, [32, 512, 12 << 10]),
    (109, [32, 256, 12 << 10]),
];

/// Each prefix passes through several cells of a card, which slows a long scan.
const LONGEST_SCAN: usize = 512;

/// Whether to offload a call by default. `bytes` is the length of its whole vector, and a block is
/// one host's part of that.
pub fn gains(call: Call, hosts: usize, bytes: usize) -> bool {
    use Call::*;
    let row = LIMITS.iter().rfind(|row| row.0 <= hosts);
    let [gather, block, exchange] = row.map_or([0; 3], |row| row.1);
    match call {
        Gather => bytes <= gather * hosts,
        Scatter | Allgather | Allgatherv | ReduceScatter | ReduceScatterBlock => {
            bytes <= block * hosts
        }
        Alltoall => bytes <= exchange,
        Scan | Exscan => row.is_some() && bytes <= LONGEST_SCAN,
        _ => true,
    }
}
