//! Paths of earlier releases, which programs written against them still use.

#[deprecated(note = "moved to the crate netfold-planning")]
pub use netfold_planning::{NoRoom, Placement, Plan, Planner, Schedule, Topology};
#[deprecated(note = "renamed to `PlanRequest`")]
pub type Wish<'a> = netfold_planning::PlanRequest<'a>;
#[deprecated(note = "renamed to `Allocator`")]
pub type Room = netfold_planning::Allocator;

#[deprecated(note = "moved to the crate netfold-planning")]
pub mod schedule {
    #[deprecated(note = "renamed to `ScheduleError`")]
    pub use netfold_planning::schedule::ScheduleError as Flaw;
    pub use netfold_planning::schedule::*;
    #[deprecated(note = "renamed to `RouteTree`")]
    pub type Reach = netfold_planning::schedule::RouteTree;
    #[deprecated(note = "renamed to `RouteNode`")]
    pub use netfold_planning::schedule::RouteNode as Stop;
}

#[deprecated(note = "moved to the crate netfold-planning")]
pub mod algorithm {
    pub use netfold_planning::algorithm::*;
    #[deprecated(note = "renamed to `ScheduleBuilder`")]
    pub type Draft<'a> = netfold_planning::algorithm::ScheduleBuilder<'a>;
    #[deprecated(note = "renamed to `MemberCard`")]
    pub type Site = netfold_planning::algorithm::MemberCard;
}

#[deprecated(note = "moved to the crate netfold-planning")]
pub mod topology {
    #[deprecated(note = "renamed to `CableEnd`")]
    pub use netfold_planning::topology::CableEnd as End;
    pub use netfold_planning::topology::*;
}

pub(crate) mod in_agent {
    #[deprecated(note = "renamed to `TestCall`")]
    pub type Caller = crate::agent::TestCall;
}

impl crate::doctor::Doctor {
    #[deprecated(note = "renamed to `connect`")]
    pub fn visit(&mut self, address: &netfold_wire::Address) {
        self.connect(address)
    }

    #[deprecated(note = "renamed to `connect_all`")]
    pub fn visit_all(&mut self, topology: &Topology) {
        self.connect_all(topology)
    }
}
