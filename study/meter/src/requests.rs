//! The sends, receives and collectives behind the program's requests.

use std::collections::VecDeque;
use std::sync::Arc;

use netfold_abi::{Envelope, Handle, Mpi, RequestMap, Transfer};
use netfold_trace::Nanos;
use rustc_hash::FxHashMap;

use crate::call::CollectiveSize;
use crate::communicators::Communicator;
use crate::emulator::{Address, Emulator};

#[derive(Default)]
pub struct PendingOp {
    /// When the operation completes on the emulated network, as far as is known.
    pub due: Nanos,
    /// Whether `due` depends on another rank.
    pub awaits_peer: bool,
    /// A send's or a collective's number in the trace.
    pub trace_request: Option<u32>,
    pub receive: Option<Receive>,
    pub awaited_starts: Option<AwaitedStarts>,
}

/// An emulated collective ends `duration` after the last start of the `peers` whose data this rank needs.
pub struct AwaitedStarts {
    pub key: u64,
    pub peers: usize,
    pub duration: Nanos,
}

/// What a persistent request starts.
#[derive(Clone)]
pub enum Persistent {
    Transfer(Transfer),
    /// Ranks may start these in different orders, so each has a communicator of its own.
    Collective(Arc<Communicator>, CollectiveSize),
}

pub struct Receive {
    pub communicator: Arc<Communicator>,
    pub number: u64,
    /// `None` if the source or the tag is a wildcard.
    pub address: Option<Address>,
    pub is_timed: bool,
}

impl PendingOp {
    /// The address and the number of a receive that has no wildcard.
    pub fn posted_receive(&self) -> Option<(Address, u64)> {
        let receive = self.receive.as_ref()?;
        Some((receive.address?, receive.number))
    }

    /// Sets `due` to the arrival of a receive's message. `envelope` is `None` if the receive got no message.
    pub fn time_receive(&mut self, emulator: &mut Emulator, envelope: Option<Envelope>) {
        if let Some(receive) = self.receive.as_mut().filter(|receive| !receive.is_timed) {
            receive.is_timed = true;
            let source = envelope.and_then(|got| receive.communicator.source(got));
            match (source, receive.address) {
                (Some(address), _) => self.due = emulator.arrival(address, receive.number, true),
                (None, Some(address)) => emulator.remove_receive(address, receive.number),
                (None, None) => {}
            }
        }
    }

    /// Sets `due` to the end of a collective, and returns false if a peer's start is not known yet.
    pub fn time_collective(&mut self, emulator: &mut Emulator) -> bool {
        if let Some(AwaitedStarts {
            key,
            peers,
            duration,
        }) = self.awaited_starts
            && let Some(latest) = emulator.take_last_start(key, peers)
        {
            (self.due, self.awaited_starts) = (self.due.max(latest + duration), None);
        }
        self.awaited_starts.is_none()
    }

    /// Makes `due` final if that is possible without blocking, and returns whether `due` is final.
    pub fn is_timed(&mut self, mpi: &Mpi, emulator: &mut Emulator, request: Handle) -> bool {
        if let Some(receive) = &self.receive
            && !receive.is_timed
        {
            let completed = mpi.peek(request);
            return (completed.map(|envelope| self.time_receive(emulator, envelope))).is_some();
        }
        self.time_collective(emulator)
    }
}

#[derive(Default)]
pub struct Requests {
    pub pending: RequestMap<PendingOp>,
    pub persistent: FxHashMap<Handle, Persistent>,
    /// The numbers of the nonblocking receives that have no wildcard, in order.
    posted: FxHashMap<Address, VecDeque<u64>>,
    count: u64,
}

impl Requests {
    pub fn next_number(&mut self) -> u64 {
        self.count += 1;
        self.count
    }

    pub fn add(&mut self, request: Handle, pending: PendingOp) {
        if let Some((address, number)) = pending.posted_receive() {
            self.posted.entry(address).or_default().push_back(number);
        }
        self.pending.add(request, pending);
    }

    /// Removes a posted receive, and returns how many earlier receives from `address` are still posted.
    pub fn remove_posted(&mut self, address: Address, number: u64) -> u32 {
        let Some(posted) = self.posted.get_mut(&address) else {
            return 0;
        };
        let earlier = posted.partition_point(|&other| other < number);
        if posted.get(earlier) == Some(&number) {
            posted.remove(earlier);
        }
        if posted.is_empty() {
            self.posted.remove(&address);
        }
        earlier as u32
    }
}
