//! What a rank asks of the simulator of programs. A timed run's ranks and a replayed trace both speak in these terms.

use netfold_driver::CallSpec;
use netfold_wire::Collective;
use netfold_wire::calls::Reason;
use serde::{Deserialize, Serialize};
pub use serde_bytes::ByteBuf;

use crate::Nanos;

/// The ID of `MPI_COMM_WORLD`.
pub const WORLD: u64 = 0;

/// A rank's number for an operation that it can wait for.
pub type RequestId = u64;

/// One step of a rank. Those that name an [`Answer`] get it, once the rank may go on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Gives the next function number, from 0, its name without `MPI_`.
    Function(String),
    /// Ends the previous MPI call, and begins the next after some work and some polls that found nothing.
    Call {
        function: u16,
        work: Nanos,
        polling: Nanos,
    },
    /// Counts calls of the function of this name that had no `Call`, as the rank answered them by itself.
    Unreported(String, u64),
    Send {
        /// A rank of the world.
        to: u32,
        envelope: Envelope,
        /// Empty in a replay.
        data: ByteBuf,
        mode: SendMode,
    },
    Receive(RequestId, Selector),
    /// Completes a receive that has no message yet, with no envelope.
    Cancel(RequestId),
    /// Gets [`Answer::Completed`].
    Wait {
        requests: Vec<RequestId>,
        wanted: Wanted,
        blocks: bool,
    },
    /// Gets [`Answer::Probed`].
    Probe {
        selector: Selector,
        blocks: bool,
    },
    /// Asks whether the cards do a collective, which may first set a group up. Gets [`Answer::Chosen`].
    Choose {
        comm: u64,
        collective: Collective,
        spec: CallSpec,
        blocks: bool,
    },
    /// Starts the collective that has just been chosen, with the bytes that its spec gives.
    Offload(RequestId, ByteBuf),
    /// Starts a collective that the MPI library does.
    Fallback {
        request: RequestId,
        comm: u64,
        pattern: Pattern,
    },
    /// Waits until `ranks` ranks have come with the same key, which then all get [`Answer::Met`] at once.
    Meet {
        key: u64,
        ranks: u32,
    },
    Created {
        comm: u64,
        /// Each rank's number in the world. Only the first rank to create the communicator must give them.
        members: Vec<u32>,
        /// Whether the ranks wait for each other here, so that the plugin can have them agree on a group.
        blocks: bool,
    },
    Freed(u64),
    /// Gets [`Answer::Time`].
    Time,
    /// The rank has entered `MPI_Finalize`.
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    pub comm: u64,
    /// A rank of that communicator.
    pub source: u32,
    pub tag: i32,
    pub bytes: u64,
}

/// The messages that a receive or a probe takes. `None` is a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Selector {
    pub comm: u64,
    pub source: Option<u32>,
    pub tag: Option<i32>,
}

impl Selector {
    pub fn matches(&self, envelope: &Envelope) -> bool {
        self.comm == envelope.comm
            && self.source.is_none_or(|source| source == envelope.source)
            && self.tag.is_none_or(|tag| tag == envelope.tag)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum SendMode {
    /// There is nothing to wait for.
    Eager,
    /// The request completes once the sender has heard that a receive has matched.
    Synchronous(RequestId),
    /// Likewise once the message has arrived, for a trace, which does not say when a receive was posted.
    Acknowledged(RequestId),
}

/// How many of its requests a Wait or a Test completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Wanted {
    All,
    One,
    Some,
}

/// The messages of a collective that falls back. Ranks are the communicator's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pattern {
    /// Those of the fastest algorithm. `bytes` is as from [`Collective::message`].
    Regular {
        collective: Collective,
        root: u32,
        bytes: u64,
    },
    /// One for each block, where ranks do not know each other's sizes. Each is a peer and its bytes.
    Direct {
        sends: Vec<(u32, u64)>,
        receives: Vec<(u32, u64)>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    Completed(Vec<Completion>),
    Probed(Envelope),
    /// A Test or a probe has found too little, and would until this time, in picoseconds.
    NothingBefore(u64),
    Chosen(Result<(), Reason>),
    Met,
    Time,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Completion {
    pub request: RequestId,
    /// Of the message that a receive got.
    pub envelope: Option<Envelope>,
    /// That message, or an offloaded call's output, or the blocks that a timed run relays in a fallback.
    pub data: Vec<ByteBuf>,
}
