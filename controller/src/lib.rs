//! Turns "a group, please" into rules on cards. For those who run a fabric or plan for one.
//!
//! [`Topology`] says what is cabled to what. [`Controller`] sets groups up on it: an algorithm
//! ([`tree`]) makes a [`Schedule`], [`Room`] gives that slots and labels, and [`card`] writes the
//! rules, through an [`agent`] on a testbed. [`service`] puts either behind a socket, and
//! [`doctor`] checks a testbed's cables.

pub mod agent;
pub mod card;
pub mod doctor;
mod groups;
mod room;
pub mod schedule;
pub mod service;
mod stall;
mod switching;
pub mod topology;
pub mod tree;

pub use groups::Controller;
pub use room::{NoRoom, Placement, Room};
pub use schedule::Schedule;
pub use service::{Client, Service};
pub use topology::Topology;
