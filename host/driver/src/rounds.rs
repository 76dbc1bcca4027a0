//! Which rounds a call takes, and which bytes each carries. All members work out the same, from
//! nothing but the sequence of calls.
//!
//! After a run of Bcasts from one root, the other members **join ahead**: they send their empty
//! frames for later rounds early, so that the root's next Bcasts need not wait for them. If the
//! next call is something else, that root fills the joined rounds with empty frames.

use std::ops::Range;

use netfold_wire::control::{FoldScope, MemberConfig, WindowWidth};
use netfold_wire::frame::{MAX_PAYLOAD, payload_for};

use crate::CallSpec;

/// Choices that every member of a group must make alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tuning {
    pub join_ahead: bool,
    /// The payload of a frame, a multiple of 32 up to 1440, in place of one that suits the call.
    pub payload: Option<usize>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            join_ahead: true,
            payload: None,
        }
    }
}

/// A run of this many Bcasts from one root is worth a wide window, to join further ahead.
const LONG_RUN: u64 = 16;

/// The root of the latest Bcasts or Scatters, and how many there have been in a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Run {
    root: Option<usize>,
    length: u64,
}

impl Run {
    fn with(self, root: Option<usize>) -> Self {
        let before = if root == self.root { self.length } else { 0 };
        let length = root.map_or(0, |_| before + 1);
        Self { root, length }
    }
}

/// The widest window that a communicator's calls would have gained by. All ranks get the same.
#[derive(Clone, Copy, Debug, Default)]
pub struct WindowDemand {
    pub width: WindowWidth,
    run: Run,
}

impl WindowDemand {
    pub fn note(&mut self, share: &CallSpec) {
        self.run = self.run.with(share.root);
        // A scan has many cells on a card, and gains only when it is small.
        if share.bytes > MAX_PAYLOAD && share.fold == FoldScope::All {
            self.width = WindowWidth::Wide;
        } else if self.run.length >= LONG_RUN {
            self.width = self.width.max(WindowWidth::Spare);
        }
    }
}

/// The rounds of the current call, counted from the group's first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Rounds {
    /// Rounds from here to `own.start` were joined for a Bcast that did not come.
    pub first: u64,
    pub own: Range<u64>,
    /// Members other than the root have joined, or now join, every round below this.
    pub horizon: u64,
    payload: usize,
    bytes: usize,
    run: Run,
}

impl Rounds {
    pub fn next(&self, share: &CallSpec, seat: &MemberConfig, tuning: Tuning) -> Self {
        let run = self.run.with(share.root);
        let length = run.length;
        let start = if length > 1 {
            self.own.end
        } else {
            self.horizon
        };
        let bytes = share.bytes;
        // Each round that is joined ahead should carry all that it can.
        let suited = if length > 2 {
            MAX_PAYLOAD
        } else {
            payload_for(bytes, seat.hops, seat.window)
        };
        let payload = tuning.payload.unwrap_or(suited);
        let end = start + bytes.div_ceil(payload).max(1) as u64;
        // The depth grows with the run, which bounds what filling can waste. With one lane left for
        // the call itself, a member joins while it waits for its result.
        let depth = length.saturating_sub(2).min(u64::from(seat.window) - 1);
        Self {
            first: self.own.end,
            own: start..end,
            horizon: end + if tuning.join_ahead { depth } else { 0 },
            payload,
            bytes,
            run,
        }
    }

    /// The bytes of the call that a round carries: none, if it is not the call's own.
    pub fn span(&self, round: u64) -> Range<usize> {
        if !self.own.contains(&round) {
            return 0..0;
        }
        let start = (round - self.own.start) as usize * self.payload;
        start..self.bytes.min(start + self.payload)
    }
}

#[cfg(test)]
mod tests {
    use netfold_wire::{Element, Label, Op, Station};

    use super::*;

    #[test]
    fn a_call_past_four_gibibytes_is_cut_without_wrapping() {
        let seat = MemberConfig {
            group: 0,
            station: Station {
                mac: [0; 6],
                ip: 0.into(),
            },
            sender: Label(0),
            result: Label(0),
            window: 32,
            hops: 3,
            first_round: 0,
        };
        let bytes = 3_000_000 * MAX_PAYLOAD + 8;
        assert!(bytes > 1 << 32);
        let share = CallSpec::fold(Op::Sum, Element::F64, bytes, 0..bytes);
        let rounds = Rounds::default().next(&share, &seat, Tuning::default());
        assert_eq!(rounds.own, 0..3_000_001);
        assert_eq!(rounds.span(3_000_000), bytes - 8..bytes);
    }
}
