//! This rank's hold on a group at the controller: pinning it, unpinning it, yielding it and releasing it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use netfold_driver::{Claim, RankLayout};
use netfold_wire::control::{PINNED_FROM_CALL, freed_after};
use netfold_wire::jobs::{JobRequest, Notice};

use crate::descriptors::Allowance;
use crate::lock;
use crate::session::Session;

/// After this long without a call, any group may be evicted or lost, so the next call asks the controller.
const IDLE_TIME: Duration = Duration::from_secs(1);
/// Stands for an unpinning that is out of date.
const NO_EPOCH: u64 = u64::MAX;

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
    /// The latest call that has been begun, and when.
    call: u64,
    begun_at: Instant,
    /// Whether the communicator is new or freed, so that the group is unpinned soon after each call.
    is_young: bool,
    /// Every start of a persistent call has the same number, so its group is never unpinned.
    pub is_persistent: bool,
    /// The connection's [epoch](netfold_driver::ControlClient::epoch) in which the group was unpinned after `call`, and that
    /// in which it was yielded.
    unpinned_in: Option<u64>,
    yielded_in: Option<u64>,
    /// The controller has named the group's last call.
    is_evicted: bool,
}

impl Pin {
    /// The state of a group that has just been set up for a communicator's call.
    pub fn new(call: u64) -> Self {
        Self {
            call,
            begun_at: Instant::now(),
            is_young: call < PINNED_FROM_CALL,
            is_persistent: false,
            unpinned_in: None,
            yielded_in: None,
            is_evicted: false,
        }
    }

    fn is_wanted_back(&self) -> bool {
        self.yielded_in.is_some() || self.is_evicted
    }
}

impl GroupHandle {
    /// Protects the group from eviction during `call`, if the group is still there.
    pub fn pin(&self, call: u64, is_young: bool) -> Claim {
        let (mut pin, now) = (lock(&self.pin), Instant::now());
        let was_idle = now > std::mem::replace(&mut pin.begun_at, now) + IDLE_TIME;
        (pin.call, pin.is_young) = (call, is_young);
        if pin.unpinned_in.take().is_none() && !was_idle && !pin.is_wanted_back() {
            return Claim::Held;
        }
        let claim = self.session.claim(self.key, call);
        let epoch = self.session.control().epoch();
        pin.is_evicted |= self.session.control().is_evicted(self.key);
        pin.yielded_in.take_if(|yielded_in| *yielded_in != epoch);
        claim
    }

    /// Whether the group should be unpinned as soon as `call` is over.
    pub fn wants_unpin(&self, call: u64) -> bool {
        let pin = lock(&self.pin);
        pin.is_young && pin.unpinned_in.is_none_or(|epoch| epoch == NO_EPOCH) && pin.call == call
    }

    /// Whether the group should be unpinned for being idle or wanted back, if its latest call is over.
    pub fn is_unpin_due(&self, epoch: u64) -> bool {
        let pin = lock(&self.pin);
        let is_due = pin.is_wanted_back() || pin.begun_at.elapsed() > IDLE_TIME;
        is_due && pin.unpinned_in != Some(epoch)
    }

    /// Lets the group be evicted, unless a later call has begun. This rank must have finished `call`, and owe no round.
    pub fn unpin(&self, call: u64) {
        let (mut pin, group) = (lock(&self.pin), self.key);
        if pin.call != call || pin.is_persistent {
            return;
        }
        let mut control = self.session.control();
        let epoch = control.epoch();
        if pin.unpinned_in.replace(epoch) != Some(epoch) {
            // A controller that misses the request leaves the group pinned, which is safe.
            _ = match pin.is_young {
                true => control.unpin(group, call),
                false => control.tell(&JobRequest::Idle { group, call }),
            };
        }
    }

    pub fn handle_notice(&self, notice: Notice) {
        let mut pin = lock(&self.pin);
        let Notice::Recall { group } = notice else {
            return pin.is_evicted = true;
        };
        let mut control = self.session.control();
        let has_yielded = control
            .tell(&JobRequest::Yield {
                group,
                call: pin.call,
            })
            .is_ok();
        pin.is_evicted |= control.is_evicted(group);
        pin.yielded_in = has_yielded.then(|| control.epoch());
    }

    /// Notes that the communicator has been freed, and returns the call number that says so.
    pub fn recycle(&self) -> u64 {
        let mut pin = lock(&self.pin);
        (pin.call, pin.is_young, pin.is_persistent) = (freed_after(pin.call), true, false);
        // The next call must still ask, if the group has been unpinned.
        pin.unpinned_in = pin.unpinned_in.and(Some(NO_EPOCH));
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
