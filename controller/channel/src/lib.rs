//! The client's end of a connection to the controller or to an agent, with no async runtime.
//!
//! [`Channel`] asks and gets replies. [`Secret`] proves that it may.

mod channel;
mod deprecated;
mod secret;

pub use channel::Channel;
pub use deprecated::*;
pub use secret::Secret;
