//! Verilated cards joined by links, for those who run netfold without a board.
//!
//! [`live::Network`] carries the frames of real processes, on the wall clock. [`Faults`] says how
//! its links misbehave.

mod faults;
pub mod live;
mod shared;

pub use faults::{FaultCounts, Faults, Saboteur};
pub use shared::SharedCard;
