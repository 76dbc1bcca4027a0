//! Paths of earlier releases, which programs written against them still use.

pub mod timed {
    #[deprecated(note = "moved to `netfold_planning::conditions`")]
    pub use netfold_planning::conditions::{Conditions, Picos, micros, picos, serialize_micros};
}
