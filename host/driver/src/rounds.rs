//! Which rounds a call takes, and which bytes each carries. Every member works out the same answer, from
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
    /// Overrides the payload size that is chosen for each call. A multiple of 32, up to 1440.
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
struct RootRun {
    root: Option<usize>,
    length: u64,
}

impl RootRun {
    fn with(self, root: Option<usize>) -> Self {
        let before = if root == self.root { self.length } else { 0 };
        let length = root.map_or(0, |_| before + 1);
        Self { root, length }
    }
}

/// The widest window that would have helped a communicator's calls so far. All ranks compute the same width.
#[derive(Clone, Copy, Debug, Default)]
pub struct WindowDemand {
    pub width: WindowWidth,
    run: RootRun,
}

impl WindowDemand {
    pub fn note(&mut self, spec: &CallSpec) {
        self.run = self.run.with(spec.root);
        // A scan has many cells on a card, and gains only when it is small.
        if spec.bytes > MAX_PAYLOAD && spec.fold == FoldScope::All {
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
    /// The rounds that carry the call's data.
    pub own: Range<u64>,
    /// Members other than the root have joined, or now join, every round below this.
    pub horizon: u64,
    payload: usize,
    bytes: usize,
    run: RootRun,
}

impl Rounds {
    pub fn next(&self, spec: &CallSpec, config: &MemberConfig, tuning: Tuning) -> Self {
        let run = self.run.with(spec.root);
        let length = run.length;
        let start = if length > 1 {
            self.own.end
        } else {
            self.horizon
        };
        let bytes = spec.bytes;
        // Each round that is joined ahead should carry all that it can.
        let default_payload = if length > 2 {
            MAX_PAYLOAD
        } else {
            payload_for(bytes, config.hops, config.window)
        };
        let payload = tuning.payload.unwrap_or(default_payload);
        let end = start + bytes.div_ceil(payload).max(1) as u64;
        // The depth of joining ahead grows with the run, which bounds the rounds that the root may have to
        // fill. One lane is left for the call itself, so that a member joins ahead while it waits for its
        // result.
        let depth = length.saturating_sub(2).min(u64::from(config.window) - 1);
        Self {
            first: self.own.end,
            own: start..end,
            horizon: end + if tuning.join_ahead { depth } else { 0 },
            payload,
            bytes,
            run,
        }
    }

    /// The bytes of the call that a round carries. The range is empty for a round outside `own`.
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
        let config = MemberConfig {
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
        let spec = CallSpec::fold(Op::Sum, Element::F64, bytes, 0..bytes);
        let rounds = Rounds::default().next(&spec, &config, Tuning::default());
        assert_eq!(rounds.own, 0..3_000_001);
        assert_eq!(rounds.span(3_000_000), bytes - 8..bytes);
    }
}
