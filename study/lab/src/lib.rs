//! Times collectives on virtual time, for those who tune netfold or ask whether it would help them.
//!
//! [`Bench`] describes an experiment. Measuring it at one size gives a [`Row`]: the offload's time,
//! that of the fastest host algorithm in [`baseline`], and the floor. [`campaign`] looks for wrong
//! answers and hangs instead. [`costs`] varies one setting at a time, and [`networks`] lends its
//! times to the replay of a program.

pub mod baseline;
mod bench;
pub mod campaign;
pub mod costs;
mod deprecated;
mod jobs;
pub mod networks;
mod numbers;
mod plot;
mod ranks;
mod workload;

pub use bench::{Bench, BenchError, Breakdown, OverlapRatio, Row};
pub use deprecated::*;
pub use netfold_wire::Collective;
pub use plot::{Series, plot};
pub use workload::Workload;
