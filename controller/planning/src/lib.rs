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
//!     fn draft(&self, builder: &mut ScheduleBuilder) {
//!         let cards = builder.member_cards();
//!         let root = builder.cell(cards[0].card, cards.iter().flat_map(|card| card.members.clone()));
//!         builder.broadcast(root);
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
mod allocator;
pub mod conditions;
mod deprecated;
pub mod drawing;
pub mod estimate;
mod planner;
pub mod schedule;
mod text;
pub mod topology;
pub mod units;

pub use allocator::{Allocator, NoRoom, Placement};
pub use planner::{Plan, PlanRequest, Planner};
pub use schedule::Schedule;
pub use topology::Topology;
