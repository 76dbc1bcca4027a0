//! Times collectives on virtual time, for those who tune netfold or ask whether it would help them.
//!
//! [`Bench`] describes an experiment. Measuring it at one size gives a [`Row`]: the offload's time,
//! that of the fastest host algorithm in [`baseline`], and the floor. [`campaign`] looks for wrong
//! answers and hangs instead.

pub mod baseline;
mod bench;
pub mod campaign;
mod floor;
mod numbers;
mod plot;
mod ranks;
mod workload;

pub use bench::{Bench, BenchError, Breakdown, Hidden, Row};
pub use floor::floor;
pub use plot::{Series, plot};
pub use workload::{Collective, Workload};
