//! One intercepted MPI call, from its entry until the emulated network lets it return.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use netfold_abi::{Direction, Envelope, Handle, Handles, Mpi, Transfer};
use netfold_trace::{CollectiveCall, DataFlow, Event, Message, Nanos, Record, Shape};
use netfold_wire::Collective;

use crate::clock::now;
use crate::communicators::{Communicator, hash};
use crate::meter::{Meter, State};
use crate::requests::{AwaitedStarts, PendingOp, Receive};
use crate::tracer::Timestamp;

/// A wait counts as an overrun if it ends late by more than this time and by more than a twentieth of its length.
const MIN_OVERRUN: Nanos = 1000;

thread_local! {
    /// The innermost call that this thread is in.
    static IN_CALL: Cell<Option<OuterCall>> = const { Cell::new(None) };
}

/// A call in which MPI may run a callback of the program's, which may make calls of its own.
#[derive(Clone, Copy)]
struct OuterCall {
    name: &'static str,
    /// When the outermost call began.
    work_ended: Timestamp,
    /// The time that calls within this one have taken.
    nested: Nanos,
}

impl OuterCall {
    /// Whether a call within this one is the program's. If not, it is how a wrapper or the library does this one.
    fn has_called_back(self) -> bool {
        !netfold_abi::has_wrapper_behind() && self.name != "Sendrecv_replace" && !Meter::is_locked()
    }
}

/// What a trace records of a collective's arguments.
#[derive(Clone, Copy)]
pub struct CollectiveSize {
    pub collective: Collective,
    pub root: c_int,
    pub bytes: u64,
    pub offloadable: bool,
    pub shape: Option<Shape>,
}

pub struct InterceptedCall {
    pub meter: &'static Meter,
    pub mpi: &'static Mpi,
    name: &'static str,
    entered: Timestamp,
    outer: Option<OuterCall>,
    records: Vec<Record>,
    /// The call is a Test or a probe that found nothing.
    pub is_empty_poll: bool,
    /// When the call may return, or 0 for at once.
    due: Nanos,
    /// Whether `due` depends on another rank.
    awaits_peer: bool,
}

impl InterceptedCall {
    pub fn begin(name: &'static str) -> Option<Self> {
        let outer = IN_CALL.get();
        let meter = Meter::get().filter(|_| outer.is_none_or(OuterCall::has_called_back))?;
        let entered = Timestamp::now(meter.clock);
        let work_ended = outer.map_or(entered, |outer| outer.work_ended);
        IN_CALL.set(Some(OuterCall {
            name,
            work_ended,
            nested: 0,
        }));
        Some(Self {
            meter,
            mpi: meter.mpi,
            name,
            entered,
            outer,
            records: Vec::new(),
            is_empty_poll: false,
            due: 0,
            awaits_peer: false,
        })
    }

    /// Runs `body` as a metered call. Runs `unmetered` instead if the call is part of another, or no meter is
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

    pub fn record(&mut self, record: Option<impl Into<Record>>) {
        self.records.extend(record.map(Into::into));
    }

    /// Takes the operation of a request that MPI has completed. MPI may already have given a handle that the outer call has
    /// completed to a callback's request.
    pub fn take_pending(&self, request: Handle) -> Option<PendingOp> {
        let pending = &mut self.meter.state().requests.pending;
        match self.outer {
            Some(_) => pending.take_last(request),
            None => pending.take(request),
        }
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
        state.summary.unmetered += u64::from(found.is_none() && !self.mpi.is_null(comm));
        found
    }

    /// Records the start of a send or a receive. Call this before the real operation begins.
    pub fn start(&mut self, transfer: Transfer, blocking: bool) -> PendingOp {
        let (
            Transfer {
                buffer, peer, tag, ..
            },
            constants,
        ) = (transfer, &self.mpi.constants);
        let is_valid = |comm: &Arc<Communicator>| {
            (buffer.count() == 0 || self.mpi.accepts(&buffer))
                && (tag >= 0 || tag == constants.any_tag)
                && ((peer as usize) < comm.members.len() || peer == constants.any_source)
        };
        let Some(communicator) = self.communicator(transfer.comm).filter(is_valid) else {
            return PendingOp::default();
        };
        let address = communicator.address(transfer.peer, transfer.tag);
        let State {
            requests, emulator, ..
        } = &mut *self.meter.state();
        let number = requests.next_number();
        match (transfer.direction, address) {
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
                self.records.push(Record::Event(Event::Send {
                    message,
                    synchronous,
                    request,
                }));
                let due = emulator
                    .as_mut()
                    .map_or(Ok(0), |e| e.send(self.entered.wall, message, synchronous));
                let due = due.unwrap_or_else(|cause| cannot_reach(peer, cause));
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

    /// Records the start of a collective. Call this once MPI has taken the real one, as a call that fails has no number.
    pub fn start_collective(
        &mut self,
        comm: &Communicator,
        blocking: bool,
        size: CollectiveSize,
    ) -> PendingOp {
        let Some((world_root, _)) = comm.address(size.root, 0) else {
            return PendingOp::default();
        };
        let call = CollectiveCall {
            collective: size.collective,
            communicator: comm.id,
            number: comm.collectives.fetch_add(1, Ordering::Relaxed),
            ranks: comm.members.len() as u32,
            root: world_root,
            bytes: size.bytes,
            offloadable: size.offloadable,
        };
        let (flow, is_root) = (DataFlow::of(size.collective), size.root == comm.rank);
        let mut state = self.meter.state();
        let mut pending = PendingOp {
            awaits_peer: flow.receives(is_root),
            trace_request: (!blocking).then(|| state.requests.next_number() as u32),
            ..PendingOp::default()
        };
        self.record(size.shape.map(Record::Shape));
        self.record(Some(Event::Collective {
            meeting: call,
            request: pending.trace_request,
        }));
        let Some(emulator) = &mut state.emulator else {
            return pending;
        };
        let timing = emulator.collective(self.entered.wall, &call, flow.sends(is_root));
        let (key, own) = (
            hash((call.communicator, call.number)),
            comm.members[comm.rank as usize],
        );
        let peers = || comm.members.iter().copied().filter(|&peer| peer != own);
        for peer in peers().filter(|&peer| flow.sends(is_root) && flow.receives(peer == world_root))
        {
            (emulator.announce_start(peer, key, timing.start))
                .unwrap_or_else(|cause| cannot_reach(peer, cause));
        }
        pending.due = timing.released;
        if pending.awaits_peer {
            let (peers, duration) = (
                peers()
                    .filter(|&peer| flow.sends(peer == world_root))
                    .count(),
                timing.duration,
            );
            pending.due = pending.due.max(timing.start + duration);
            pending.awaited_starts = Some(AwaitedStarts {
                key,
                peers,
                duration,
            });
        }
        pending
    }

    /// Records the end of an operation that MPI has completed. `envelope` is called only for a receive.
    pub fn finish(&mut self, mut pending: PendingOp, envelope: impl FnOnce() -> Option<Envelope>) {
        self.record(pending.trace_request.map(Event::Wait));
        let (meter, mut is_timed) = (self.meter, |emulator: &mut _| {
            pending.time_collective(emulator)
        });
        while meter.emulates && !meter.state().emulator.as_mut().is_none_or(&mut is_timed) {
            meter.idle();
        }
        if let Some(receive) = &pending.receive {
            let envelope = envelope();
            let matched = envelope.and_then(|got| receive.communicator.source(got));
            let mut state = self.meter.state();
            let address = receive.address.or(matched);
            let earlier = address.map_or(0, |address| {
                state.requests.remove_posted(address, receive.number)
            });
            if let Some(((peer, channel), Envelope { bytes, .. })) = matched.zip(envelope) {
                self.record((earlier > 0).then_some(Event::Overtake(earlier)));
                self.record(Some(Event::Receive(Message {
                    peer,
                    channel,
                    bytes,
                })));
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
        let records = (!self.is_empty_poll).then_some(&self.records[..]);
        let with_this_call = |outer: OuterCall| OuterCall {
            nested: outer.nested + now() - self.entered.wall,
            ..outer
        };
        if let Some(own) = IN_CALL.replace(self.outer.map(with_this_call)) {
            let times = [own.work_ended, self.entered.later_by(own.nested)];
            state.trace(|tracer| tracer.write(self.name, times, records, self.awaits_peer));
        }
        crate::clock::resume();
    }
}

fn cannot_reach(peer: u32, cause: std::io::Error) -> ! {
    netfold_abi::exit(format!("cannot emulate a message to rank {peer}: {cause}"))
}
