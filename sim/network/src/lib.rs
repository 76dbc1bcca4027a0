//! Verilated cards joined by links, for those who run netfold without a board.
//!
//! [`live::Network`] carries the frames of real processes, on the wall clock.
//! [`timed::Simulation`] models hosts and links too, on virtual time. [`Faults`] says how the links
//! of either misbehave, and a [`Recorder`] writes down what happens in either.

mod deprecated;
mod faults;
pub mod live;
mod record;
mod shared;
pub mod timed;

pub use deprecated::*;
pub use faults::{FaultCounts, FaultInjector, Faults};
pub use record::{Output, Recorder};
pub use shared::SharedCard;
