//! How many groups a process sets up in advance, in case a communicator's first call is nonblocking.

use netfold_wire::control::PINNED_FROM_CALL;

const MORE_FOR_NONBLOCKING: usize = 16;
/// A nonblocking call cannot set an evicted group up again. So a group that such calls are likely to need
/// starts as if it had made this many calls, and evicts less used groups instead of being evicted by them.
const NONBLOCKING_CREDIT: u64 = PINNED_FROM_CALL / 2;

/// A group that is set up in advance may never be used, so a process sets up only so many: the world's and four more,
/// then 16 more after its first nonblocking call, and one more for each communicator that makes such calls.
pub struct AdvanceGroups {
    left: usize,
    has_seen_nonblocking: bool,
}

impl AdvanceGroups {
    pub const AT_START: Self = Self {
        left: 5,
        has_seen_nonblocking: false,
    };

    /// If the process wants a group for a new communicator now, the credit that it wants.
    pub fn request(&self, is_world: bool) -> Option<u64> {
        let is_likely_needed = self.has_seen_nonblocking || is_world;
        (self.left > 0).then_some(NONBLOCKING_CREDIT * u64::from(is_likely_needed))
    }

    pub fn note_set_up(&mut self) {
        self.left = self.left.saturating_sub(1);
    }

    /// To be called at a communicator's first nonblocking call.
    pub fn note_nonblocking_communicator(&mut self) {
        self.left += match std::mem::replace(&mut self.has_seen_nonblocking, true) {
            true => 1,
            false => MORE_FOR_NONBLOCKING,
        };
    }
}
