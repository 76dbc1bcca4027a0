//! What the meter in each rank and the studies outside it agree on.
//!
//! A trace is a file of [`Event`]s for each rank. [`Links`] gives the times of messages and
//! collectives on a network of some latency and bandwidth, for emulation and for replay alike.

mod event;
mod file;
mod links;
pub mod meter;
#[allow(unsafe_code)]
mod writer;

pub use event::{Event, Meeting, Message};
pub use file::{Clock, Header, Reader, TraceError, VERSION, rank_file};
pub use links::{Flow, Inlet, Links, Outlet};
pub use writer::Writer;

/// Nanoseconds.
pub type Nanos = u64;
