//! A host's side of the protocol, for MPI plugins and for simulators that stand in for hosts.
//!
//! [`Engine`] turns a [`Call`] into rounds and repairs losses; it owns no socket and no clock.
//! [`Member`] runs one on a real socket, with a seat that [`Control`] got from the controller.

mod call;
mod control;
mod engine;
mod member;
mod port;
mod rounds;
mod settings;
#[allow(unsafe_code)]
pub mod socket;

pub use call::{Call, Data};
pub use control::{Control, ControlError};
pub use engine::{Engine, Mismatch, Stats, Timing};
pub use member::{CallError, Member};
pub use port::{Port, Transport};
pub use rounds::Tuning;
pub use settings::{Policy, Settings, SettingsError, variable};
