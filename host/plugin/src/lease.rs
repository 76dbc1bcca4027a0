//! A communicator's lease on one group: whether it has the group, and when to ask the controller for a new
//! one.

use netfold_abi::Mpi;
use netfold_driver::{CallSpec, WindowDemand};
use netfold_wire::control::{NARROW_WINDOW, WIDE_WINDOW, WindowWidth};
use netfold_wire::tally::Reason;

use crate::group::{Group, PINNED_FROM_CALL};

/// The most calls between two requests for a group.
const MAX_RETRY_INTERVAL: u64 = 4096;

#[derive(Default)]
pub struct GroupLease {
    /// The calls that the policy let through, whether or not there was a group for them.
    calls: u64,
    demand: WindowDemand,
    nonblocking: bool,
    group: Option<Group>,
    /// The width that was requested for `group`.
    requested: WindowWidth,
    /// `group` was set up before the communicator's needs were known.
    provisional: bool,
    /// While there is no group, the number of the call at which to ask for one.
    retry_at: u64,
    /// Why the last failed request for a group failed.
    pub last_failure: Option<Reason>,
}

impl GroupLease {
    /// A lease that starts as if the communicator had made `calls` calls.
    pub fn with_credit(calls: u64) -> Self {
        Self {
            calls,
            ..Self::default()
        }
    }

    /// Counts a call and pins the group. If a group should be set up before the call, returns the width to
    /// ask for.
    pub fn count_call(&mut self, spec: &CallSpec, blocking: bool) -> Option<WindowWidth> {
        self.calls += 1;
        self.demand.note(spec);
        self.nonblocking |= !blocking;
        let evicted = self.group.take_if(|group| !group.pin(self.calls));
        if evicted.is_some() {
            self.retry_at = self.calls;
        }
        (blocking && self.needs_set_up()).then_some(self.demand.width)
    }

    fn needs_set_up(&mut self) -> bool {
        let Some(Group { window, .. }) = self.group else {
            return self.calls >= self.retry_at;
        };
        // A provisional window is reviewed once the communicator can evict any unpinned group and keeps its
        // own for good. A group with nonblocking calls is not narrowed, since those calls could not widen it
        // again.
        let review = self.calls >= PINNED_FROM_CALL && std::mem::take(&mut self.provisional);
        match self.demand.width {
            WindowWidth::Narrow => review && window > NARROW_WINDOW && !self.nonblocking,
            width => window < WIDE_WINDOW && (width > self.requested || review),
        }
    }

    /// Replaces the group with one from `set_up`, which takes the call's number. Fails only for a lasting
    /// reason.
    pub fn renew(
        &mut self,
        mpi: &Mpi,
        requested: WindowWidth,
        set_up: impl FnOnce(u64) -> Result<Group, Reason>,
    ) -> Result<(), Reason> {
        // The old group goes first, so that the new one can use its slots and rules.
        if let Some(group) = self.group.take() {
            group.end(mpi);
        }
        self.requested = requested;
        self.provisional = self.calls < PINNED_FROM_CALL;
        match set_up(self.calls) {
            Ok(group) => self.group = Some(group),
            Err(reason @ (Reason::NoRoom | Reason::Outage)) => {
                self.last_failure = Some(reason);
                self.retry_at = self.calls + self.calls.min(MAX_RETRY_INTERVAL);
            }
            Err(reason) => return Err(reason),
        }
        Ok(())
    }

    /// The group, if there is one, and the number of the latest call.
    pub fn group(&mut self) -> Option<(&mut Group, u64)> {
        Some((self.group.as_mut()?, self.calls))
    }
}
