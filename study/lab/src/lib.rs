//! Times collectives on virtual time, to tune netfold or to find out whether it would help a program.
//!
//! [`bench::Bench`] describes an experiment. Measuring it at one size gives a [`Row`]: the offload's time,
//! that of the fastest host algorithm in [`baseline`], and the floor. [`campaign`] looks for wrong
//! answers and hangs instead. [`costs`] varies one setting at a time, and [`networks`] supplies simulated
//! times to the replay of a model. [`programs`] runs whole programs and traces. [`sweep`] measures many rows on all cores.

pub mod baseline;
pub mod bench;
pub mod campaign;
pub mod costs;
mod deprecated;
mod jobs;
pub mod networks;
pub mod programs;
mod ranks;
pub mod sweep;
mod test_data;
mod workload;

pub use bench::{BenchError, Breakdown, OverlapRatio, Row};
pub use deprecated::*;
pub use netfold_wire::Collective;
