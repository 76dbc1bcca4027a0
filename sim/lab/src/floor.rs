//! The reference frame, and the floor that it gives.

use netfold_network::timed::{Conditions, Picos};

/// The frame that the floor and the baseline use. netfold's own has 4 more bytes of overhead and up
/// to 32 more of payload, and is padded; it is never the more efficient.
pub const PAYLOAD: usize = 1408;
const HEADERS: usize = 64;

pub fn frames(bytes: usize) -> usize {
    bytes.div_ceil(PAYLOAD).max(1)
}

/// How long a message takes up a link.
pub fn on_wire(conditions: &Conditions, bytes: usize) -> Picos {
    conditions.on_wire(bytes + frames(bytes) * HEADERS, frames(bytes))
}

/// A message's trip in full frames from one host to another, across cards that take no time.
pub fn floor(conditions: &Conditions, cards: usize, bytes: usize) -> Picos {
    let host = conditions.cost(1) + conditions.host_to_wire;
    let hop = conditions.mac + conditions.cable + on_wire(conditions, bytes.min(PAYLOAD));
    2 * host + conditions.cable + on_wire(conditions, bytes) + cards as u64 * hop
}
