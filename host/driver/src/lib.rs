//! A host's side of the protocol, for MPI plugins and for simulators that stand in for hosts.
//!
//! [`Engine`] turns a [`Call`] into rounds and repairs losses; it owns no socket and no clock. [`Driver`] is
//! the loop around the engine. [`Member`] runs the loop on a real socket, configured by the controller
//! through [`ControlClient`]. A [`HostRole`] lets the ranks of a host share one member.

mod call;
pub mod choice;
mod control;
mod deprecated;
mod detour;
mod driver;
mod engine;
mod fold;
mod local_ranks;
mod member;
mod membership;
mod port;
mod retry;
mod rounds;
mod send_queue;
mod settings;
#[allow(unsafe_code)]
pub mod socket;
mod socket_io;
mod window;

pub use call::{Call, CallData, CallSpec};
pub use control::{Claim, ControlClient, ControlError, Pin};
pub use deprecated::*;
pub use driver::{Driver, FrameIo, MAX_REPAIR_PERIOD, MIN_REPAIR_PERIOD, Step};
pub use engine::{Engine, Mismatch};
pub use fold::fold;
pub use local_ranks::{HostRole, Leader, Pipes, RankLayout};
pub use member::{CallError, Member, WaitPolicy, WaitStatus};
pub use port::{Port, Transport};
pub use retry::RetryTiming;
pub use rounds::{Tuning, WindowDemand};
pub use settings::{OffloadPolicy, Settings, SettingsError, variable};
pub use socket_io::SocketIo;
pub use window::Stats;
