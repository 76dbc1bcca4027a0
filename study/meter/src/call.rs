//! One of the program's calls, from its entry until it may return.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use netfold_abi::{Direction, Envelope, Handle, Handles, Mpi, Transfer};
use netfold_trace::{CollectiveCall, DataFlow, Event, Message, Nanos};
use netfold_wire::Collective;

use crate::clock::now;
use crate::communicators::Communicator;
use crate::emulator::last_entry::LastEntry;
use crate::meter::{Meter, State};
use crate::requests::{Pending, Receive};
use crate::tracer::Moment;

/// A wait that ends later than it should by a twentieth of its length, and by this much, has overrun.
const LEAST_OVERRUN: Nanos = 1000;

thread_local! {
    /// What MPI or another wrapper calls meanwhile is part of the same call.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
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
    entered: Moment,
    pub events: Vec<Event>,
    /// It is a poll that found nothing.
    pub is_fruitless: bool,
    due: Nanos,
    takes: bool,
}

impl InterceptedCall {
    pub fn begin(name: &'static str) -> Option<Self> {
        let meter = Meter::get().filter(|_| !INSIDE.replace(true))?;
        let entered = Moment::now(meter.clock);
        Some(Self {
            meter,
            mpi: meter.mpi,
            name,
            entered,
            events: Vec::new(),
            is_fruitless: false,
            due: 0,
            takes: false,
        })
    }

    /// Runs `body` as one of the program's calls, or `unmetered` within another call and where no meter runs.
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

    /// Ties what a nonblocking call has started to its request, and passes the call's code on.
    pub fn keep(&self, pending: Pending, request: Handles, code: c_int) -> c_int {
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

    /// To be called before the real send or receive begins.
    pub fn start(&mut self, transfer: Transfer, blocking: bool) -> Pending {
        let Some(communicator) = self.communicator(transfer.comm) else {
            return Pending::default();
        };
        let address = communicator.address(transfer.peer, transfer.tag);
        let State {
            requests, emulator, ..
        } = &mut *self.meter.state();
        let number = requests.next_number();
        match (transfer.direction, address) {
            // MPICH leaves the status of such a receive as it was.
            (Direction::Receive, _) if transfer.peer == self.mpi.constants.proc_null => {
                Pending::default()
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
                Pending {
                    receive,
                    takes: true,
                    ..Pending::default()
                }
            }
            (Direction::Send { bytes, synchronous }, Some((peer, channel))) => {
                let (message, request) = (
                    Message {
                        peer,
                        channel,
                        bytes,
                    },
                    (!blocking).then_some(number as u32),
                );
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
                Pending {
                    due,
                    takes: synchronous,
                    traced: request,
                    ..Pending::default()
                }
            }
            (Direction::Send { .. }, None) => Pending::default(),
        }
    }

    /// Likewise for a collective.
    pub fn start_collective(
        &mut self,
        comm: Handle,
        blocking: bool,
        arguments: impl FnOnce(&Communicator) -> CollectiveSize,
    ) -> Pending {
        let Some(communicator) = self.communicator(comm) else {
            return Pending::default();
        };
        let CollectiveSize {
            collective,
            root,
            bytes,
            offloadable,
        } = arguments(&communicator);
        let Some((world_root, _)) = communicator.address(root, 0) else {
            return Pending::default();
        };
        let meeting = CollectiveCall {
            collective,
            communicator: communicator.id,
            number: communicator.collectives.fetch_add(1, Ordering::Relaxed),
            ranks: communicator.members.len() as u32,
            root: world_root,
            bytes,
            offloadable,
        };
        let (flow, is_root, mut state) = (
            DataFlow::of(collective),
            root == communicator.rank,
            self.meter.state(),
        );
        let request = (!blocking).then(|| state.requests.next_number() as u32);
        self.events.push(Event::Collective { meeting, request });
        let part = (state.emulator.as_mut())
            .map(|e| e.collective(self.entered.wall, &meeting, flow.gives(is_root)));
        drop(state);
        Pending {
            due: part.as_ref().map_or(0, |part| part.released),
            takes: flow.takes(is_root),
            traced: request,
            receive: None,
            latest: part.map(|part| {
                (
                    LastEntry::start(self.mpi, flow, root, comm, part.start),
                    part.time,
                )
            }),
        }
    }

    /// To be called once the real one has completed. `envelope` is asked of a receive alone.
    pub fn finish(&mut self, mut pending: Pending, envelope: impl FnOnce() -> Option<Envelope>) {
        self.events.extend(pending.traced.map(Event::Wait));
        pending.time_collective(self.mpi);
        if let Some(receive) = &pending.receive {
            let envelope = envelope();
            let matched = envelope.and_then(|got| {
                Some((
                    receive.communicator.address(got.source, got.tag)?,
                    got.bytes,
                ))
            });
            let mut state = self.meter.state();
            let address = receive.address.or(matched.map(|(address, _)| address));
            let earlier = address.map_or(0, |address| {
                state.requests.overtaken(address, receive.number)
            });
            if let Some(((peer, channel), bytes)) = matched {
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
        self.delay(pending.due, pending.takes);
    }

    pub fn delay(&mut self, due: Nanos, takes: bool) {
        (self.due, self.takes) = (self.due.max(due), self.takes || takes);
    }

    /// Whether the emulated network lets a request complete within this time from now.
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

    /// When a message that was probed arrives.
    pub fn arrival(&self, comm: Handle, envelope: Option<Envelope>) -> Nanos {
        let State {
            communicators,
            emulator,
            ..
        } = &mut *self.meter.state();
        let address = envelope.and_then(|got| {
            communicators
                .get(self.mpi, comm)?
                .address(got.source, got.tag)
        });
        emulator
            .as_mut()
            .zip(address)
            .map_or(0, |(emulator, address)| {
                emulator.arrival(address, u64::MAX, false)
            })
    }

    pub fn end(self) {
        let left = if self.due > 0 {
            self.meter.hold_until(self.due)
        } else {
            0
        };
        let mut state = self.meter.state();
        if let Some(emulator) = state.emulator.as_mut() {
            if self.takes || self.due > 0 {
                emulator.set_lag(if self.takes { 0 } else { left - self.due });
            }
            if !self.takes {
                emulator.collect();
            }
        }
        if let Some(wait) = self
            .due
            .checked_sub(self.entered.wall)
            .filter(|_| self.takes)
        {
            state.summary.waits += 1;
            state.summary.overruns += u64::from(left - self.due > LEAST_OVERRUN.max(wait / 20));
        }
        let events = (!self.is_fruitless).then_some(&self.events[..]);
        state.trace(|tracer| tracer.write(self.name, self.entered, events));
        INSIDE.set(false);
    }
}
