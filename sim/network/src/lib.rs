//! Verilated cards joined by links, for running netfold without a board.
//!
//! [`live::Network`] carries the frames of real processes, on the wall clock.
//! [`timed::Simulation`] models hosts and links too, on virtual time. [`Faults`] says how the links
//! of either network fail, and a [`Recorder`] writes what happens in either to files.
//! On virtual time, a [`CardModel`] can stand in for the RTL.

mod datapath;
mod delay_queue;
mod deprecated;
mod faults;
pub mod live;
mod model;
mod plain_switch;
mod record;
mod shared;
pub mod timed;

pub use datapath::{CardEngine, Datapath};
pub use delay_queue::DelayQueue;
pub use deprecated::*;
pub use faults::{FaultCounts, FaultInjector, Faults};
pub use model::CardModel;
pub use record::{Output, Recorder};
pub use shared::SharedCard;
