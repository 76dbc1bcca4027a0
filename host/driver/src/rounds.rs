//! Which rounds a call takes, and which bytes each carries. Every member works out the same answer, from
//! nothing but the sequence of calls.
//!
//! In a run of calls with one root, the members that only receive **join ahead**: they send their empty frames for
//! later rounds early, so that those rounds complete without them. If the next call is something else, the other
//! members fill the joined rounds with empty frames.

use std::ops::Range;

use netfold_wire::control::{MemberConfig, WindowWidth};
use netfold_wire::frame::{MAX_DIRECT_BYTES, MAX_PAYLOAD, payload_for};

use crate::CallSpec;
use crate::call::Root;

/// Choices that every member of a group must make alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tuning {
    /// False makes every call wait for all members: none joins ahead, and none returns early.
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

/// This many calls with a root in a row are worth a wide window, which lets members get further apart.
const LONG_SERIES: u64 = 16;
/// In a run of Bcasts with direct copies, members begin to join ahead after the first number of calls. The copies go on
/// for the second number of rounds, by when joining ahead does their job.
const COPIES_ALONE: u64 = 8;
const ROUNDS_WITH_BOTH: u64 = 24;
/// The most rounds that a member joins ahead, and so the most results that it keeps for later calls.
const MAX_DEPTH: u64 = 512;

/// The latest calls that had a root.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct RootRun {
    root: Option<Root>,
    /// How many calls in a row have had that root.
    length: u64,
    /// How many calls in a row have had any root.
    series: u64,
}

impl RootRun {
    fn with(self, root: Option<Root>) -> Self {
        let before = if root == self.root { self.length } else { 0 };
        let (length, series) = root.map_or((0, 0), |_| (before + 1, self.series + 1));
        Self {
            root,
            length,
            series,
        }
    }
}

/// The widest window that would have helped a communicator's calls so far. All ranks compute the same width.
#[derive(Clone, Copy, Debug, Default)]
pub struct WindowDemand {
    pub width: WindowWidth,
    run: RootRun,
}

impl WindowDemand {
    pub fn record(&mut self, spec: &CallSpec) {
        self.run = self.run.with(spec.rooted());
        if spec.bytes > MAX_PAYLOAD {
            self.width = WindowWidth::Wide;
        } else if self.run.series >= LONG_SERIES {
            self.width = self.width.max(WindowWidth::Spare);
        }
    }
}

/// The rounds of the current call, counted from the group's first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Rounds {
    /// Rounds from here to `own.start` were joined for a call that did not come.
    pub first: u64,
    /// The rounds that carry the call's data.
    pub own: Range<u64>,
    /// The members that only receive have joined, or now join, every round below this.
    pub horizon: u64,
    /// Whether the root may also send each round's payload as a direct copy.
    pub has_copies: bool,
    payload: usize,
    bytes: usize,
    run: RootRun,
}

impl Rounds {
    pub fn next(
        &self,
        spec: &CallSpec,
        config: &MemberConfig,
        tuning: Tuning,
        max_payload: usize,
        has_direct_path: bool,
    ) -> Self {
        let (run, bytes) = (self.run.with(spec.rooted()), spec.bytes);
        let start = match run.length {
            0 | 1 => self.horizon,
            _ => self.own.end,
        };
        // In a run the path is kept full, and full frames cost the hosts least.
        let default_payload = match run.length {
            0..=2 => payload_for(bytes, config.hops, config.window),
            _ => MAX_PAYLOAD,
        };
        let payload = tuning.payload.unwrap_or(default_payload).min(max_payload);
        let count = bytes.div_ceil(payload).max(1) as u64;
        let is_small = bytes <= MAX_DIRECT_BYTES && count <= u64::BITS.into();
        let may_copy = has_direct_path && is_small && matches!(run.root, Some(Root::Sends(_)));

        // The depth grows with the run, which bounds the rounds that may have to be filled. Ranks with uneven work
        // drift apart by the square root of the number of calls.
        let calls = (run.length).saturating_sub(if may_copy { COPIES_ALONE } else { 2 });
        let window = u64::from(config.window);
        let depth = match is_small {
            _ if !tuning.join_ahead => 0,
            true => {
                let most = (window * window / 8).clamp(window - 1, MAX_DEPTH);
                (count * calls.min((9 * calls).isqrt())).min(most)
            }
            // One lane is left for the call itself, so that a member joins ahead while it waits for its result.
            false => calls.min(window - 1),
        };
        Self {
            first: self.own.end,
            own: start..start + count,
            horizon: (start + count + depth).max(self.horizon),
            has_copies: may_copy && calls * count <= ROUNDS_WITH_BOTH,
            payload,
            bytes,
            run,
        }
    }

    /// Ends the call, whose rounds then count as an earlier call's.
    pub fn close(&mut self) {
        (self.first, self.own.start) = (self.own.end, self.own.end);
    }

    /// Whether so many calls in a row have had a root that the next is likely to have one too.
    pub fn is_in_series(&self) -> bool {
        self.run.series > 2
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
    use netfold_wire::codec::Element;
    use netfold_wire::{Label, Op, Station};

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
        let rounds = Rounds::default().next(&spec, &config, Tuning::default(), MAX_PAYLOAD, false);
        assert_eq!(rounds.own, 0..3_000_001);
        assert_eq!(rounds.span(3_000_000), bytes - 8..bytes);
    }
}
