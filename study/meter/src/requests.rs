//! What each of the program's requests stands for.

use std::collections::VecDeque;
use std::sync::Arc;

use netfold_abi::{Envelope, Handle, Mpi, RequestMap, Transfer};
use netfold_trace::Nanos;
use rustc_hash::FxHashMap;

use crate::communicators::Communicator;
use crate::emulator::last_entry::LastEntry;
use crate::emulator::{Address, Emulator};

#[derive(Default)]
pub struct Pending {
    /// When it completes on the emulated network, as far as is known.
    pub due: Nanos,
    /// Whether that depends on another rank.
    pub takes: bool,
    /// A send's or a collective's number in the trace.
    pub traced: Option<u32>,
    pub receive: Option<Receive>,
    /// With the time from the latest start to the collective's end.
    pub latest: Option<(LastEntry, Nanos)>,
}

pub struct Receive {
    pub communicator: Arc<Communicator>,
    pub number: u64,
    /// Unless it has a wildcard.
    pub address: Option<Address>,
    pub is_timed: bool,
}

impl Pending {
    /// Learns when a receive's message arrives. `envelope` is `None` if it got none.
    pub fn time_receive(&mut self, emulator: &mut Emulator, envelope: Option<Envelope>) {
        if let Some(receive) = self.receive.as_mut().filter(|receive| !receive.is_timed) {
            receive.is_timed = true;
            match (
                envelope.and_then(|got| receive.communicator.address(got.source, got.tag)),
                receive.address,
            ) {
                (Some(address), _) => self.due = emulator.arrival(address, receive.number, true),
                (None, Some(address)) => emulator.withdraw(address, receive.number),
                (None, None) => {}
            }
        }
    }

    /// Waits to learn when a collective ends.
    pub fn time_collective(&mut self, mpi: &Mpi) {
        if let Some((latest, time)) = self.latest.take() {
            let latest = latest.wait(mpi);
            self.due = self.due.max(if self.takes { latest + time } else { 0 });
        }
    }

    /// Whether `due` is final. It does not block.
    pub fn is_timed(&mut self, mpi: &Mpi, emulator: &mut Emulator, request: Handle) -> bool {
        if self
            .receive
            .as_ref()
            .is_some_and(|receive| !receive.is_timed)
        {
            return mpi
                .peek(request)
                .map(|envelope| self.time_receive(emulator, envelope))
                .is_some();
        }
        let is_known = self
            .latest
            .as_ref()
            .is_none_or(|(latest, _)| latest.is_known(mpi));
        is_known.then(|| self.time_collective(mpi)).is_some()
    }
}

#[derive(Default)]
pub struct Requests {
    pub pending: RequestMap<Pending>,
    pub persistent: FxHashMap<Handle, Transfer>,
    /// The numbers of the nonblocking receives that have no wildcard, in order.
    posted: FxHashMap<Address, VecDeque<u64>>,
    count: u64,
}

impl Requests {
    pub fn next_number(&mut self) -> u64 {
        self.count += 1;
        self.count
    }

    pub fn add(&mut self, request: Handle, pending: Pending) {
        if let Some(Receive {
            address: Some(address),
            number,
            ..
        }) = pending.receive
        {
            self.posted.entry(address).or_default().push_back(number);
        }
        self.pending.add(request, pending);
    }

    /// Ends a receive, and returns how many of those that were posted before it have not ended.
    pub fn overtaken(&mut self, address: Address, number: u64) -> u32 {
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
