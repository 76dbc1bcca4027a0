//! This rank's hold on a group at the controller: pinning it, unpinning it and releasing it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use netfold_driver::RankLayout;
use netfold_wire::control::{PINNED_FROM_CALL, freed_after};

use crate::descriptors::Allowance;
use crate::lock;
use crate::session::Session;

/// Dropping the handle releases the group.
pub struct GroupHandle {
    pub session: &'static Session,
    pub key: u64,
    pub layout: Arc<RankLayout>,
    /// The rank in `MPI_COMM_WORLD` of each of the group's ranks.
    pub world_ranks: Arc<[u32]>,
    /// This rank in `MPI_COMM_WORLD`.
    pub world_rank: u32,
    pub pin: Mutex<Pin>,
    pub is_released: AtomicBool,
    pub _descriptors: Allowance,
}

/// Calls are numbered as the controller knows them, on through all the communicators that the group serves.
pub struct Pin {
    is_pinned: bool,
    /// The latest call that has been begun.
    call: u64,
    /// Whether the controller is yet to hear that the group may be evicted after that call.
    may_unpin: bool,
}

impl Pin {
    /// The state of a group that has just been set up for a communicator's call.
    pub fn new(call: u64) -> Self {
        Self {
            is_pinned: true,
            call,
            may_unpin: call < PINNED_FROM_CALL,
        }
    }

    fn wants_unpin(&self, call: u64) -> bool {
        self.may_unpin && self.call == call
    }
}

impl GroupHandle {
    /// Protects the group from eviction during `call`. Returns false if it has been evicted already.
    pub fn pin(&self, call: u64, may_unpin: bool) -> bool {
        let mut pin = lock(&self.pin);
        (pin.call, pin.may_unpin) = (call, may_unpin);
        std::mem::replace(&mut pin.is_pinned, true)
            || self.session.control().pin(self.key, call).unwrap_or(true)
    }

    /// Whether [`Self::unpin`] has anything to tell the controller.
    pub fn wants_unpin(&self, call: u64) -> bool {
        lock(&self.pin).wants_unpin(call)
    }

    /// Lets the group be evicted, unless a later call has begun. This rank must have finished `call`, and owe no round.
    pub fn unpin(&self, call: u64) {
        let mut pin = lock(&self.pin);
        if pin.wants_unpin(call) {
            (pin.is_pinned, pin.may_unpin) = (false, false);
            // A controller that misses the request leaves the group pinned, which is safe.
            self.session.control().unpin(self.key, call).ok();
        }
    }

    /// Notes that the communicator has been freed, and returns the call number that says so.
    pub fn recycle(&self) -> u64 {
        let mut pin = lock(&self.pin);
        (pin.call, pin.may_unpin) = (freed_after(pin.call), true);
        pin.call
    }

    pub fn release(&self) {
        if !self.is_released.swap(true, Ordering::Relaxed) {
            // If the request fails, the connection is lost, which releases the group too.
            self.session.control().release(self.key).ok();
        }
    }
}

impl Drop for GroupHandle {
    fn drop(&mut self) {
        self.release();
    }
}
