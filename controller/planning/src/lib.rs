//! Plans groups, for those who write algorithms or study topologies. It opens no socket and needs no runtime.
//!
//! [`Topology`] says what is cabled to what. The [`Planner`] has an [`algorithm`] make a [`Schedule`], and
//! [`Allocator`] allocates its slots and labels. [`estimate`] says in closed form how long a call then takes.
//!
//! An algorithm of your own is planned and checked like this:
//!
//! ```
//! use netfold_planning::algorithm::{Algorithm, ScheduleBuilder};
//! use netfold_planning::{Planner, Topology};
//! use netfold_wire::control::FoldScope;
//!
//! struct Flat;
//!
//! impl Algorithm for Flat {
//!     fn name(&self) -> &'static str {
//!         "flat"
//!     }
//!
//!     fn draft(&self, draft: &mut ScheduleBuilder) {
//!         let sites = draft.member_cards();
//!         let root = draft.cell(sites[0].card, sites.iter().flat_map(|site| site.members.clone()));
//!         draft.broadcast(root);
//!     }
//! }
//!
//! let topology = Topology::load("openflow:8")?;
//! let planner = Planner { algorithm: Some(&Flat), ..Planner::default() };
//! let plan = planner.plan_alone(&topology, 8, FoldScope::All)?;
//! plan.schedule.check(&topology, FoldScope::All)?;
//! assert_eq!(plan.schedule.cells.len(), 3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod algorithm;
pub mod conditions;
mod deprecated;
pub mod drawing;
pub mod estimate;
mod planner;
mod room;
pub mod schedule;
mod text;
pub mod topology;

pub use planner::{Plan, PlanRequest, Planner};
pub use room::{Allocator, NoRoom, Placement};
pub use schedule::Schedule;
pub use topology::Topology;
