//! Paths of earlier releases, which programs written against them still use.

#[deprecated(note = "moved to the crate netfold-wire")]
pub use netfold_wire::Address;
