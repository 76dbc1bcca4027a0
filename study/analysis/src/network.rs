//! What a replay asks of a network.

use netfold_trace::{CollectiveCall, DataFlow, LinkParams, Nanos};
use rand::SeedableRng;

use crate::StudyError;

/// One message's trip.
#[derive(Clone, Copy, Debug, Default)]
pub struct MessageCost {
    /// What the sender's core pays first, and the receiver's last.
    pub overhead: Nanos,
    /// How long it takes up a link.
    pub busy: Nanos,
    pub delay: Nanos,
}

/// One collective, as one of its ranks sees it.
#[derive(Clone, Copy, Debug)]
pub struct CollectiveCost {
    pub flow: DataFlow,
    /// From the latest start of those that give, to the end.
    pub time: Nanos,
    /// For a rank that gives: what its core pays, and how long its link is taken up.
    pub overhead: Nanos,
    pub busy: Nanos,
    pub is_offloaded: bool,
}

/// `draw` is uniform from 0 to 1, and the same for all ranks of a collective.
pub trait Network {
    fn message(&mut self, bytes: u64, draw: f64) -> Result<MessageCost, StudyError>;
    /// `in_run` says that the call before was a Bcast from the same root.
    fn collective(
        &mut self,
        meeting: &CollectiveCall,
        in_run: bool,
        draw: f64,
    ) -> Result<CollectiveCost, StudyError>;
}

/// Only other traffic needs draws, and it may need several.
fn draws(draw: f64) -> rand::rngs::SmallRng {
    SeedableRng::seed_from_u64(draw.to_bits())
}

impl Network for LinkParams {
    fn message(&mut self, bytes: u64, draw: f64) -> Result<MessageCost, StudyError> {
        Ok(MessageCost {
            overhead: 0,
            busy: self.busy(bytes),
            delay: self.delay(&mut draws(draw)),
        })
    }

    fn collective(
        &mut self,
        meeting: &CollectiveCall,
        _: bool,
        draw: f64,
    ) -> Result<CollectiveCost, StudyError> {
        let (time, busy) = LinkParams::collective(self, meeting, &mut draws(draw));
        Ok(CollectiveCost {
            flow: DataFlow::of(meeting.collective),
            time,
            overhead: 0,
            busy,
            is_offloaded: false,
        })
    }
}
