//! Hosts, links and the RTL in one process, on virtual time. The same seed gives the same run.

mod card;
mod conditions;
mod host;
mod link;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::time::Duration;

use netfold_controller::topology::Peer;
use netfold_controller::{Client, Controller, Service, Topology};
use netfold_driver::{Engine, Mismatch, Timing, Tuning};
use netfold_wire::control::{Reply, Request, Width};
use netfold_wire::registers::{Counter, Registers};

use self::card::TimedCard;
pub use self::conditions::{Conditions, Picos, micros, picos, serialize_micros};
use self::host::Host;
pub use self::host::{Overlap, Program};
use self::link::Packet;
pub use self::link::Trace;
use crate::{Faults, Saboteur, SharedCard};

/// The longest that a reordered frame is held: four full frames at 10 Gb/s.
const LONGEST_DELAY: Duration = Duration::from_micros(5);
/// A hundred retries at the longest time-out.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Card(#[from] io::Error),
    #[error("the group was not set up: {0}")]
    Refused(String),
    #[error(transparent)]
    Mismatch(#[from] Mismatch),
    #[error("no rank got a result for 10 simulated seconds: too few frames get through")]
    Stalled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// When the last rank returned from its last call.
    pub time: Picos,
    /// Where that rank's time went.
    pub trace: Trace,
    /// Summed over the cards' registers.
    pub folds: u64,
    /// Frames that hosts sent again.
    pub resent: u64,
    /// Frames that a stalled port had no room for.
    pub overflowed: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    Host(usize),
    Card(usize),
}

/// When each node runs next. An entry that an earlier one has replaced stays in the heap.
struct Agenda {
    heap: BinaryHeap<Reverse<(Picos, Node)>>,
    hosts: Vec<Option<Picos>>,
    cards: Vec<Option<Picos>>,
}

impl Agenda {
    fn due(&mut self, node: Node) -> &mut Option<Picos> {
        match node {
            Node::Host(host) => &mut self.hosts[host],
            Node::Card(card) => &mut self.cards[card],
        }
    }

    fn wake(&mut self, node: Node, at: Picos) {
        if self.due(node).is_none_or(|due| at < due) {
            *self.due(node) = Some(at);
            self.heap.push(Reverse((at, node)));
        }
    }

    fn pop(&mut self) -> Option<(Picos, Node)> {
        loop {
            let Reverse((at, node)) = self.heap.pop()?;
            if self.due(node).take_if(|due| *due == at).is_some() {
                return Some((at, node));
            }
        }
    }
}

/// A fabric with one group, which has a member on every host and is set up at time 0.
pub struct Simulation<'a> {
    topology: &'a Topology,
    conditions: Conditions,
    hosts: Vec<Host>,
    cards: Vec<TimedCard>,
    saboteur: Saboteur,
    agenda: Agenda,
    serial: u64,
}

impl<'a> Simulation<'a> {
    /// `tick` is called now and then, here and in [`Self::run`], for showing progress.
    pub fn new(
        topology: &'a Topology,
        conditions: Conditions,
        faults: Faults,
        width: Width,
        tuning: Tuning,
        mut tick: impl FnMut(),
    ) -> Result<Self, Error> {
        let cards = Vec::from_iter(
            topology
                .cards()
                .iter()
                .inspect(|_| tick())
                .map(|_| SharedCard::default()),
        );
        let mut controller = Controller::new(topology.clone(), cards.clone())?;
        controller.seed(faults.seed);
        let mut ask = |request| controller.handle_request(Client(0), request);
        let refusal = |reply| match reply {
            Reply::NoRoom { message } | Reply::Refused { message } => Error::Refused(message),
            other => Error::Refused(format!("{other:?}")),
        };

        let members = 0..topology.hosts().len() as u32;
        let hosts = members.clone().collect();
        let group = match ask(Request::Open {
            hosts,
            width,
            call: 1,
        }) {
            Reply::Opened { group } => group,
            other => return Err(refusal(other)),
        };
        let hosts = members.map(|member| match ask(Request::Join { group, member }) {
            Reply::Joined(seat) => Ok(Host::new(
                member as usize,
                Engine::new(seat, Timing::default(), tuning),
            )),
            other => Err(refusal(other)),
        });
        Ok(Self {
            topology,
            conditions,
            hosts: hosts.collect::<Result<_, _>>()?,
            saboteur: Saboteur::new(faults, LONGEST_DELAY),
            agenda: Agenda {
                heap: BinaryHeap::new(),
                hosts: vec![None; topology.hosts().len()],
                cards: vec![None; cards.len()],
            },
            cards: cards
                .into_iter()
                .map(|card| TimedCard::new(card, &conditions))
                .collect::<io::Result<_>>()?,
            serial: 0,
        })
    }

    /// Starts all ranks together, and runs until each has made its last call. `tick` gets the time.
    pub fn run(
        mut self,
        program: &mut impl Program,
        mut tick: impl FnMut(Picos),
    ) -> Result<Outcome, Error> {
        let conditions = self.conditions;
        let (mut running, mut active_at) = (self.hosts.len(), 0);
        let (mut from_host, mut from_card) = (Vec::new(), Vec::new());
        (0..running).for_each(|host| self.agenda.wake(Node::Host(host), 0));
        while running > 0 {
            let in_time = |&(now, _): &(Picos, Node)| now <= active_at + picos(PATIENCE);
            let (now, node) = self.agenda.pop().filter(in_time).ok_or(Error::Stalled)?;
            tick(now);
            let next = match node {
                Node::Host(index) => {
                    let host = &mut self.hosts[index];
                    let next = host.run(&conditions, now, program, &mut from_host)?;
                    active_at = active_at.max(host.active_at);
                    running -= usize::from(next.is_none());
                    let card = Peer::Card(self.topology.hosts()[index].port);
                    from_host
                        .drain(..)
                        .for_each(|packet| self.deliver(card, packet));
                    next
                }
                Node::Card(index) => {
                    // Nothing that is sent from now on can reach the RTL sooner.
                    let horizon = now
                        + (conditions.cable + conditions.mac).saturating_sub(conditions.period());
                    let next = self.cards[index].run(&conditions, horizon, &mut from_card);
                    for (port, packet) in from_card.drain(..) {
                        if let Some(peer) = self.topology.cards()[index].peers[usize::from(port)] {
                            self.deliver(peer, packet);
                        }
                    }
                    next
                }
            };
            next.inspect(|&at| self.agenda.wake(node, at));
        }
        self.outcome()
    }

    fn deliver(&mut self, to: Peer, packet: Packet) {
        for (delay, frame) in self.saboteur.cross(packet.frame) {
            let (mut at, mut trace) = (packet.at + picos(delay), packet.trace);
            trace.wire += picos(delay);
            self.serial += 1;
            match to {
                Peer::Host(index) if self.hosts[index].has_ended() => {}
                Peer::Host(index) => {
                    at += self.conditions.host_to_wire;
                    let host = &mut self.hosts[index];
                    host.inbox
                        .insert((at, self.serial), Packet { at, frame, trace });
                    self.agenda.wake(Node::Host(index), at.max(host.free_at));
                }
                Peer::Card(port) => {
                    at += self.conditions.mac;
                    trace.mac += self.conditions.mac;
                    let packet = Packet { at, frame, trace };
                    self.cards[port.card]
                        .inbox
                        .insert((at, self.serial), (port.number, packet));
                    self.agenda.wake(Node::Card(port.card), at);
                }
            }
        }
    }

    fn outcome(mut self) -> Result<Outcome, Error> {
        let mut folds = 0;
        for card in &mut self.cards {
            folds += u64::from(card.card.read(Counter::Folds.address())?);
        }
        let last = self
            .hosts
            .iter()
            .max_by_key(|host| host.free_at)
            .expect("a topology has a host");
        Ok(Outcome {
            time: last.free_at,
            trace: last.trace,
            folds,
            resent: self
                .hosts
                .iter()
                .map(|host| host.engine.stats().resent)
                .sum(),
            overflowed: self.cards.iter().map(|card| card.overflowed).sum(),
        })
    }
}
