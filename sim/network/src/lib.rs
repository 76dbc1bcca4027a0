//! Verilated cards joined by links, for those who run netfold without a board.
//!
//! [`live::Network`] carries the frames of real processes, on the wall clock.
//! [`timed::Simulation`] models hosts and links too, on virtual time. [`Faults`] says how the links
//! of either misbehave.

mod faults;
pub mod live;
mod shared;
pub mod timed;

pub use faults::{FaultCounts, Faults, Saboteur};
pub use shared::SharedCard;
