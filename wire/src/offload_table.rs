//! Which calls of a group gain by offload.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::Collective;

/// For each collective, the sizes at which the cards are faster than the MPI library. A size is the length of the
/// call's [whole vector](Collective::vector). The default has no such size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OffloadTable {
    alone: Sizes,
    /// The sizes at which the cards also keep up with a tight loop of such calls.
    in_series: Sizes,
    /// The sizes at which a reduction gains if the cards gather its inputs, and hosts fold them.
    #[serde(default)]
    gathered: Sizes,
}

type Sizes = [Vec<RangeInclusive<u64>>; Collective::ALL.len()];

fn has(ranges: &[RangeInclusive<u64>], bytes: usize) -> bool {
    ranges.iter().any(|range| range.contains(&(bytes as u64)))
}

impl OffloadTable {
    /// From this many calls in a row that have a root, calls overlap as in a loop.
    pub const SERIES: usize = 4;
    /// The most bytes of all ranks' inputs that a host folds.
    pub const MAX_GATHERED: usize = 1 << 18;

    /// `gains` gives the ranges of sizes at which one call of a collective gains, and `keeps_up` those for a loop.
    pub fn new(
        gains: impl Fn(Collective) -> Vec<RangeInclusive<u64>>,
        keeps_up: impl Fn(Collective) -> Vec<RangeInclusive<u64>>,
    ) -> Self {
        Self {
            alone: std::array::from_fn(|index| gains(Collective::ALL[index])),
            in_series: std::array::from_fn(|index| keeps_up(Collective::ALL[index])),
            gathered: Sizes::default(),
        }
    }

    /// Adds the sizes, of all inputs together, at which each reduction gains if hosts fold it.
    pub fn with_gathered(self, gains: impl Fn(Collective) -> Vec<RangeInclusive<u64>>) -> Self {
        let gathered = std::array::from_fn(|index| gains(Collective::ALL[index]));
        Self { gathered, ..self }
    }

    pub fn sizes(&self, collective: Collective) -> &[RangeInclusive<u64>] {
        &self.alone[collective as usize]
    }

    pub fn gains(&self, collective: Collective, bytes: usize) -> bool {
        has(self.sizes(collective), bytes)
    }

    /// Whether to offload a call that ends a series of `series` calls with a root, which is 0 if it has none.
    pub fn offloads(&self, collective: Collective, bytes: usize, series: usize) -> bool {
        self.gains(collective, bytes) && self.keeps_up(collective, bytes, series)
    }

    /// As [`Self::offloads`], for a reduction that hosts fold.
    pub fn gathers(&self, reduction: Collective, bytes: usize, series: usize) -> bool {
        has(&self.gathered[reduction as usize], bytes)
            && self.keeps_up(reduction.gathered_by(), bytes, series)
    }

    fn keeps_up(&self, collective: Collective, bytes: usize, series: usize) -> bool {
        series < Self::SERIES || has(&self.in_series[collective as usize], bytes)
    }
}
