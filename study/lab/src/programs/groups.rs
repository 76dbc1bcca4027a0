//! A program's groups at the controller: opening, pinning, recycling and releasing them, as the plugin does.

use std::collections::BTreeMap;

use netfold_controller::{Client, Service};
use netfold_driver::choice::GroupInfo;
use netfold_driver::{Engine, MAX_REPAIR_PERIOD, MIN_REPAIR_PERIOD, RetryTiming, Tuning};
use netfold_network::timed::{self, SimulatedFabric};
use netfold_planning::conditions::{Picos, picos};
use netfold_planning::estimate::floor;
use netfold_wire::calls::Reason;
use netfold_wire::control::{
    FoldScope, PINNED_FROM_CALL, Reply, Request, WindowWidth, freed_after,
};
use rustc_hash::FxHashMap;

use super::fallback::HostRanks;
use super::members::{Members, RankPlace};
use super::{ProgramError, Simulator};

/// How many groups of freed communicators a rank keeps.
const POOL_CAPACITY: usize = 16;

/// What a communicator holds of a group.
pub struct Lease {
    pub number: u64,
    info: GroupInfo,
}

impl AsRef<GroupInfo> for Lease {
    fn as_ref(&self) -> &GroupInfo {
        &self.info
    }
}

pub struct Group {
    key: u64,
    fold: FoldScope,
    /// In the group's order.
    world_ranks: Vec<u32>,
    /// The members' numbers in the timed network.
    members: std::ops::Range<usize>,
    /// By rank of the world.
    pub places: FxHashMap<u32, RankPlace>,
    /// How many ranks have yet to begin the calls that have been chosen for it.
    pub expected: usize,
    /// What to add to the number of a communicator's call, in a group that has served earlier communicators.
    earlier_calls: u64,
    /// The number of the latest call, and from when the plugin would have unpinned the group after it.
    call: u64,
    unpins_at: Option<Picos>,
    is_pinned: bool,
}

pub struct Groups {
    pub fabric: SimulatedFabric,
    pub members: Members,
    pub open: BTreeMap<u64, Group>,
    opened: u64,
    /// Those of freed communicators, the first to be freed first.
    pool: Vec<Lease>,
    /// Those that are released once their members have ended.
    closing: Vec<u64>,
    /// The communicators whose ranks all wait for a set-up.
    pub awaited_by: Vec<u64>,
    /// Set when a pin needs a word with the controller.
    pub has_been_asked: bool,
    controller_free_at: Picos,
    /// When a rank last gave a member work.
    pub used_at: Picos,
}

/// The order that a group for these ranks has. Only a scan depends on the communicator's own.
fn canonical(fold: FoldScope, world_ranks: &[u32]) -> Vec<u32> {
    let mut ranks = world_ranks.to_vec();
    if fold == FoldScope::All {
        ranks.sort_unstable();
    }
    ranks
}

fn unpins_at(call: u64, now: Picos) -> Option<Picos> {
    (call < PINNED_FROM_CALL).then(|| now + picos(MIN_REPAIR_PERIOD))
}

impl Groups {
    pub fn new(fabric: SimulatedFabric) -> Self {
        Self {
            fabric,
            members: Members::default(),
            open: BTreeMap::new(),
            opened: 0,
            pool: Vec::new(),
            closing: Vec::new(),
            awaited_by: Vec::new(),
            has_been_asked: false,
            controller_free_at: 0,
            used_at: 0,
        }
    }

    fn ask(&mut self, request: Request) -> Reply {
        self.fabric.controller.handle_request(Client(0), request)
    }

    pub fn group(&mut self, number: u64) -> &mut Group {
        self.open
            .get_mut(&number)
            .expect("a group outlives its calls")
    }

    /// Notes a call that has been chosen for a group.
    pub fn expect_ranks(&mut self, number: u64, ranks: usize) {
        self.group(number).expected += ranks;
    }

    /// Pins a group for a communicator's `call`. Returns false if it has been evicted.
    pub fn pin(&mut self, lease: &Lease, call: u64, now: Picos) -> bool {
        let group = self.group(lease.number);
        let was_pinned = std::mem::replace(&mut group.is_pinned, true);
        let unpinned_at = std::mem::replace(&mut group.unpins_at, unpins_at(call, now));
        group.call = group.earlier_calls + call;
        let request = Request::Claim {
            group: group.key,
            call: group.call,
        };
        self.has_been_asked |= !was_pinned || unpinned_at.is_some_and(|at| at <= now);
        let is_held = was_pinned || self.ask(request) == Reply::Claimed { held: true };
        self.closing.extend((!is_held).then_some(lease.number));
        is_held
    }

    pub fn recycle(&mut self, lease: Lease) {
        if lease.info.is_squeezed {
            return self.closing.push(lease.number);
        }
        let unpins_at = self.used_at + picos(MAX_REPAIR_PERIOD);
        let group = self.group(lease.number);
        (group.call, group.unpins_at) = (freed_after(group.call), Some(unpins_at));
        group.earlier_calls = group.call + 1;
        let rank = group.world_ranks[0];
        self.pool.push(lease);
        let has_rank = |&index: &usize| {
            self.open[&self.pool[index].number]
                .places
                .contains_key(&rank)
        };
        let kept = Vec::from_iter((0..self.pool.len()).filter(has_rank));
        if kept.len() > POOL_CAPACITY {
            self.closing.push(self.pool.remove(kept[0]).number);
        }
    }

    /// The oldest group of a freed communicator that can serve these ranks.
    pub fn take_recycled(&mut self, fold: FoldScope, world_ranks: &[u32]) -> Option<Lease> {
        let ranks = canonical(fold, world_ranks);
        let suits = |&index: &usize| {
            let group = &self.open[&self.pool[index].number];
            group.fold == fold && group.world_ranks == ranks
        };
        let oldest = (0..self.pool.len())
            .filter(suits)
            .min_by_key(|&index| self.pool[index].number);
        Some(self.pool.remove(oldest?))
    }
}

impl Simulator<'_> {
    /// Sets a group up for a communicator's `call`. Its members start at `ready_at`.
    pub(super) fn open_group(
        &mut self,
        world_ranks: &[u32],
        fold: FoldScope,
        width: WindowWidth,
        call: u64,
        ready_at: Picos,
    ) -> Result<Result<Lease, Reason>, ProgramError> {
        self.unpin_idle_groups();
        let (groups, world_ranks) = (&mut self.groups, canonical(fold, world_ranks));
        let host = |&rank: &u32| self.ranks[rank as usize].host as u32;
        let HostRanks { layout, ranks } = HostRanks::new(world_ranks.iter().map(host));
        let refused = |reply| timed::Error::Refused(format!("{reply:?}"));
        let hosts = layout.hosts.clone();
        let opened = groups.ask(Request::Open {
            hosts,
            fold,
            width,
            call,
        });
        self.network.wake_cards(self.now);
        let key = match opened {
            Reply::Opened { group } => group,
            Reply::NoRoom { .. } => return Ok(Err(Reason::NoRoom)),
            other => return Err(refused(other).into()),
        };
        let (first, mut places, mut info) = (self.network.started(), FxHashMap::default(), None);
        for (number, local_ranks) in ranks.iter().enumerate() {
            let member = number as u32;
            let reply = groups.ask(Request::Join { group: key, member });
            let Reply::Joined(config) = reply else {
                return Err(refused(reply).into());
            };
            let details = groups.fabric.controller.details(&reply).unwrap_or_default();
            let engine = Engine::new(config, RetryTiming::default(), Tuning::default());
            let host = layout.hosts[number] as usize;
            let member = self
                .network
                .start(ready_at, host, engine.with_details(&details));
            let is_shared = ranks.len() < world_ranks.len();
            groups
                .members
                .add(member, number, local_ranks.len(), is_shared);
            for (local, &rank) in local_ranks.iter().enumerate() {
                let place = RankPlace {
                    member,
                    number,
                    local,
                };
                places.insert(world_ranks[rank], place);
            }
            info.get_or_insert_with(|| GroupInfo {
                window: config.window,
                requested: width,
                is_squeezed: details.is_squeezed,
                table: details.table.into(),
            });
        }
        let group = Group {
            key,
            fold,
            world_ranks,
            members: first..self.network.started(),
            places,
            expected: 0,
            earlier_calls: 0,
            call,
            unpins_at: unpins_at(call, ready_at),
            is_pinned: true,
        };
        groups.opened += 1;
        groups.open.insert(groups.opened, group);
        Ok(Ok(Lease {
            number: groups.opened,
            info: info.expect("a group has a member"),
        }))
    }

    /// Only a set-up evicts groups, so the controller need not hear of an unpinned group any sooner.
    fn unpin_idle_groups(&mut self) {
        let mut requests = Vec::new();
        for group in self.groups.open.values_mut() {
            let is_idle = |member| {
                self.groups.members.has_no_calls(member) && self.network.rank(member).0.is_settled()
            };
            if group.expected == 0
                && group.members.clone().all(is_idle)
                && group.unpins_at.take().is_some()
            {
                group.is_pinned = false;
                requests.push(Request::Rest {
                    group: group.key,
                    call: group.call,
                });
            }
        }
        requests
            .into_iter()
            .for_each(|request| drop(self.groups.ask(request)));
    }

    /// Has a group's members end once they owe nothing, and then releases it. Returns whether it has been released.
    pub(super) fn close_group(&mut self, number: u64) -> bool {
        let Some(group) = self.groups.open.get(&number) else {
            return true;
        };
        let (key, members) = (group.key, group.members.clone());
        if group.expected == 0 && !self.groups.members.is_closing(members.start) {
            self.groups.used_at = self.groups.used_at.max(self.now);
            for member in members.clone() {
                self.groups.members.close(member);
                self.network.wake(member, self.now);
            }
        }
        if members
            .clone()
            .any(|member| self.network.is_running(member))
        {
            return false;
        }
        members.for_each(|member| self.groups.members.remove(member));
        self.groups.open.remove(&number);
        self.groups.ask(Request::Release { group: key });
        self.network.wake_cards(self.now);
        true
    }

    pub(super) fn close_groups(&mut self) {
        let mut closing = std::mem::take(&mut self.groups.closing);
        closing.retain(|&group| !self.close_group(group));
        self.groups.closing = closing;
    }

    pub(super) fn close_all_groups(&mut self) {
        self.groups
            .open
            .values_mut()
            .for_each(|group| group.expected = 0);
        self.groups.closing = self.groups.open.keys().copied().collect();
        self.close_groups();
    }

    /// Charges a rank for a request to the controller, which is one more host and answers one request at a time.
    pub(super) fn ask_controller(&mut self, rank: usize) {
        let (conditions, clock) = (&self.conditions, &mut self.ranks[rank].clock);
        let one_way = floor(conditions, 1, 0) - conditions.cost(1);
        let free_at = &mut self.groups.controller_free_at;
        *free_at = (*clock + one_way).max(*free_at) + 2 * conditions.cost(1);
        self.times.set_up += u128::from(*free_at + one_way - *clock);
        *clock = *free_at + one_way;
    }
}
