//! Plans groups, for those who write algorithms or study topologies. It opens no socket and needs no runtime.
//!
//! [`Topology`] says what is cabled to what. The [`Planner`] has an [`algorithm`] make a [`Schedule`], and
//! [`Room`] allocates its slots and labels. [`estimate`] says in closed form how long a call then takes.
//!
//! An algorithm of your own is planned and checked like this:
//!
//! ```
//! use netfold_planning::algorithm::{Algorithm, Draft};
//! use netfold_planning::{Planner, Topology};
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

pub mod algorithm;
pub mod conditions;
pub mod drawing;
pub mod estimate;
mod planner;
mod room;
pub mod schedule;
mod text;
pub mod topology;

pub use planner::{Plan, Planner, Wish};
pub use room::{NoRoom, Placement, Room};
pub use schedule::Schedule;
pub use topology::Topology;
