//! A doubling that catches up with a late rank.
//!
//! After step `n`, all the sites of a block of 2^n hold the same bits. A late site finds its peers'
//! partials waiting, so it has each of its own at once, while the rest of its block would get them
//! only hop by hop. So each partial is multicast to the peers of several sites of the block, and a
//! cell takes whichever copy comes first. Without multicast this is plain doubling.

use super::{Algorithm, ScheduleBuilder, doubling};

/// A late rank's input crosses the network once for this many steps. One more would double the
/// frames that each card receives.
const STEPS_A_HOP: u32 = 3;

pub struct Adaptive;

impl Algorithm for Adaptive {
    fn name(&self) -> &'static str {
        "adaptive"
    }

    fn draft(&self, draft: &mut ScheduleBuilder) {
        let most = if draft.multicast { STEPS_A_HOP - 1 } else { 0 };
        doubling::exchange(draft, |peer, step| {
            let skipped = step.min(most);
            Vec::from_iter((1..1 << skipped).map(|bits| peer ^ bits << (step - skipped)))
        });
    }
}
