//! A doubling that catches up with a late rank.
//!
//! After step `n`, all the cards of a block of 2^n hold the same bits. A late card finds its peers' partial results
//! waiting, so it computes all of its own at once, while the rest of its block would get them only hop by hop. So each
//! partial result is multicast to the peers of several cards of the block, and a cell takes whichever copy comes first.
//! Without multicast this is plain doubling.

use super::{Algorithm, ScheduleBuilder, doubling};

/// A late rank's input crosses the network once for this many steps. One more would double the
/// frames that each card receives.
const STEPS_PER_HOP: u32 = 3;

pub struct Adaptive;

impl Algorithm for Adaptive {
    fn name(&self) -> &'static str {
        "adaptive"
    }

    fn draft(&self, builder: &mut ScheduleBuilder) {
        let max_skipped = if builder.multicast {
            STEPS_PER_HOP - 1
        } else {
            0
        };
        doubling::exchange(builder, |peer, step| {
            let skipped = step.min(max_skipped);
            Vec::from_iter((1..1 << skipped).map(|bits| peer ^ bits << (step - skipped)))
        });
    }
}
