//! Hosts, links and the RTL in one process, on virtual time. The same seed gives the same run.

mod card;
mod conditions;
mod host;
mod link;
mod switch;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::time::Duration;

use netfold_controller::topology::{Peer, Port};
use netfold_controller::{Client, Controller, Planner, Service, Topology};
use netfold_driver::{Engine, Mismatch, Timing, Tuning};
use netfold_wire::control::{Fold, Reply, Request, Width};
use netfold_wire::registers::{Counter, Registers};

use self::card::TimedCard;
pub use self::conditions::{Conditions, Picos, micros, picos, serialize_micros};
use self::host::Host;
pub use self::host::{Overlap, Program};
use self::link::Packet;
pub use self::link::Trace;
use self::switch::TimedSwitch;
use crate::{Faults, Saboteur, SharedCard};

/// The longest that a reordered frame is held: four full frames at 10 Gb/s.
const LONGEST_DELAY: Duration = Duration::from_micros(5);
/// A hundred retries at the longest time-out.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Card(#[from] io::Error),
    #[error("{0}")]
    NoRoom(String),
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
    pub window: u16,
    /// Summed over the cards' registers.
    pub folds: u64,
    /// Frames that hosts sent again.
    pub resent: u64,
    /// Frames that a stalled port had no room for.
    pub overflowed: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Actor {
    Host(usize),
    /// A card or a switch.
    Node(usize),
}

/// When each actor runs next. An entry that an earlier one has replaced stays in the heap.
struct Agenda {
    heap: BinaryHeap<Reverse<(Picos, Actor)>>,
    hosts: Vec<Option<Picos>>,
    nodes: Vec<Option<Picos>>,
}

impl Agenda {
    fn due(&mut self, node: Actor) -> &mut Option<Picos> {
        match node {
            Actor::Host(host) => &mut self.hosts[host],
            Actor::Node(node) => &mut self.nodes[node],
        }
    }

    fn wake(&mut self, node: Actor, at: Picos) {
        if self.due(node).is_none_or(|due| at < due) {
            *self.due(node) = Some(at);
            self.heap.push(Reverse((at, node)));
        }
    }

    fn pop(&mut self) -> Option<(Picos, Actor)> {
        loop {
            let Reverse((at, node)) = self.heap.pop()?;
            if self.due(node).take_if(|due| *due == at).is_some() {
                return Some((at, node));
            }
        }
    }
}

/// A fabric with one group, which is set up at time 0 with the widest window that fits.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub topology: &'a Topology,
    /// The first hosts have a member each.
    pub members: usize,
    pub planner: &'a Planner,
    pub fold: Fold,
    pub conditions: Conditions,
    pub faults: Faults,
    pub tuning: Tuning,
}

pub struct Simulation<'a> {
    topology: &'a Topology,
    conditions: Conditions,
    hosts: Vec<Host>,
    cards: Vec<TimedCard>,
    switches: Vec<TimedSwitch>,
    saboteur: Saboteur,
    agenda: Agenda,
    serial: u64,
}

impl<'a> Simulation<'a> {
    /// `tick` is called now and then, here and in [`Self::run`], for showing progress.
    pub fn new(setup: Setup<'a>, mut tick: impl FnMut()) -> Result<Self, Error> {
        let Setup {
            topology,
            conditions,
            faults,
            tuning,
            fold,
            ..
        } = setup;
        let cards = Vec::from_iter(
            topology
                .cards()
                .iter()
                .inspect(|_| tick())
                .map(|_| SharedCard::default()),
        );
        let switches = Vec::from_iter(topology.switches().iter().map(|_| TimedSwitch::default()));
        let models = switches.iter().map(|switch| switch.model.clone()).collect();
        let mut controller = Controller::new(topology.clone(), cards.clone(), models)?;
        controller.planner = setup.planner.clone();
        controller.seed(faults.seed);
        let mut ask = |request| controller.handle_request(Client(0), request);
        let refusal = |reply| match reply {
            Reply::NoRoom { message } => Error::NoRoom(message),
            Reply::Refused { message } => Error::Refused(message),
            other => Error::Refused(format!("{other:?}")),
        };

        let members = 0..setup.members as u32;
        let hosts = members.clone().collect();
        let group = match ask(Request::Open {
            hosts,
            fold,
            width: Width::Wide,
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
                nodes: vec![None; topology.nodes()],
            },
            switches,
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
        let (mut from_host, mut from_node) = (Vec::new(), Vec::new());
        (0..running).for_each(|host| self.agenda.wake(Actor::Host(host), 0));
        while running > 0 {
            let in_time = |&(now, _): &(Picos, Actor)| now <= active_at + picos(PATIENCE);
            let (now, node) = self.agenda.pop().filter(in_time).ok_or(Error::Stalled)?;
            tick(now);
            let next = match node {
                Actor::Host(index) => {
                    let host = &mut self.hosts[index];
                    let next = host.run(&conditions, now, program, &mut from_host)?;
                    active_at = active_at.max(host.active_at);
                    running -= usize::from(next.is_none());
                    let card = Peer::Port(self.topology.hosts()[index].port);
                    from_host
                        .drain(..)
                        .for_each(|packet| self.deliver(card, packet));
                    next
                }
                Actor::Node(node) => {
                    // Nothing that is sent from now on can reach the RTL sooner.
                    let horizon = now
                        + (conditions.cable + conditions.mac).saturating_sub(conditions.period());
                    let next = match node.checked_sub(self.cards.len()) {
                        Some(switch) => self.switches[switch].run(&conditions, now, &mut from_node),
                        None => self.cards[node].run(&conditions, horizon, &mut from_node),
                    };
                    for (number, packet) in from_node.drain(..) {
                        if let Some(peer) = self.topology.peer(Port { node, number }) {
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
                Peer::Host(index) if self.hosts.get(index).is_none_or(Host::has_ended) => {}
                Peer::Host(index) => {
                    at += self.conditions.host_to_wire;
                    let host = &mut self.hosts[index];
                    host.inbox
                        .insert((at, self.serial), Packet { at, frame, trace });
                    self.agenda.wake(Actor::Host(index), at.max(host.free_at));
                }
                Peer::Port(Port { node, number }) => {
                    let switch = node.checked_sub(self.cards.len());
                    let entering = switch.map_or(self.conditions.mac, |_| self.conditions.switch);
                    at += entering;
                    trace.mac += entering;
                    let (key, packet) = ((at, self.serial), Packet { at, frame, trace });
                    match switch {
                        Some(switch) => {
                            drop(self.switches[switch].inbox.insert(key, (number, packet)))
                        }
                        None => drop(self.cards[node].inbox.insert(key, (number as u8, packet))),
                    }
                    self.agenda.wake(Actor::Node(node), at);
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
            window: last.engine.seat().window,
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
