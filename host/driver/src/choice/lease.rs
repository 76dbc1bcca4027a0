//! A communicator's lease on one group: whether it has the group, and when to ask the controller for a new
//! one.

use std::sync::Arc;

use netfold_wire::calls::Reason;
use netfold_wire::control::{
    NARROW_WINDOW, OffloadTable, PINNED_FROM_CALL, WIDE_WINDOW, WindowWidth,
};

use crate::{CallSpec, WindowDemand};

/// The most calls between two requests for a group.
const MAX_RETRY_INTERVAL: u64 = 4096;

/// What a lease needs to know of its group.
#[derive(Clone)]
pub struct GroupInfo {
    pub window: u16,
    /// The width that the group was asked for with.
    pub requested: WindowWidth,
    /// As in [`netfold_wire::control::GroupDetails`].
    pub is_squeezed: bool,
    pub table: Arc<OffloadTable>,
}

pub struct GroupLease<G> {
    /// The calls that the policy let through, whether or not there was a group for them.
    calls: u64,
    demand: WindowDemand,
    /// The window is never narrowed: nonblocking calls could not widen it again, a recycled group's next
    /// communicator may need it, and narrowing the world's group would cost every program a second set-up.
    keeps_width: bool,
    group: Option<G>,
    /// That of the latest group. It outlasts an eviction, so that a call that would lose sets no group up.
    pub(super) table: Option<Arc<OffloadTable>>,
    /// `group` was set up before the communicator's needs were known.
    provisional: bool,
    /// While there is no group, the number of the call at which to ask for one.
    retry_at: u64,
    /// While `table` is that of a squeezed group, how many blocking calls it has turned down.
    turned_down: Option<u64>,
    /// The group is to be set up again, in case there is more room now.
    is_review_due: bool,
    /// Why the last failed request for a group failed.
    last_failure: Option<Reason>,
}

impl<G: AsRef<GroupInfo>> GroupLease<G> {
    /// A lease on a recycled group, or on none yet.
    pub(super) fn new(group: Option<G>) -> Self {
        Self {
            calls: 0,
            demand: WindowDemand::default(),
            keeps_width: group.is_some(),
            provisional: group.is_some(),
            table: group.as_ref().map(|group| group.as_ref().table.clone()),
            group,
            retry_at: 0,
            turned_down: None,
            is_review_due: false,
            last_failure: None,
        }
    }

    /// Starts as if the communicator had made `credit` calls. Returns whether a group must be set up for that. `pin`
    /// pins a group for the call of some number, and returns false if the group has been evicted.
    pub fn start_in_advance(
        &mut self,
        credit: u64,
        keeps_width: bool,
        pin: impl FnOnce(&mut G, u64) -> bool,
    ) -> bool {
        self.keeps_width |= keeps_width;
        self.calls = credit.max(self.group.is_some().into());
        self.group.take_if(|group| !pin(group, self.calls));
        if self.group.is_none() {
            self.calls = credit;
        }
        self.group.is_none()
    }

    /// Counts a blocking call that the table has turned down, and returns whether it should set the group up again.
    pub(super) fn reviews_squeezed_group(&mut self) -> bool {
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
    pub(super) fn count_call(
        &mut self,
        spec: &CallSpec,
        blocking: bool,
        pin: impl FnOnce(&mut G, u64) -> bool,
    ) -> Option<WindowWidth> {
        self.calls += 1;
        self.demand.record(spec);
        self.keeps_width |= !blocking;
        let evicted = self.group.take_if(|group| !pin(group, self.calls));
        if evicted.is_some() {
            self.retry_at = self.calls;
        }
        let is_review_due = std::mem::take(&mut self.is_review_due);
        (blocking && (self.needs_set_up() || is_review_due)).then_some(self.demand.width)
    }

    fn needs_set_up(&mut self) -> bool {
        let Some(&GroupInfo {
            window, requested, ..
        }) = self.group.as_ref().map(G::as_ref)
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

    /// End the group before setting another up, so that the new one can use its slots and rules.
    pub fn take_group(&mut self) -> Option<G> {
        self.group.take()
    }

    /// The number of the latest call.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// Takes the outcome of setting a group up. Fails only for a lasting reason.
    pub fn renew(&mut self, outcome: Result<G, Reason>) -> Result<(), Reason> {
        self.provisional = self.calls < PINNED_FROM_CALL;
        match outcome {
            Ok(group) => {
                let info = group.as_ref();
                self.turned_down = info.is_squeezed.then(|| self.turned_down.unwrap_or(0));
                (self.table, self.group) = (Some(Arc::clone(&info.table)), Some(group));
            }
            Err(reason @ (Reason::NoRoom | Reason::Outage | Reason::FewDescriptors)) => {
                self.last_failure = Some(reason);
                self.retry_at = self.calls + self.calls.min(MAX_RETRY_INTERVAL);
            }
            Err(reason) => return Err(reason),
        }
        Ok(())
    }

    /// The group and the number of the latest call, or why there is no group for such a call.
    pub fn group(&mut self, blocking: bool) -> Result<(&mut G, u64), Reason> {
        let failure = self.last_failure.filter(|_| blocking);
        let group = self
            .group
            .as_mut()
            .ok_or(failure.unwrap_or(Reason::NotSetUp))?;
        Ok((group, self.calls))
    }
}
