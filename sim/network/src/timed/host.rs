//! A host of one core, which runs the driver's engine in the loop that `Member` runs it in.

use std::collections::BTreeMap;
use std::time::Duration;

use netfold_driver::socket::BATCH;
use netfold_driver::{Call, Engine, Mismatch};
use netfold_wire::Frame;

use super::link::{Journey, Link, Packet};
use super::{Conditions, Picos, picos};

/// What the ranks do.
pub trait Program {
    /// Readies the rank's next call, and returns how long it works first. `None` after its last.
    fn prepare(&mut self, rank: usize) -> Option<Picos>;
    /// The call that was readied.
    fn call(&mut self, rank: usize) -> Call<'_>;
    /// The call has returned.
    fn finish(&mut self, rank: usize);
    /// If the calls are nonblocking.
    fn overlap(&self) -> Option<Overlap>;
}

/// A rank hands each call to a thread, which costs it one system call. It computes, and then waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overlap {
    pub compute: Picos,
    /// The thread has a core of its own. Otherwise its time is taken from the rank's.
    pub spare_core: bool,
}

#[derive(Clone, Copy)]
enum Phase {
    Prepare,
    Begin,
    Transmit,
    Receive,
    Ended,
}

pub struct Host {
    rank: usize,
    pub engine: Engine,
    phase: Phase,
    /// When the core has paid for all that it has done.
    pub free_at: Picos,
    /// When it last got a result, or began a call.
    pub active_at: Picos,
    /// When the rank would end its computing, and what the call has cost since it began that.
    computed_at: Picos,
    spent: Picos,
    /// What all its sends and receives have cost.
    pub busy: Picos,
    /// By time and serial number.
    pub inbox: BTreeMap<(Picos, u64), Packet>,
    pub journey: Journey,
    link: Link,
}

fn duration(time: Picos) -> Duration {
    Duration::from_nanos(time / 1000)
}

impl Host {
    pub fn new(rank: usize, engine: Engine) -> Self {
        Self {
            rank,
            engine,
            phase: Phase::Prepare,
            free_at: 0,
            active_at: 0,
            computed_at: 0,
            spent: 0,
            busy: 0,
            inbox: BTreeMap::new(),
            journey: Journey::default(),
            link: Link::default(),
        }
    }

    fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended)
    }

    /// Goes on until something takes time, and returns when to run next.
    pub fn run(
        &mut self,
        conditions: &Conditions,
        now: Picos,
        program: &mut impl Program,
        sent: &mut Vec<Packet>,
    ) -> Result<Option<Picos>, Mismatch> {
        if !self.has_ended() {
            self.free_at = self.free_at.max(now);
        }
        while self.free_at <= now {
            self.phase = match self.phase {
                Phase::Prepare => program.prepare(self.rank).map_or(Phase::Ended, |work| {
                    self.free_at += work;
                    if let Some(Overlap { compute, .. }) = program.overlap() {
                        self.free_at += conditions.call_cost;
                        (self.computed_at, self.spent) = (self.free_at + compute, 0);
                    }
                    self.active_at = self.free_at;
                    Phase::Begin
                }),
                Phase::Begin => {
                    self.engine
                        .begin(duration(now), &mut program.call(self.rank))?;
                    Phase::Transmit
                }
                Phase::Transmit => {
                    self.transmit(conditions, now, &program.call(self.rank), sent);
                    if self.engine.is_done() {
                        if let Some(Overlap { spare_core, .. }) = program.overlap() {
                            let taken = if spare_core { 0 } else { self.spent };
                            self.free_at = self.free_at.max(self.computed_at + taken);
                        }
                        program.finish(self.rank);
                        Phase::Prepare
                    } else {
                        Phase::Receive
                    }
                }
                Phase::Receive => {
                    if !self.receive(conditions, now, &mut program.call(self.rank))? {
                        let deadline = self.engine.poll_timeout().map(picos);
                        if let Some(deadline) = deadline.filter(|&deadline| deadline > now) {
                            let arrival = self.inbox.keys().next().map(|key| key.0);
                            return Ok(Some(arrival.map_or(deadline, |at| at.min(deadline))));
                        }
                        self.engine.handle_timeout(duration(now));
                    }
                    Phase::Transmit
                }
                Phase::Ended => return Ok(None),
            };
        }
        Ok(Some(self.free_at))
    }

    /// Frames leave as they are paid for.
    fn transmit(
        &mut self,
        conditions: &Conditions,
        now: Picos,
        call: &Call,
        sent: &mut Vec<Packet>,
    ) {
        let station = self.engine.seat().station;
        for count in 1..=BATCH {
            let Some(frame) = self.engine.poll_transmit(duration(now), call) else {
                break;
            };
            self.free_at = now + conditions.cost(count);
            let packet = Packet {
                at: self.free_at + conditions.host_to_wire,
                frame: frame.to_vec(station),
                journey: self.journey,
            };
            sent.push(self.link.carry(conditions, packet));
        }
        self.pay(self.free_at - now);
    }

    fn pay(&mut self, cost: Picos) {
        self.spent += cost;
        self.busy += cost;
    }

    /// Takes what had arrived when the call began, and returns whether there was anything.
    fn receive(
        &mut self,
        conditions: &Conditions,
        now: Picos,
        call: &mut Call,
    ) -> Result<bool, Mismatch> {
        let count = self
            .inbox
            .keys()
            .take(BATCH)
            .take_while(|key| key.0 <= now)
            .count();
        if count > 0 {
            self.free_at = now + conditions.cost(count);
            self.pay(conditions.cost(count));
        }
        for (_, packet) in std::iter::from_fn(|| self.inbox.pop_first()).take(count) {
            if let Ok(frame) = Frame::parse(&packet.frame)
                && self
                    .engine
                    .handle_frame(duration(self.free_at), &frame, call)?
            {
                (self.journey, self.active_at) = (packet.journey, self.free_at);
            }
        }
        Ok(count > 0)
    }
}
