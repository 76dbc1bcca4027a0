//! A host's side of the protocol, for MPI plugins and for simulators that stand in for hosts.
//!
//! [`Engine`] turns a [`Call`] into rounds and repairs losses; it owns no socket and no clock.
//! [`Driver`] is the loop round it. [`Member`] runs that on a real socket, with a seat that
//! [`Control`] got from the controller, and a [`Role`] lets the ranks of a host share one.

mod call;
mod control;
mod driver;
mod engine;
mod fold;
mod gain;
mod member;
mod neighbours;
mod port;
mod rounds;
mod send_queue;
mod settings;
#[allow(unsafe_code)]
pub mod socket;
mod socket_io;

pub use call::{Call, Data, Share};
pub use control::{Control, ControlError};
pub use driver::{Driver, FrameIo, Step};
pub use engine::{Engine, Mismatch, Stats, Timing};
pub use fold::fold;
pub use gain::gains;
pub use member::{CallError, Member, Patience, Waiting};
pub use neighbours::{Layout, Leader, Pipes, Role};
pub use port::{Port, Transport};
pub use rounds::{Demand, Tuning};
pub use settings::{Policy, Settings, SettingsError, variable};
pub use socket_io::SocketIo;
