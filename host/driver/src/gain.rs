//! Where offloading beats the MPI library.
//!
//! The cards carry a call's whole vector to every host, where the library moves each block only to
//! the ranks that want it. So collectives of blocks gain only while latency outweighs bytes.

use netfold_wire::tally::Call;

/// Each row applies from its number of hosts upwards. The four limits, in bytes, are for a Gather's block,
/// the block of the collectives like Allgather, an Alltoall's whole exchange, and a scan, whose prefixes each
/// pass through several cells of a card. `netfold bench` shows a gain at each limit.
const LIMITS: [(usize, [usize; 4]); 9] = [
    (3, [256, 384, 1 << 10, 512]),
    (5, [32, 512, 3 << 10, 512]),
    (8, [32, 512, 6 << 10, 512]),
    (13, [8, 512, 8 << 10, 512]),
    (16, [16, 512, 8 << 10, 512]),
    (32, [32, 512, 12 << 10, 512]),
    (109, [16, 256, 12 << 10, 128]),
    (201, [8, 128, 12 << 10, 32]),
    (326, [8, 128, 12 << 10, 0]),
];

/// Whether to offload a call by default. `bytes` is the length of its whole vector, and a block is
/// one host's part of that.
pub fn is_worth_offloading(call: Call, hosts: usize, bytes: usize) -> bool {
    use Call::*;
    let row = LIMITS.iter().rfind(|row| row.0 <= hosts);
    let [gather, block, exchange, scan] = row.map_or([0; 4], |row| row.1);
    match call {
        Gather => bytes <= gather * hosts,
        Scatter | Allgather | Allgatherv | ReduceScatter | ReduceScatterBlock => {
            bytes <= block * hosts
        }
        Alltoall => bytes <= exchange,
        Scan | Exscan => bytes <= scan,
        _ => true,
    }
}
