//! Chooses and routes a group's schedule.

use std::sync::Arc;
use std::time::Duration;

use netfold_wire::Collective;
use netfold_wire::control::{FoldScope, WIDE_WINDOW};
use netfold_wire::tables::SLOTS;

use crate::algorithm::{Algorithm, Binomial, Doubling, ScheduleBuilder, Striped, Tree, prefix};
use crate::schedule::ScheduleError;
use crate::{Allocator, Schedule, Topology};

/// Algorithms that may be faster than a tree. They need too many slots for large groups or busy cards.
const TREE_ALTERNATIVES: [&dyn Algorithm; 2] = [&Binomial, &Doubling];
const MAX_SMALL_GROUP: usize = 64;

#[derive(Clone, Debug)]
pub struct Planner {
    /// The algorithm for every group. `None` picks the fastest for each group.
    pub algorithm: Option<&'static dyn Algorithm>,
    /// Whether one frame may go to several other cards.
    pub multicast: bool,
    /// A user's schedule, for groups on exactly its hosts. It must have been [checked](Schedule::check).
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
    /// What made the schedule: an algorithm's name, `schedule` or `prefix`.
    pub by: &'static str,
    pub schedule: Schedule,
    /// The most cards and switches that a round crosses. Members size their frames by this number.
    pub hops: u16,
}

impl Plan {
    /// The window that large calls get on empty cards. `round_trip` is as for [`Estimate::window`](crate::estimate::Estimate::window).
    pub fn widest_window(&self, round_trip: Duration) -> u16 {
        let fits = self.schedule.widest_window();
        // A window beyond the wide one must leave half of the slots free.
        let allowed = if fits > WIDE_WINDOW { fits / 2 } else { fits };
        self.estimate().window(round_trip).min(allowed)
    }

    /// The product of the times for an Allreduce of 8 B, 4 KiB and 64 KiB.
    fn cost(&self, topology: &Topology) -> u128 {
        let stripes = self.schedule.split();
        let mut estimate = self.estimate_of(&stripes);
        if estimate.add_link_settings(topology, &stripes).is_err() {
            return u128::MAX;
        }
        [8, 4 << 10, 64 << 10]
            .map(|bytes| u128::from(estimate.time(Collective::Allreduce, bytes)))
            .iter()
            .product()
    }
}

/// Which cards a schedule may put its cells on.
#[derive(Clone, Copy)]
struct CardUse {
    /// The most cards that the hosts of one switch share.
    per_switch: usize,
    avoid_full: bool,
}

impl CardUse {
    const ONE: Self = Self {
        per_switch: 1,
        avoid_full: false,
    };
}

/// The group to plan: one member on each of `hosts`, which must not be empty.
#[derive(Clone, Copy)]
pub struct PlanRequest<'a> {
    pub topology: &'a Topology,
    /// The slots, rules and links that other groups use.
    pub room: &'a Allocator,
    pub hosts: &'a [usize],
    pub fold: FoldScope,
}

impl PlanRequest<'_> {
    fn finish(self, by: &'static str, schedule: Schedule) -> Result<Plan, ScheduleError> {
        let mut hops = 0;
        for stripe in schedule.split() {
            hops = stripe.hops(&stripe.route_trees(self.topology)?)?.max(hops);
        }
        let hops = hops.try_into().unwrap_or(u16::MAX);
        Ok(Plan { by, schedule, hops })
    }
}

impl Planner {
    /// Plans a group with a member on each of the first `hosts` hosts of a fabric that is otherwise empty.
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

    /// Allocates nothing, so the plan may not fit the slots and rules that are free.
    pub fn plan(&self, request: PlanRequest) -> Result<Plan, ScheduleError> {
        if request.fold != FoldScope::All {
            return self.build(request, "prefix", CardUse::ONE, |builder| {
                prefix::add_cells(builder, request.fold == FoldScope::Inclusive)
            });
        }
        if let Some(custom) = &self.schedule
            && let Some(schedule) = custom.for_hosts(request.hosts)
        {
            return request.finish("schedule", schedule);
        }
        let plan_on = |algorithm: &dyn Algorithm, cards| {
            self.build(request, algorithm.name(), cards, |builder| {
                algorithm.draft(builder)
            })
        };
        let plan_with = |algorithm: &dyn Algorithm| plan_on(algorithm, CardUse::ONE);
        let algorithm = self.algorithm.unwrap_or(&Tree);
        let mut best = plan_with(algorithm)?;
        let topology = request.topology;
        let cost = |plan: &Plan| plan.cost(topology);
        if request
            .hosts
            .iter()
            .any(|&host| topology.is_on_switch(host))
        {
            // More cards bring more links, and a further hop. Only a tree sends each partial result to one card.
            let most = topology.cards().len().min(request.hosts.len());
            let counts = (1..=most.next_power_of_two().ilog2()).map(|power| 1 << power);
            for per_switch in counts.filter(|_| algorithm.name() == Tree.name()) {
                let spread = plan_on(
                    &Tree,
                    CardUse {
                        per_switch,
                        ..CardUse::ONE
                    },
                )?;
                best = std::cmp::min_by_key(best, spread, cost);
            }
            return Ok(best);
        }
        if self.algorithm.is_some() {
            return Ok(best);
        }
        let used = |&host: &usize| request.room.used(topology.hosts()[host].port.node);
        let used = request.hosts.iter().map(used).max().unwrap_or(0);
        if request.hosts.len() <= MAX_SMALL_GROUP && used <= SLOTS / 2 {
            for alternative in TREE_ALTERNATIVES.map(plan_with) {
                best = std::cmp::min_by_key(best, alternative?, cost);
            }
            // Stripes help where a card's one link takes all the inputs of its cells. They take several cells on every card.
            if !topology.switches().is_empty() && used <= SLOTS / 8 {
                best = std::cmp::min_by_key(best, plan_with(&Striped)?, cost);
            }
        }
        Ok(best)
    }

    /// A second try for a group that did not fit: a tree that avoids the full cards.
    pub fn plan_around_full_cards(&self, request: PlanRequest) -> Option<Plan> {
        let algorithm = self.algorithm.unwrap_or(&Tree);
        if request.fold != FoldScope::All || algorithm.name() != Tree.name() {
            return None;
        }
        let cards = CardUse {
            per_switch: usize::MAX,
            avoid_full: true,
        };
        self.build(request, Tree.name(), cards, |builder| Tree.draft(builder))
            .ok()
    }

    fn build(
        &self,
        request: PlanRequest,
        by: &'static str,
        cards: CardUse,
        add_cells: impl FnOnce(&mut ScheduleBuilder),
    ) -> Result<Plan, ScheduleError> {
        let PlanRequest {
            topology,
            room,
            hosts,
            ..
        } = request;
        let mut builder = ScheduleBuilder::new(topology, room, hosts, cards.per_switch)?;
        // Across a plain switch, a result goes to hosts alone.
        builder.multicast = self.multicast || topology.plain_switch().is_some();
        builder.avoid_full_cards = cards.avoid_full;
        add_cells(&mut builder);
        builder.schedule.route(request.topology, request.room)?;
        request.finish(by, builder.schedule)
    }
}
