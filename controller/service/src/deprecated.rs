//! Paths of earlier releases, which programs written against them still use.

#[deprecated(note = "moved to the crate netfold-planning")]
pub use netfold_planning::{
    NoRoom, Placement, Plan, Planner, Room, Schedule, Topology, Wish, algorithm, schedule, topology,
};
