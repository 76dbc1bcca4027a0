//! The studies that run real processes, for the `netfold` command.
//!
//! [`metered::Metered`] runs a program with the meter preloaded, to trace it or to slow its network.
//! [`tune::Tuner`] times a testbed's cards against its MPI library. With the feature `sim`, `timed` runs a program on
//! virtual time, and `costs` times netfold's own parts.

#[cfg(feature = "sim")]
pub mod costs;
pub mod metered;
#[cfg(feature = "sim")]
pub mod timed;
pub mod tune;
