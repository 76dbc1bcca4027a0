//! One intercepted MPI call, from its entry until the emulated network lets it return.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use netfold_abi::{Direction, Envelope, Handle, Handles, Mpi, Transfer};
use netfold_trace::{CollectiveCall, DataFlow, Event, Message, Nanos, Record};
use netfold_wire::Collective;

use crate::clock::now;
use crate::communicators::Communicator;
use crate::emulator::last_entry::LastEntry;
use crate::meter::{Meter, State};
use crate::requests::{PendingOp, Receive};
use crate::tracer::Timestamp;

/// A wait counts as an overrun if it ends late by more than this time and by more than a twentieth of its length.
const MIN_OVERRUN: Nanos = 1000;

thread_local! {
    /// Set during an intercepted call. MPI functions that the library or another wrapper calls meanwhile are part of
    /// that call.
    static IN_CALL: Cell<bool> = const { Cell::new(false) };
}

/// What a trace records of a collective's arguments.
pub struct CollectiveSize {
    pub collective: Collective,
    pub root: c_int,
    pub bytes: u64,
    pub offloadable: bool,
}

pub struct InterceptedCall {
    pub meter: &'static Meter,
    pub mpi: &'static Mpi,
    name: &'static str,
    entered: Timestamp,
    pub events: Vec<Event>,
    /// The communicator that the call has made or freed.
    pub comm_record: Option<Record>,
    /// The call is a Test or a probe that found nothing.
    pub is_empty_poll: bool,
    /// When the call may return, or 0 for at once.
    due: Nanos,
    /// Whether `due` depends on another rank.
    awaits_peer: bool,
}

impl InterceptedCall {
    pub fn begin(name: &'static str) -> Option<Self> {
        let meter = Meter::get().filter(|_| !IN_CALL.replace(true))?;
        Some(Self {
            meter,
            mpi: meter.mpi,
            name,
            entered: Timestamp::now(meter.clock),
            events: Vec::new(),
            comm_record: None,
            is_empty_poll: false,
            due: 0,
            awaits_peer: false,
        })
    }

    /// Runs `body` as a metered call. Runs `unmetered` instead if the call is nested in another, or no meter is
    /// running.
    pub fn run(
        name: &'static str,
        unmetered: impl FnOnce() -> c_int,
        body: impl FnOnce(&mut Self) -> c_int,
    ) -> c_int {
        Self::begin(name).map_or_else(unmetered, |mut call| {
            let code = body(&mut call);
            call.end();
            code
        })
    }

    /// Stores a nonblocking operation under its request, if `code` means success. Returns `code`.
    pub fn track_request(&self, pending: PendingOp, request: Handles, code: c_int) -> c_int {
        if code == 0 {
            (self.meter.state().requests).add(self.mpi.handle(request, 0), pending);
        }
        code
    }

    pub fn communicator(&self, comm: Handle) -> Option<Arc<Communicator>> {
        let mut state = self.meter.state();
        let found = state.communicators.get(self.mpi, comm);
        state.summary.unmetered += u64::from(found.is_none());
        found
    }

    /// Records the start of a send or a receive. Call this before the real operation begins.
    pub fn start(&mut self, transfer: Transfer, blocking: bool) -> PendingOp {
        let Some(communicator) = self.communicator(transfer.comm) else {
            return PendingOp::default();
        };
        let address = communicator.address(transfer.peer, transfer.tag);
        let State {
            requests, emulator, ..
        } = &mut *self.meter.state();
        let number = requests.next_number();
        match (transfer.direction, address) {
            // MPICH leaves the status of such a receive as it was.
            (Direction::Receive, _) if transfer.peer == self.mpi.constants.proc_null => {
                PendingOp::default()
            }
            (Direction::Receive, _) => {
                if let Some((emulator, address)) = emulator.as_mut().zip(address) {
                    emulator.post(address, number);
                }
                let receive = Some(Receive {
                    communicator,
                    number,
                    address,
                    is_timed: false,
                });
                PendingOp {
                    receive,
                    awaits_peer: true,
                    ..PendingOp::default()
                }
            }
            (Direction::Send { bytes, synchronous }, Some((peer, channel))) => {
                let message = Message {
                    peer,
                    channel,
                    bytes,
                };
                let request = (!blocking).then_some(number as u32);
                self.events.push(Event::Send {
                    message,
                    synchronous,
                    request,
                });
                let due = emulator
                    .as_mut()
                    .map_or(Ok(0), |e| e.send(self.entered.wall, message, synchronous));
                let due = due.unwrap_or_else(|cause| {
                    netfold_abi::exit(format!("cannot emulate a message to rank {peer}: {cause}"))
                });
                PendingOp {
                    due,
                    awaits_peer: synchronous,
                    trace_request: request,
                    ..PendingOp::default()
                }
            }
            (Direction::Send { .. }, None) => PendingOp::default(),
        }
    }

    /// Records the start of a collective. Call this before the real collective begins.
    pub fn start_collective(
        &mut self,
        comm: Handle,
        blocking: bool,
        arguments: impl FnOnce(&Communicator) -> CollectiveSize,
    ) -> PendingOp {
        let Some(communicator) = self.communicator(comm) else {
            return PendingOp::default();
        };
        let size = arguments(&communicator);
        let Some((world_root, _)) = communicator.address(size.root, 0) else {
            return PendingOp::default();
        };
        let call = CollectiveCall {
            collective: size.collective,
            communicator: communicator.id,
            number: communicator.collectives.fetch_add(1, Ordering::Relaxed),
            ranks: communicator.members.len() as u32,
            root: world_root,
            bytes: size.bytes,
            offloadable: size.offloadable,
        };
        let flow = DataFlow::of(size.collective);
        let is_root = size.root == communicator.rank;
        let mut state = self.meter.state();
        let request = (!blocking).then(|| state.requests.next_number() as u32);
        self.events.push(Event::Collective {
            meeting: call,
            request,
        });
        let timing = (state.emulator.as_mut())
            .map(|e| e.collective(self.entered.wall, &call, flow.sends(is_root)));
        drop(state);
        let last_entry = |time| LastEntry::start(self.mpi, flow, size.root, comm, time);
        PendingOp {
            due: timing.as_ref().map_or(0, |timing| timing.released),
            awaits_peer: flow.receives(is_root),
            trace_request: request,
            receive: None,
            last_entry: timing.map(|timing| (last_entry(timing.start), timing.duration)),
        }
    }

    /// Records the end of an operation that MPI has completed. `envelope` is called only for a receive.
    pub fn finish(&mut self, mut pending: PendingOp, envelope: impl FnOnce() -> Option<Envelope>) {
        self.events.extend(pending.trace_request.map(Event::Wait));
        pending.time_collective(self.mpi);
        if let Some(receive) = &pending.receive {
            let envelope = envelope();
            let matched = envelope.and_then(|got| receive.communicator.source(got));
            let mut state = self.meter.state();
            let address = receive.address.or(matched);
            let earlier = address.map_or(0, |address| {
                state.requests.remove_posted(address, receive.number)
            });
            if let Some(((peer, channel), Envelope { bytes, .. })) = matched.zip(envelope) {
                self.events
                    .extend((earlier > 0).then_some(Event::Overtake(earlier)));
                self.events.push(Event::Receive(Message {
                    peer,
                    channel,
                    bytes,
                }));
            }
            if let Some(emulator) = &mut state.emulator {
                pending.time_receive(emulator, envelope);
            }
        }
        self.delay(pending.due, pending.awaits_peer);
    }

    /// Keeps the call from returning before `due`.
    pub fn delay(&mut self, due: Nanos, awaits_peer: bool) {
        (self.due, self.awaits_peer) = (self.due.max(due), self.awaits_peer || awaits_peer);
    }

    /// Whether the emulated network lets a request complete no later than `within` from now.
    pub fn is_due(&self, request: Handle, within: Nanos) -> bool {
        let State {
            requests, emulator, ..
        } = &mut *self.meter.state();
        (emulator.as_mut().zip(requests.pending.first(request))).is_none_or(
            |(emulator, pending)| {
                pending.is_timed(self.mpi, emulator, request) && pending.due <= now() + within
            },
        )
    }

    /// When a probed message arrives on the emulated network.
    pub fn arrival(&self, comm: Handle, envelope: Option<Envelope>) -> Nanos {
        let State {
            communicators,
            emulator,
            ..
        } = &mut *self.meter.state();
        let address = envelope.and_then(|got| communicators.get(self.mpi, comm)?.source(got));
        match (emulator, address) {
            (Some(emulator), Some(address)) => emulator.arrival(address, u64::MAX, false),
            _ => 0,
        }
    }

    /// Waits until the call is due, and then counts and traces it.
    pub fn end(self) {
        let returned = if self.due > 0 {
            self.meter.hold_until(self.due)
        } else {
            0
        };
        let mut state = self.meter.state();
        if let Some(emulator) = state.emulator.as_mut() {
            if self.awaits_peer {
                emulator.set_lag(0);
            } else {
                if self.due > 0 {
                    emulator.set_lag(returned - self.due);
                }
                emulator.drain_inbox();
            }
        }
        if self.awaits_peer && self.due >= self.entered.wall {
            let wait = self.due - self.entered.wall;
            state.summary.waits += 1;
            state.summary.overruns += u64::from(returned - self.due > MIN_OVERRUN.max(wait / 20));
        }
        let events = (!self.is_empty_poll).then_some(&self.events[..]);
        state.trace(|tracer| tracer.write(self.name, self.entered, events, self.awaits_peer));
        (self.comm_record).inspect(|record| state.trace(|tracer| tracer.add(record)));
        IN_CALL.set(false);
        crate::clock::resume();
    }
}
