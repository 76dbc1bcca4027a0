//! Turns requests for groups into rules on cards and switches, for those who run a fabric.
//!
//! [`Controller`] sets groups up as [`netfold_planning`] plans them. [`card`] and [`openflow`] write the
//! rules, the former through an [`agent`] on a testbed. [`service`] puts the controller or an agent
//! behind a socket, [`doctor`] checks a testbed's cables, and [`self_test`] one card.

mod adoption;
pub mod agent;
mod attached_links;
pub mod card;
mod cards;
mod deprecated;
pub mod doctor;
mod fabric;
mod groups;
mod link_health;
mod link_monitor;
pub mod loop_check;
pub mod metrics_server;
pub mod openflow;
pub mod self_test;
pub mod service;
mod stall;
mod switching;

pub use deprecated::*;
pub use groups::{CardCheck, Chooser, Controller};
pub use service::{Client, Service};
