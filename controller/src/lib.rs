//! Turns "a group, please" into rules on cards and switches. For those who run a fabric, plan for
//! one, or write algorithms.
//!
//! [`Topology`] says what is cabled to what. [`Controller`] sets groups up on it: the [`Planner`]
//! has an [`algorithm`] make a [`Schedule`], [`Room`] gives that slots and labels, and [`card`] and
//! [`openflow`] write the rules, the former through an [`agent`] on a testbed. [`service`] puts the
//! controller or an agent behind a socket, and [`doctor`] checks a testbed's cables.
//!
//! An algorithm of your own is planned and checked like this:
//!
//! ```
//! use netfold_controller::algorithm::{Algorithm, Draft};
//! use netfold_controller::{Planner, Topology};
//! use netfold_wire::control::Fold;
//!
//! struct Flat;
//!
//! impl Algorithm for Flat {
//!     fn name(&self) -> &'static str {
//!         "flat"
//!     }
//!
//!     fn draft(&self, draft: &mut Draft) {
//!         let sites = draft.sites();
//!         let root = draft.cell(sites[0].card, sites.iter().flat_map(|site| site.members.clone()));
//!         draft.spread(root);
//!     }
//! }
//!
//! let topology = Topology::load("openflow:8")?;
//! let planner = Planner { algorithm: Some(&Flat), ..Planner::default() };
//! let plan = planner.plan_alone(&topology, 8, Fold::All)?;
//! plan.schedule.check(&topology, Fold::All)?;
//! assert_eq!(plan.schedule.cells.len(), 3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod adoption;
pub mod agent;
pub mod algorithm;
pub mod card;
mod cards;
pub mod doctor;
mod fabric;
mod groups;
mod links;
pub mod openflow;
mod planner;
mod room;
pub mod schedule;
pub mod service;
mod stall;
mod switching;
mod text;
pub mod topology;

pub use groups::Controller;
pub use planner::{Plan, Planner, Wish};
pub use room::{NoRoom, Placement, Room};
pub use schedule::Schedule;
pub use service::{Client, Service};
pub use topology::Topology;
