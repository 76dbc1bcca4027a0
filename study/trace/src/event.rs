//! What a rank did. The order of variants and fields is the file format.

use netfold_wire::Collective;
use serde::{Deserialize, Serialize};

use crate::Nanos;

/// A call is a `Call`, and then an event for each thing that it did. Ranks are those of
/// `MPI_COMM_WORLD`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// Names the function of the next number, from 0, without `MPI_`.
    Function(String),
    Call {
        function: u16,
        /// The rank's own time since the call before.
        work: Nanos,
        /// With that of the fruitless polls that led up to it.
        took: Nanos,
    },
    Send {
        message: Message,
        /// It completes only once the receiver has it.
        synchronous: bool,
        request: Option<u32>,
    },
    /// A receive has completed, whichever call began it.
    Receive(Message),
    Collective {
        meeting: CollectiveCall,
        request: Option<u32>,
    },
    /// A send or a collective has completed.
    Wait(u32),
    /// The program has freed a request without waiting for it.
    Forget(u32),
    /// The rank has entered `MPI_Finalize`.
    End,
    /// This many receives of the next one's channel were posted before it, and have not completed.
    Overtake(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub peer: u32,
    /// Stands for the communicator and the tag.
    pub channel: u64,
    pub bytes: u64,
}

/// One rank's view of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CollectiveCall {
    pub collective: Collective,
    /// The same on all its ranks.
    pub communicator: u64,
    /// How many collectives the communicator had before.
    pub number: u64,
    pub ranks: u32,
    pub root: u32,
    /// Of the message, or of one block. Where blocks differ, the mean of those that the rank knows to travel.
    pub bytes: u64,
    /// The cards can do this function, with this op and datatype.
    pub offloadable: bool,
}
