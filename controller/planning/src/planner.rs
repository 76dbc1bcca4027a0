//! Chooses and routes a group's schedule.

use std::collections::HashMap;
use std::sync::Arc;

use netfold_wire::control::FoldScope;
use netfold_wire::tables::SLOTS;

use crate::algorithm::{Algorithm, Binomial, Doubling, ScheduleBuilder, Tree, prefix};
use crate::estimate::Estimate;
use crate::schedule::ScheduleError;
use crate::{Allocator, Schedule, Topology};

/// What may beat a tree. In larger groups, or on busy cards, they need too much room to.
const RIVALS: [&dyn Algorithm; 2] = [&Binomial, &Doubling];
const SMALL: usize = 64;

#[derive(Clone, Debug)]
pub struct Planner {
    /// `None` takes the fastest for each group.
    pub algorithm: Option<&'static dyn Algorithm>,
    /// Whether one frame may go to several other cards.
    pub multicast: bool,
    /// For groups on exactly its hosts. It has been [checked](Schedule::check).
    pub schedule: Option<Arc<Schedule>>,
}

impl Default for Planner {
    fn default() -> Self {
        Self {
            algorithm: None,
            multicast: true,
            schedule: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Plan {
    /// An algorithm's name, `schedule` or `prefix`.
    pub by: &'static str,
    pub schedule: Schedule,
    /// The most cards and switches that a round crosses, by which members size their frames.
    pub hops: u16,
}

impl Plan {
    pub fn estimate(&self) -> Estimate {
        Estimate::new(self.hops, self.busiest_link())
    }

    /// The most frames of one round that leave by one port.
    fn busiest_link(&self) -> u64 {
        let mut senders = HashMap::new();
        for forward in &self.schedule.forwards {
            forward
                .ports
                .iter()
                .for_each(|port| *senders.entry((forward.node, port)).or_insert(0) += 1);
        }
        senders.into_values().max().unwrap_or(1)
    }

    /// The product of the times for an Allreduce of 8 B, 4 KiB and 64 KiB.
    fn cost(&self) -> u128 {
        let estimate = self.estimate();
        [8, 4 << 10, 64 << 10]
            .map(|bytes| u128::from(estimate.call(bytes)))
            .iter()
            .product()
    }
}

/// A group that is wanted: a member on each of `hosts`, which must not be empty.
#[derive(Clone, Copy)]
pub struct PlanRequest<'a> {
    pub topology: &'a Topology,
    pub room: &'a Allocator,
    pub hosts: &'a [usize],
    pub fold: FoldScope,
}

impl PlanRequest<'_> {
    fn finish(self, by: &'static str, schedule: Schedule) -> Result<Plan, ScheduleError> {
        let hops = schedule
            .hops(&schedule.reach(self.topology)?)?
            .try_into()
            .unwrap_or(u16::MAX);
        Ok(Plan { by, schedule, hops })
    }
}

impl Planner {
    /// For a member on each of the first `hosts` hosts of a fabric that is otherwise empty.
    pub fn plan_alone(
        &self,
        topology: &Topology,
        hosts: usize,
        fold: FoldScope,
    ) -> Result<Plan, ScheduleError> {
        self.plan(PlanRequest {
            topology,
            room: &Allocator::new(topology),
            hosts: &Vec::from_iter(0..hosts),
            fold,
        })
    }

    /// It may not fit the room that is left.
    pub fn plan(&self, wish: PlanRequest) -> Result<Plan, ScheduleError> {
        if wish.fold != FoldScope::All {
            return self.draft(wish, "prefix", false, |draft| {
                prefix::draft(draft, wish.fold == FoldScope::Inclusive)
            });
        }
        if let Some(schedule) = self
            .schedule
            .as_ref()
            .and_then(|own| own.for_hosts(wish.hosts))
        {
            return wish.finish("schedule", schedule);
        }
        let by = |algorithm: &dyn Algorithm| {
            self.draft(wish, algorithm.name(), false, |draft| {
                algorithm.draft(draft)
            })
        };
        if let Some(algorithm) = self.algorithm {
            return by(algorithm);
        }
        let mut best = by(&Tree)?;
        let is_roomy =
            |&host: &usize| wish.room.used(wish.topology.hosts()[host].port.node) <= SLOTS / 2;
        if wish.hosts.len() <= SMALL && wish.hosts.iter().all(is_roomy) {
            for rival in RIVALS.map(by) {
                best = std::cmp::min_by_key(best, rival?, Plan::cost);
            }
        }
        Ok(best)
    }

    /// A second try for a group that did not fit: a tree that keeps off the full cards.
    pub fn plan_around_full_cards(&self, wish: PlanRequest) -> Option<Plan> {
        let allowed = wish.fold == FoldScope::All
            && self
                .algorithm
                .is_none_or(|chosen| chosen.name() == Tree.name());
        allowed
            .then(|| self.draft(wish, Tree.name(), true, |draft| Tree.draft(draft)))?
            .ok()
    }

    fn draft(
        &self,
        wish: PlanRequest,
        by: &'static str,
        thrifty: bool,
        add: impl FnOnce(&mut ScheduleBuilder),
    ) -> Result<Plan, ScheduleError> {
        let mut draft = ScheduleBuilder::new(wish.topology, wish.room, wish.hosts)?;
        (draft.multicast, draft.thrifty) = (self.multicast, thrifty);
        add(&mut draft);
        draft.schedule.route(wish.topology, wish.room)?;
        wish.finish(by, draft.schedule)
    }
}
