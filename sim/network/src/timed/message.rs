//! What MPI's own messages cost on links and in hosts. The baseline and timed programs both use these formulas.
//!
//! They favour the hosts: no frame is lost or acknowledged, a receiver takes a message of any length in one call while
//! it arrives, and messages that are there by then come in that same call.

use netfold_planning::conditions::{Conditions, Picos};
use netfold_planning::estimate::{PAYLOAD, frames, on_wire};

/// Frames of one message that follow each other on a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Burst {
    /// When its first frame and its last are ready for the next link.
    pub first: Picos,
    pub last: Picos,
    pub bytes: usize,
}

impl Burst {
    /// The `bytes` that follow `earlier_frames` frames of a message, whose send call begins at `called`.
    #[inline]
    pub fn sent(
        conditions: &Conditions,
        called: Picos,
        earlier_frames: usize,
        bytes: usize,
    ) -> Self {
        let ready =
            |count| called + conditions.cost(earlier_frames + count) + conditions.host_to_wire;
        Self {
            first: ready(1),
            last: ready(frames(bytes)),
            bytes,
        }
    }

    /// Crosses a link that is busy until `free_at`, and then the `latency` of the link's far end.
    #[inline]
    pub fn cross(self, conditions: &Conditions, free_at: &mut Picos, latency: Picos) -> Self {
        let (bytes, start) = (self.bytes, self.first.max(*free_at));
        let last_frame = on_wire(conditions, bytes - (frames(bytes) - 1) * PAYLOAD);
        *free_at = (start + on_wire(conditions, bytes)).max(self.last + last_frame);
        let crossing = conditions.cable + latency;
        Self {
            first: start + on_wire(conditions, bytes.min(PAYLOAD)) + crossing,
            last: *free_at + crossing,
            bytes,
        }
    }
}

/// A rank's receive calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReceiveCalls {
    /// Messages that had arrived by this time came in the latest call.
    until: Option<Picos>,
}

impl ReceiveCalls {
    /// When a rank that waits from `clock` on has a message that arrives at `arrival`.
    #[inline]
    pub fn receive(
        &mut self,
        conditions: &Conditions,
        clock: Picos,
        arrival: Picos,
        bytes: usize,
    ) -> Picos {
        if self.until.is_some_and(|until| arrival <= until) {
            return clock + conditions.frame_cost * frames(bytes) as u64;
        }
        self.until = Some(clock.max(arrival));
        (clock + conditions.cost(frames(bytes))).max(arrival + conditions.cost(1))
    }
}
