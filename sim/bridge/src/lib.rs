//! netfold's RTL under Verilator, for simulators and for tests of the datapath.
//!
//! [`Card`] is SUME's whole datapath: frames in, frames out, and registers. [`Alu`] is its arithmetic
//! alone. Both move only when they are clocked, and neither knows of links or of wall time.

mod card;
#[allow(unsafe_code)]
mod ffi;

pub use card::{Card, Sent, Stored};
pub use ffi::Alu;
