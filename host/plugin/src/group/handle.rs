//! This rank's hold on a group at the controller: pinning it, unpinning it, yielding it and releasing it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use netfold_driver::{Claim, ControlError, Pin, RankLayout};
use netfold_wire::jobs::{JobRequest, Notice};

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
    /// The pin counts time from here.
    pub opened_at: Instant,
    pub pin: Mutex<Pin>,
    pub is_released: AtomicBool,
    pub _descriptors: Allowance,
}

impl GroupHandle {
    /// Protects the group from eviction during `call`, if the group is still there.
    pub fn pin(&self, call: u64, is_young: bool) -> Claim {
        let mut pin = lock(&self.pin);
        if !pin.begin_call(self.opened_at.elapsed(), call, is_young) {
            return Claim::Held;
        }
        let claim = self.session.claim(self.key, call);
        let control = self.session.control();
        pin.note_claim(control.epoch(), control.is_evicted(self.key));
        claim
    }

    pub fn wants_unpin(&self, call: u64) -> bool {
        lock(&self.pin).wants_unpin(call)
    }

    pub fn is_unpin_due(&self, epoch: u64) -> bool {
        lock(&self.pin).is_unpin_due(self.opened_at.elapsed(), epoch)
    }

    /// Lets the group be evicted, unless a later call has begun. This rank must have finished `call`, and owe no round.
    pub fn unpin(&self, call: u64) {
        let (mut pin, group) = (lock(&self.pin), self.key);
        if !pin.may_unpin(call) {
            return;
        }
        let mut control = self.session.control();
        if !pin.unpin(control.epoch()) {
            return;
        }
        let outcome = match pin.is_young() {
            true => control.unpin(group, call),
            false => control.tell(&JobRequest::Idle { group, call }),
        };
        if let Err(error) = outcome {
            pin.retry_unpin(
                self.opened_at.elapsed(),
                matches!(error, ControlError::Refused(_)),
            );
        }
    }

    pub fn handle_notice(&self, notice: Notice) {
        let mut pin = lock(&self.pin);
        let Notice::Recall { group } = notice else {
            return pin.is_evicted = true;
        };
        let (mut control, call) = (self.session.control(), pin.call());
        let has_yielded = control.tell(&JobRequest::Yield { group, call }).is_ok();
        pin.note_yield(
            has_yielded.then(|| control.epoch()),
            control.is_evicted(group),
        );
    }

    pub fn release(&self) {
        if !self.is_released.swap(true, Ordering::Relaxed) {
            let call = lock(&self.pin).call();
            // If the request fails, the connection is lost, which releases the group too.
            self.session.control().leave(self.key, call).ok();
        }
    }
}

impl Drop for GroupHandle {
    fn drop(&mut self) {
        self.release();
    }
}
