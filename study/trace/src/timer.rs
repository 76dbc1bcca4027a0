//! The connection between the timer in a rank and the simulator.
//!
//! The rank sends its number, and then batches of [`Request`]s. Only the last of a batch gets a [`Reply`], and the rank
//! does nothing until it has that. Each value is sent as its length and its postcard encoding.

use std::io::{self, Read, Write};
use std::ops::Range;

use netfold_wire::calls::{Call, Reason};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::action::{Action, Answer, ByteBuf, RequestId};

/// The environment variable that names the simulator's socket.
pub const SOCKET: &str = "NETFOLD_TIMER_SOCKET";
/// The environment variable that is set if a rank's work takes no virtual time.
pub const NO_COMPUTE: &str = "NETFOLD_TIMER_NO_COMPUTE";
/// The environment variable that is set if no call is to be offloaded.
pub const OFF: &str = "NETFOLD_TIMER_OFF";

/// A communicator, and the number of one of its collectives.
pub type ExchangeId = (u64, u64);

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Action(Action),
    /// Counts a collective for the report.
    Count(Call, Result<(), Reason>),
    Exchange(Exchange),
    /// The result that this rank has folded from all blocks of an exchange. Later ranks get it in place of those.
    Folded(ExchangeId, ByteBuf),
}

/// The data of a collective that falls back.
#[derive(Debug, Serialize, Deserialize)]
pub struct Exchange {
    pub id: ExchangeId,
    /// The request whose completion brings this rank's blocks.
    pub request: RequestId,
    pub rank: u32,
    pub ranks: u32,
    /// No block, one for all ranks, or one for each.
    pub gives: Vec<ByteBuf>,
    /// The ranks whose blocks this rank takes.
    pub sources: Range<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    /// The rank's virtual time, in picoseconds.
    pub now: u64,
    pub answer: Answer,
}

/// Stops or starts the clock of the calling thread's work, and returns all that work in nanoseconds. The timer exports
/// it as [`WORK_CLOCK`], so that a trace of a timed run has the very work that was timed, and none of the meter's.
pub type WorkClock = extern "C" fn(is_running: bool) -> u64;
pub const WORK_CLOCK: &std::ffi::CStr = c"netfold_timer_work_clock";

pub fn send(output: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    const PREFIX: usize = size_of::<usize>();
    let mut bytes = postcard::to_extend(value, vec![0; PREFIX]).map_err(io::Error::other)?;
    let length = bytes.len() - PREFIX;
    bytes[..PREFIX].copy_from_slice(&length.to_ne_bytes());
    output.write_all(&bytes)
}

pub fn receive<T: DeserializeOwned>(input: &mut impl Read) -> io::Result<T> {
    let mut length = [0; size_of::<usize>()];
    input.read_exact(&mut length)?;
    let mut bytes = vec![0; usize::from_ne_bytes(length)];
    input.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
