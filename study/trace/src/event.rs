//! The events of a rank's trace. The order of variants and fields is the file format.

use netfold_wire::Collective;
use serde::{Deserialize, Serialize};

use crate::Nanos;

/// One entry of a rank's file. Version 1 has only events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    Event(Event),
    /// The present call has made a communicator, in which this rank has the number `rank`.
    Created {
        comm: u64,
        rank: u32,
        /// Whether the call was a blocking one.
        blocks: bool,
    },
    /// The present call has freed a communicator.
    Freed(u64),
    /// More about the collective that follows.
    Shape(Shape),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    /// Its blocks differ in size. In version 1, only the function's name says so.
    Uneven,
    /// It is a reduction that is offloaded only if it is small enough for hosts to fold.
    FoldedOnHosts,
}

impl From<Event> for Record {
    fn from(event: Event) -> Self {
        Self::Event(event)
    }
}

/// A record as it is stored. The zeros after a crash read as the end.
#[derive(Serialize, Deserialize)]
pub(crate) enum Stored<E> {
    End,
    Event(E),
    Created(u64, u32, bool),
    Freed(u64),
    Shape(Shape),
}

/// An MPI call is recorded as a `Call`, followed by an event for each send, receive or collective in it. Ranks are
/// those of `MPI_COMM_WORLD`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// Gives the next function number, from 0, its name without `MPI_`.
    Function(String),
    Call {
        function: u16,
        /// The rank's compute time since the previous call.
        work: Nanos,
        /// The time inside MPI, including the unsuccessful polls that led up to this call.
        took: Nanos,
    },
    Send {
        message: Message,
        /// The send completes only once the receiver has the message.
        synchronous: bool,
        request: Option<u32>,
    },
    /// A receive has completed, whichever call began it.
    Receive(Message),
    Collective {
        /// This rank's view of the collective.
        meeting: CollectiveCall,
        request: Option<u32>,
    },
    /// A send or a collective has completed.
    Wait(u32),
    /// The program has freed a request without waiting for it.
    Forget(u32),
    /// The rank has entered `MPI_Finalize`.
    End,
    /// How many receives on the next `Receive`'s channel were posted before that receive and have not completed.
    Overtake(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub peer: u32,
    /// Identifies the communicator and the tag.
    pub channel: u64,
    pub bytes: u64,
}

/// One rank's view of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CollectiveCall {
    pub collective: Collective,
    /// The communicator's ID, which is the same on all its ranks.
    pub communicator: u64,
    /// How many collectives the communicator had before.
    pub number: u64,
    pub ranks: u32,
    pub root: u32,
    /// The size of the message, or of one block. If blocks differ, the mean of the blocks that this rank knows to cross
    /// the network.
    pub bytes: u64,
    /// The cards can fold this op and datatype, or carry in one frame the inputs that hosts would fold.
    pub offloadable: bool,
}
