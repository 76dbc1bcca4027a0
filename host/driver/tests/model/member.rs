//! The real engine, running a program and checked for faults.

use std::time::Duration;

use netfold_driver::{Call, CallData, CallSpec, Engine, Mismatch, RetryTiming, Tuning};
use netfold_wire::codec::Element;
use netfold_wire::control::MemberConfig;
use netfold_wire::frame::BEAT;
use netfold_wire::{Label, Op, Station};

use crate::cell::{FIRST_ROUND, Packet};
use crate::group::{Group, Returning};

#[derive(Clone, Copy)]
pub enum Collective {
    Barrier,
    Bcast { root: usize, rounds: usize },
    Reduce { root: usize, rounds: usize },
    Allreduce { rounds: usize },
}

impl Collective {
    /// The last round is not full.
    fn bytes(self) -> usize {
        match self {
            Self::Barrier => 0,
            Self::Bcast { rounds, .. }
            | Self::Reduce { rounds, .. }
            | Self::Allreduce { rounds } => rounds * BEAT - 3,
        }
    }

    fn spec(self, rank: usize) -> CallSpec {
        let bytes = self.bytes();
        match self {
            Self::Barrier => CallSpec::barrier(),
            Self::Bcast { root, .. } => {
                CallSpec::broadcast(root, bytes, (rank != root).then_some(0..bytes))
            }
            Self::Reduce { root, .. } => {
                let takes = 0..if rank == root { bytes } else { 0 };
                CallSpec::fold(Op::Sum, Element::U8, bytes, takes).to_root(root)
            }
            Self::Allreduce { .. } => CallSpec::fold(Op::Sum, Element::U8, bytes, 0..bytes),
        }
    }
}

/// Differs between calls, ranks and rounds.
fn input(call: usize, rank: usize, byte: usize) -> u8 {
    (1 + 29 * call + 71 * rank + byte + 5 * (byte / BEAT)) as u8
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fault {
    WrongBytes,
    Mismatch,
    PastWindow,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Enter,
    Receive(Packet),
    TimeOut,
    Transmit,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Member {
    rank: usize,
    pub engine: Engine,
    /// The clock, which moves only by jumping to the deadline at each time-out.
    now: Duration,
    buffer: Vec<u8>,
    /// How many calls the member has entered, and how many it has returned from.
    pub entered: usize,
    pub returned: usize,
    /// A bit for each round whose result the engine has taken.
    pub results: u32,
    pub fault: Option<Fault>,
}

impl Member {
    pub fn new(group: &Group, rank: usize) -> Self {
        let config = MemberConfig {
            group: 7,
            station: Station {
                mac: [2; 6],
                ip: 0.into(),
            },
            sender: Label(rank as u32),
            result: group.root(),
            window: group.window,
            hops: 1,
            first_round: FIRST_ROUND,
        };
        let timing = RetryTiming {
            least: group.timeout,
            most: group.timeout,
            longest: group.timeout,
        };
        let tuning = Tuning {
            join_ahead: true,
            payload: Some(BEAT),
        };
        let engine = Engine::new(config, timing, tuning);
        Self {
            rank,
            engine: match group.returning {
                Returning::Settled => engine,
                returning => engine.returning_early(returning == Returning::WithCopies),
            },
            now: Duration::ZERO,
            buffer: Vec::new(),
            entered: 0,
            returned: 0,
            results: 0,
            fault: None,
        }
    }

    pub fn is_in_call(&self) -> bool {
        self.returned < self.entered
    }

    /// Between calls, and after the last, a member sends and receives only while it owes a round.
    pub fn is_active(&self) -> bool {
        self.is_in_call() || !self.engine.is_settled()
    }

    pub fn handle(&mut self, group: &Group, event: Event, sent: &mut Vec<Packet>) {
        let (index, next) = (self.returned, group.program.get(self.returned).copied());
        let is_possible = match event {
            Event::Enter => !self.is_in_call() && next.is_some(),
            _ => self.is_active(),
        };
        if self.fault.is_some() || !is_possible {
            return;
        }
        self.entered += usize::from(event == Event::Enter);
        let current = next.filter(|_| self.is_in_call());
        let collective = current.unwrap_or(Collective::Barrier);
        let spec = collective.spec(self.rank);
        if event == Event::Enter {
            self.buffer = (0..spec.bytes)
                .map(|i| input(index, self.rank, i))
                .collect();
        }
        let mut call = Call::new(spec.clone(), CallData::InPlace(&mut self.buffer));
        let outcome = match event {
            Event::Enter => self.engine.begin(self.now, &mut call),
            Event::Receive(packet) => {
                let is_news = (self.engine).handle_result(self.now, &packet.frame(), &mut call);
                let is_result = !packet.header.is_direct_copy();
                is_news.map(|is_news| {
                    self.results |= u32::from(is_news && is_result) << packet.round()
                })
            }
            Event::TimeOut => {
                self.now = self.engine.poll_timeout().unwrap_or(self.now);
                self.engine.handle_timeout(self.now);
                Ok(())
            }
            Event::Transmit => Ok(()),
        };
        if let Err(Mismatch) = outcome {
            self.fault = Some(Fault::Mismatch);
            return;
        }
        if group.batches && matches!(event, Event::Receive(_)) {
            return;
        }
        let is_due = self.engine.must_send();
        while is_due && let Some(packet) = self.engine.poll_frame(self.now, &call).map(Packet::new)
        {
            let before = packet.round().checked_sub(group.window.into());
            if before.is_some_and(|round| self.results >> round & 1 == 0) {
                self.fault = Some(Fault::PastWindow);
            }
            sent.push(packet);
        }
        if current.is_some() && self.engine.is_done() {
            self.engine.finish(&call);
            let expected = spec.takes.clone().map(|i| match collective {
                Collective::Bcast { root, .. } => input(index, root, i),
                _ => (0..group.members())
                    .map(|rank| input(index, rank, i))
                    .fold(0, u8::wrapping_add),
            });
            // The buffer is gone once the call has returned.
            if !expected.eq(std::mem::take(&mut self.buffer).drain(spec.takes)) {
                self.fault = Some(Fault::WrongBytes);
            }
            self.returned += 1;
        }
    }
}
