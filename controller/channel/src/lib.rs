//! The client's end of a connection to the controller or to an agent, with no async runtime.
//!
//! [`Channel`] sends requests and receives replies. [`Secret`] authenticates the client.

mod channel;
mod deprecated;
mod secret;

pub use channel::Channel;
pub use deprecated::*;
pub use secret::Secret;
