//! A communicator's lease on one group: whether it has the group, and when to ask the controller for a new
//! one.

use std::sync::Arc;

use netfold_abi::Mpi;
use netfold_driver::{CallSpec, WindowDemand};
use netfold_wire::control::{
    NARROW_WINDOW, OffloadTable, PINNED_FROM_CALL, WIDE_WINDOW, WindowWidth,
};
use netfold_wire::tally::Reason;

use crate::group::Group;

/// The most calls between two requests for a group.
const MAX_RETRY_INTERVAL: u64 = 4096;

#[derive(Default)]
pub struct GroupLease {
    /// The calls that the policy let through, whether or not there was a group for them.
    calls: u64,
    demand: WindowDemand,
    /// The window is never narrowed: nonblocking calls could not widen it again, and a recycled group's next
    /// communicator may need it.
    keeps_width: bool,
    pub group: Option<Group>,
    /// That of the latest group. It outlasts an eviction, so that a call that would lose sets no group up.
    pub table: Option<Arc<OffloadTable>>,
    /// `group` was set up before the communicator's needs were known.
    provisional: bool,
    /// While there is no group, the number of the call at which to ask for one.
    retry_at: u64,
    /// While `table` is that of a squeezed group, how many blocking calls it has turned down.
    turned_down: Option<u64>,
    /// The group is to be set up again, in case there is more room now.
    is_review_due: bool,
    /// Why the last failed request for a group failed.
    pub last_failure: Option<Reason>,
}

impl GroupLease {
    /// A lease on a recycled group, or on none yet.
    pub fn new(group: Option<Group>) -> Self {
        Self {
            keeps_width: group.is_some(),
            provisional: group.is_some(),
            table: group.as_ref().map(|group| Arc::clone(&group.table)),
            group,
            ..Self::default()
        }
    }

    /// Starts as if the communicator had made `credit` calls. Returns whether a group must be set up for that.
    pub fn start_in_advance(&mut self, credit: u64) -> bool {
        self.calls = credit.max(self.group.is_some().into());
        self.group.take_if(|group| !group.pin(self.calls));
        if self.group.is_none() {
            self.calls = credit;
        }
        self.group.is_none()
    }

    /// Counts a blocking call that the table has turned down, and returns whether it should set the group up again.
    pub fn reviews_squeezed_group(&mut self) -> bool {
        let Some(count) = &mut self.turned_down else {
            return false;
        };
        *count += 1;
        self.is_review_due = *count >= PINNED_FROM_CALL / 2
            && (count.is_power_of_two() || count.is_multiple_of(MAX_RETRY_INTERVAL));
        self.is_review_due
    }

    /// Counts a call and pins the group. If a group should be set up before the call, returns the width to
    /// ask for.
    pub fn count_call(&mut self, spec: &CallSpec, blocking: bool) -> Option<WindowWidth> {
        self.calls += 1;
        self.demand.note(spec);
        self.keeps_width |= !blocking;
        let evicted = self.group.take_if(|group| !group.pin(self.calls));
        if evicted.is_some() {
            self.retry_at = self.calls;
        }
        let is_review_due = std::mem::take(&mut self.is_review_due);
        (blocking && (self.needs_set_up() || is_review_due)).then_some(self.demand.width)
    }

    fn needs_set_up(&mut self) -> bool {
        let Some(Group {
            window, requested, ..
        }) = self.group
        else {
            return self.calls >= self.retry_at;
        };
        // A provisional window is reviewed once the communicator can evict any unpinned group and keeps its
        // own for good.
        let review = self.calls >= PINNED_FROM_CALL && std::mem::take(&mut self.provisional);
        match self.demand.width {
            WindowWidth::Narrow => review && window > NARROW_WINDOW && !self.keeps_width,
            width => window < WIDE_WINDOW && (width > requested || review),
        }
    }

    /// Replaces the group with one from `set_up`, which takes the call's number. Fails only for a lasting
    /// reason.
    pub fn renew(
        &mut self,
        mpi: &Mpi,
        set_up: impl FnOnce(u64) -> Result<Group, Reason>,
    ) -> Result<(), Reason> {
        // The old group goes first, so that the new one can use its slots and rules.
        if let Some(group) = self.group.take() {
            group.end(mpi);
        }
        self.provisional = self.calls < PINNED_FROM_CALL;
        match set_up(self.calls) {
            Ok(group) => {
                self.turned_down = group.is_squeezed.then(|| self.turned_down.unwrap_or(0));
                (self.table, self.group) = (Some(Arc::clone(&group.table)), Some(group));
            }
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
