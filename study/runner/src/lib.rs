//! The studies that run real processes, for the `netfold` command.
//!
//! [`metered::Metered`] runs a program with the meter preloaded, to trace it or to slow its network.
//! With the feature `sim`, `costs` times netfold's own parts.

#[cfg(feature = "sim")]
pub mod costs;
pub mod metered;
