//! Paths of earlier releases, which programs written against them still use.

use netfold_wire::control::WindowWidth;

use crate::algorithm::{MemberCard, ScheduleBuilder};
use crate::schedule::{RouteNode, RouteTree, ScheduleError, Sender};
use crate::topology::{Peer, Port};
use crate::{Allocator, NoRoom, Placement, Plan, PlanRequest, Planner, Schedule, Topology};

impl Allocator {
    #[deprecated(note = "renamed to `link_load`")]
    pub fn burden(&self, port: Port) -> Option<u32> {
        self.link_load(port)
    }

    #[deprecated(note = "renamed to `allocate`")]
    pub fn take(
        &mut self,
        schedule: &Schedule,
        group: u64,
        width: WindowWidth,
    ) -> Result<Placement, NoRoom> {
        self.allocate(schedule, group, width)
    }

    #[deprecated(note = "renamed to `shortage`")]
    pub fn obstacle(&mut self, schedule: &Schedule, width: WindowWidth) -> Option<NoRoom> {
        self.shortage(schedule, width)
    }

    #[deprecated(note = "renamed to `release`")]
    pub fn give_back(&mut self, placement: &Placement) {
        self.release(placement)
    }
}

impl ScheduleBuilder<'_> {
    #[deprecated(note = "renamed to `member_cards`")]
    pub fn sites(&self) -> Vec<MemberCard> {
        self.member_cards()
    }

    #[deprecated(note = "renamed to `set_result`")]
    pub fn give(&mut self, member: Sender, result: Sender) {
        self.set_result(member, result)
    }

    #[deprecated(note = "renamed to `broadcast`")]
    pub fn spread(&mut self, root: Sender) {
        self.broadcast(root)
    }
}

impl RouteTree {
    #[deprecated(note = "renamed to `path_to`")]
    pub fn way_to(&self, stop: RouteNode) -> Vec<Port> {
        self.path_to(stop)
    }
}

impl Planner {
    #[deprecated(note = "renamed to `plan_around_full_cards`")]
    pub fn plan_thriftily(&self, request: PlanRequest) -> Option<Plan> {
        self.plan_around_full_cards(request)
    }
}

impl Schedule {
    #[deprecated(note = "renamed to `route_trees`")]
    pub fn reach(&self, topology: &Topology) -> Result<Vec<RouteTree>, ScheduleError> {
        self.route_trees(topology)
    }
}

impl Topology {
    #[deprecated(note = "renamed to `cable_ends`")]
    pub fn pairs(&self) -> impl Iterator<Item = (Peer, Port)> {
        self.cable_ends()
    }
}
