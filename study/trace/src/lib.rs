//! The formats and formulas that the meter in each rank shares with the studies outside it.
//!
//! A trace is a file of [`Event`]s for each rank. [`LinkParams`] gives the times of messages and
//! collectives on a network of some latency and bandwidth, for emulation and for replay alike.
//! The [`timer`] sends its rank's [`action`]s to the simulator of programs.

pub mod action;
mod deprecated;
mod event;
mod file;
mod links;
pub mod meter;
pub mod timer;
#[allow(unsafe_code)]
mod writer;

pub use deprecated::*;
pub use event::{CollectiveCall, Event, Message, Record, Shape};
pub use file::{Clock, Header, Reader, TraceError, VERSION, rank_file};
pub use links::{DataFlow, Downlink, LinkParams, Uplink};
pub use writer::Writer;

/// Nanoseconds.
pub type Nanos = u64;
