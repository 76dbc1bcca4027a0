//! The closed-form estimate of a call's time, for whatever must answer in microseconds.
//!
//! The timed simulator is the authority, and a test holds [`Estimate`] near it. [`floor`] is the same
//! trip through cards that take no time.

use std::time::Duration;

use netfold_wire::control::{MAX_WINDOW, WIDE_WINDOW};
use netfold_wire::frame::{BEAT, MAX_PAYLOAD, frame_len, payload_for};

use crate::conditions::{Conditions, DRIVER_COST, Picos};

/// The frame that the floor and the baseline use. netfold's own has 6 more bytes of overhead and up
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

/// The time until the last of some frames is received, where they take `all` on a link and the first takes `first`.
fn trip(conditions: &Conditions, hops: usize, first: Picos, all: Picos) -> Picos {
    let host = conditions.cost(1) + conditions.host_to_wire;
    2 * host + conditions.cable + all + hops as u64 * (conditions.mac + conditions.cable + first)
}

/// A message's trip in full frames from one host to another, across cards that take no time.
pub fn floor(conditions: &Conditions, cards: usize, bytes: usize) -> Picos {
    let first = on_wire(conditions, bytes.min(PAYLOAD));
    trip(conditions, cards, first, on_wire(conditions, bytes))
}

/// From the last beat of a cell's inputs to the first beat of its result.
const FOLD_CYCLES: u64 = 40;

/// One group's calls, with all members entering together.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Estimate {
    pub conditions: Conditions,
    /// See [`DRIVER_COST`].
    pub driver_cost: Picos,
    /// The most cards and switches that a round crosses.
    pub hops: u16,
    /// The most frames of one round that leave by one port.
    pub busiest_link: u64,
}

impl Estimate {
    /// Under the reference conditions.
    pub fn new(hops: u16, busiest_link: u64) -> Self {
        Self {
            conditions: Conditions::default(),
            driver_cost: DRIVER_COST,
            hops,
            busiest_link,
        }
    }

    /// The time of an Allreduce, in the frames that the driver chooses.
    pub fn call(&self, bytes: usize) -> Picos {
        self.call_with_payload(bytes, payload_for(bytes, self.hops, WIDE_WINDOW))
    }

    pub fn call_with_payload(&self, bytes: usize, payload: usize) -> Picos {
        let (conditions, hops) = (&self.conditions, self.hops.into());
        let (rounds, payload) = (bytes.div_ceil(payload).max(1) as u64, payload.min(bytes));
        let first = conditions.on_wire(frame_len(payload), 1);
        let last = conditions.on_wire(frame_len(bytes - (rounds as usize - 1) * payload), 1);
        let driver = self.driver_cost * payload as u64 / MAX_PAYLOAD as u64;
        // Rounds follow each other as fast as the busiest link, or a host, can take them.
        let pace = (first * self.busiest_link).max(2 * (conditions.frame_cost + driver));
        let all = (rounds - 1) * pace + last * self.busiest_link;
        let cards = hops as u64 * (FOLD_CYCLES + (payload / BEAT) as u64) * conditions.period();
        // The last of several results waits for the receive call before it.
        let second_call = conditions.call_cost * u64::from(rounds > 1);
        trip(conditions, hops, first, all) + cards + 2 * driver + second_call
    }

    /// The window that keeps the busiest link full. `round_trip` is the time of a Barrier on the
    /// fabric, which counts where it is longer than the estimate.
    pub fn window(&self, round_trip: Duration) -> u16 {
        /// A result waits for the host to end its batch, and the next round for the rest of its own.
        const BATCHES: Picos = 21_500_000;
        let given = crate::conditions::picos(round_trip.min(Duration::from_secs(1)));
        let frame = self.conditions.on_wire(frame_len(MAX_PAYLOAD), 1);
        let full = given.max(self.call(0)) + (u64::from(self.hops) + 1) * frame + BATCHES;
        let rounds = full.div_ceil(frame * self.busiest_link);
        rounds
            .next_power_of_two()
            .clamp(WIDE_WINDOW.into(), MAX_WINDOW.into()) as u16
    }
}
