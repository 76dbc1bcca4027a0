//! The client's end of a connection to the controller or to an agent, with no async runtime.
//!
//! [`Channel`] asks and gets replies. [`Secret`] proves that it may.

mod address;
mod channel;
mod secret;

pub use address::Address;
pub use channel::Channel;
pub use secret::Secret;
