//! The network model that a replay takes its times from.

use netfold_trace::{CollectiveCall, DataFlow, LinkParams, Nanos};
use rand::SeedableRng;

use crate::StudyError;

/// The cost of one message.
#[derive(Clone, Copy, Debug, Default)]
pub struct MessageCost {
    /// The CPU time that the sender spends before the transfer, and the receiver after it.
    pub overhead: Nanos,
    /// How long the message occupies a link.
    pub busy: Nanos,
    pub delay: Nanos,
}

/// The cost of one collective, for one of its ranks.
#[derive(Clone, Copy, Debug)]
pub struct CollectiveCost {
    pub flow: DataFlow,
    /// The time from the start of the last rank that contributes data, to the end of the collective.
    pub time: Nanos,
    /// For a rank that contributes data: its CPU time, and how long its link is busy.
    pub overhead: Nanos,
    pub busy: Nanos,
    pub is_offloaded: bool,
}

/// Gives the cost of each operation. `random` is uniform from 0 to 1, and the same for all ranks of a collective.
pub trait Network {
    fn message(&mut self, bytes: u64, random: f64) -> Result<MessageCost, StudyError>;
    /// `in_run` says that the communicator's previous collective was also a Bcast from the same root.
    fn collective(
        &mut self,
        call: &CollectiveCall,
        in_run: bool,
        random: f64,
    ) -> Result<CollectiveCost, StudyError>;
}

/// Seeds a generator from one random value, because competing traffic may need several.
fn seeded_rng(random: f64) -> rand::rngs::SmallRng {
    SeedableRng::seed_from_u64(random.to_bits())
}

impl Network for LinkParams {
    fn message(&mut self, bytes: u64, random: f64) -> Result<MessageCost, StudyError> {
        Ok(MessageCost {
            overhead: 0,
            busy: self.busy(bytes),
            delay: self.delay(&mut seeded_rng(random)),
        })
    }

    fn collective(
        &mut self,
        call: &CollectiveCall,
        _: bool,
        random: f64,
    ) -> Result<CollectiveCost, StudyError> {
        let (time, busy) = LinkParams::collective(self, call, &mut seeded_rng(random));
        Ok(CollectiveCost {
            flow: DataFlow::of(call.collective),
            time,
            overhead: 0,
            busy,
            is_offloaded: false,
        })
    }
}
