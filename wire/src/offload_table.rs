//! Which calls of a group gain by offload.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::Collective;

/// For each collective, the sizes at which the cards are faster than the MPI library. A size is the length of the
/// call's [whole vector](Collective::vector). The default has no such size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OffloadTable([Vec<RangeInclusive<u64>>; Collective::ALL.len()]);

impl OffloadTable {
    /// `sizes` gives the ranges of sizes at which a collective gains.
    pub fn new(mut sizes: impl FnMut(Collective) -> Vec<RangeInclusive<u64>>) -> Self {
        Self(std::array::from_fn(|index| sizes(Collective::ALL[index])))
    }

    pub fn sizes(&self, collective: Collective) -> &[RangeInclusive<u64>] {
        &self.0[collective as usize]
    }

    pub fn gains(&self, collective: Collective, bytes: usize) -> bool {
        let mut ranges = self.sizes(collective).iter();
        ranges.any(|range| range.contains(&(bytes as u64)))
    }
}
