//! One group, and the connections that hold it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use netfold_planning::schedule::Sender;
use netfold_wire::Label;
use netfold_wire::control::{GroupDetails, calls_made};
use netfold_wire::jobs::{Owner, Usage};

use super::recovery::{GRACE_TICKS, Waiter};
use crate::Client;
use crate::fabric::InstalledGroup;

pub struct Group {
    pub installed: InstalledGroup,
    /// The plan's `by` and `hops`. `None` in a group that an earlier controller set up.
    pub plan: Option<(&'static str, u16)>,
    pub details: GroupDetails,
    pub owner: Option<Arc<Owner>>,
    pub usage: Usage,
    /// The group's age in ticks, when the controller's count of ticks was 0. It wraps.
    pub age_at_start: u64,
    /// The number of members.
    pub size: usize,
    /// By label, the member that sends with it, and in which stripe.
    pub senders: HashMap<Label, (usize, usize)>,
    pub holders: HashMap<Client, Holder>,
    /// How many ranks may be using the group with no connection. `None` until an adopted group's ranks have said.
    pub unconnected: Option<usize>,
    /// The ticks left in which the holders of an adopted group may reconnect.
    pub grace: u32,
    /// The members of an adopted group for which no holder has reconnected yet.
    pub absent: HashSet<usize>,
    /// The last call for which any holder has pinned, unpinned or yielded the group.
    pub pinned: u64,
    /// Whether the latest holder to unpin the group had made too many calls for its own job to evict it.
    pub is_established: bool,
    /// The tick at which the controller asked for the group back.
    pub recalled_at: Option<u64>,
    /// The last call that may use the group, once its holders have been told.
    pub last_call: Option<u64>,
    /// One of its cards has lost its rules.
    pub is_lost: bool,
    /// The members that have reported a stall, by index.
    pub waiters: BTreeMap<usize, Waiter>,
    /// Each stall cause that has been printed, with the member that printed it, for as long as that member waits.
    pub reported: HashMap<String, usize>,
    /// Why the group could not be rerouted around the links that are down.
    pub reroute_error: Option<String>,
}

#[derive(Default)]
pub struct Holder {
    pub members: HashSet<usize>,
    /// The last call that the holder has reported as finished.
    pub done: Option<u64>,
    pub has_been_recalled: bool,
    pub has_yielded: bool,
}

impl Group {
    pub fn new(installed: InstalledGroup, plan: Option<(&'static str, u16)>, now: u64) -> Self {
        let (size, labels) = (installed.schedule.size(), &installed.placement.labels);
        let sender = |entry| (labels[&Sender::Member(entry)], (entry % size, entry / size));
        Self {
            size,
            senders: (0..installed.schedule.members.len()).map(sender).collect(),
            absent: (0..size).filter(|_| plan.is_none()).collect(),
            installed,
            plan,
            details: GroupDetails::default(),
            owner: None,
            usage: Usage::default(),
            age_at_start: now.wrapping_neg(),
            holders: HashMap::new(),
            unconnected: plan.map(|_| 0),
            grace: if plan.is_none() { GRACE_TICKS } else { 0 },
            pinned: 0,
            is_established: false,
            recalled_at: None,
            last_call: None,
            is_lost: false,
            waiters: BTreeMap::new(),
            reported: HashMap::new(),
            reroute_error: None,
        }
    }

    pub fn job(&self) -> Option<u64> {
        self.owner.as_ref().map(|owner| owner.id)
    }

    /// Whether every rank holds the group, and so can be told of its eviction.
    pub fn is_in_touch(&self) -> bool {
        self.unconnected == Some(0) && !self.holders.is_empty()
    }

    /// Whether every rank has unpinned the group after the same call.
    pub fn is_unpinned(&self) -> bool {
        self.is_in_touch()
            && self
                .holders
                .values()
                .all(|holder| holder.done == Some(self.pinned))
    }

    /// An adopted group for which no rank has come back in time. Its job is dead, or suspended.
    pub fn is_orphan(&self) -> bool {
        self.holders.is_empty() && self.grace == 0
    }

    /// Of an unpinned group, how many calls its communicator has made. `None` if that has been freed.
    pub fn calls(&self) -> Option<u64> {
        match self.is_established {
            true => Some(u64::MAX),
            false => calls_made(self.pinned),
        }
    }

    pub fn is_on(&self, card: usize) -> bool {
        self.installed.placement.rules.contains_key(&card)
    }

    pub fn slots_on(&self, card: usize) -> usize {
        let placement = &self.installed.placement;
        let cells = placement.bases.iter().filter(|base| base.0 == card);
        cells.count() * 2 * usize::from(placement.window)
    }
}

/// Names the group in the log.
impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a group of {} members", self.size)?;
        let owner = self.owner.as_deref();
        owner.map_or(
            Ok(()),
            |Owner {
                 user, job, program, ..
             }| write!(f, " ({user}'s job {job}, {program})"),
        )
    }
}
