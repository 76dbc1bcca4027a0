//! Moves frames between ranks, cards and switches, and runs each when it is due.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::time::Duration;

use netfold_controller::openflow::Model;
use netfold_driver::{Engine, Mismatch};
use netfold_planning::Topology;
use netfold_planning::conditions::{Conditions, DRIVER_COST, Picos, picos};
use netfold_planning::topology::{Peer, Port};
use netfold_wire::registers::{Counter, Registers};

use super::card::TimedCard;
use super::host::Host;
use super::host_io::TimedIo;
use super::link::Packet;
use super::switch::TimedSwitch;
use super::{Outcome, Program};
use crate::{FaultInjector, Recorder, SharedCard};

/// What links do to frames.
pub trait LinkModel {
    /// The frames that reach the far end when this one is sent there, each with its delay.
    fn cross(
        &mut self,
        to: Peer,
        frame: Vec<u8>,
    ) -> impl Iterator<Item = (Duration, Vec<u8>)> + use<Self>;
}

impl LinkModel for FaultInjector {
    fn cross(
        &mut self,
        _: Peer,
        frame: Vec<u8>,
    ) -> impl Iterator<Item = (Duration, Vec<u8>)> + use<> {
        self.cross(frame)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Actor {
    Rank(usize),
    /// A card or a switch.
    Node(usize),
}

/// When each actor runs next. An entry that an earlier one has replaced stays in the heap.
struct Agenda {
    heap: BinaryHeap<Reverse<(Picos, Actor)>>,
    ranks: Vec<Option<Picos>>,
    nodes: Vec<Option<Picos>>,
}

impl Agenda {
    fn due(&mut self, node: Actor) -> &mut Option<Picos> {
        match node {
            Actor::Rank(rank) => &mut self.ranks[rank],
            Actor::Node(node) => &mut self.nodes[node],
        }
    }

    fn wake(&mut self, node: Actor, at: Picos) {
        if self.due(node).is_none_or(|due| at < due) {
            *self.due(node) = Some(at);
            self.heap.push(Reverse((at, node)));
        }
    }

    fn pop(&mut self, until: Picos) -> Option<(Picos, Actor)> {
        loop {
            self.heap.peek().filter(|next| next.0.0 <= until)?;
            let Reverse((at, node)) = self.heap.pop()?;
            if self.due(node).take_if(|due| *due == at).is_some() {
                return Some((at, node));
            }
        }
    }
}

/// Ranks of any number of groups may come and go. They are numbered as they come.
pub struct Network<'a, W> {
    topology: &'a Topology,
    conditions: Conditions,
    /// What the driver pays for a full frame's payload, on ranks that are yet to start.
    pub driver_cost: Picos,
    pub weather: W,
    pub(super) recorder: Recorder,
    /// Each with its host.
    ranks: Vec<(usize, Host)>,
    /// For each host, its ranks that have not ended.
    residents: Vec<Vec<usize>>,
    cards: Vec<TimedCard>,
    switches: Vec<TimedSwitch>,
    agenda: Agenda,
    serial: u64,
    running: usize,
    active_at: Picos,
}

impl<'a, W: LinkModel> Network<'a, W> {
    /// Time starts now for the cards, whatever has been written to them.
    pub fn new(
        topology: &'a Topology,
        conditions: Conditions,
        weather: W,
        cards: &[SharedCard],
        switches: &[Model],
    ) -> io::Result<Self> {
        let cards = cards
            .iter()
            .map(|card| TimedCard::new(card.clone(), &conditions));
        Ok(Self {
            topology,
            conditions,
            driver_cost: DRIVER_COST,
            weather,
            recorder: Recorder::default(),
            ranks: Vec::new(),
            residents: vec![Vec::new(); topology.hosts().len()],
            cards: cards.collect::<io::Result<_>>()?,
            switches: switches.iter().cloned().map(TimedSwitch::new).collect(),
            agenda: Agenda {
                heap: BinaryHeap::new(),
                ranks: Vec::new(),
                nodes: vec![None; topology.nodes()],
            },
            serial: 0,
            running: 0,
            active_at: 0,
        })
    }

    pub fn start(&mut self, now: Picos, host: usize, engine: Engine) -> usize {
        let rank = self.ranks.len();
        let io = TimedIo::new(self.conditions, self.driver_cost, engine.seat().station);
        self.ranks.push((host, Host::new(rank, engine, io)));
        self.residents[host].push(rank);
        self.agenda.ranks.push(None);
        self.agenda.wake(Actor::Rank(rank), now);
        (self.running, self.active_at) = (self.running + 1, self.active_at.max(now));
        rank
    }

    /// Ends a rank wherever it is. Its frames stay on their way.
    pub fn end(&mut self, rank: usize) {
        self.running -= usize::from(self.is_running(rank));
        self.residents[self.ranks[rank].0].retain(|&other| other != rank);
        self.agenda.ranks[rank] = None;
    }

    pub fn is_running(&self, rank: usize) -> bool {
        self.residents[self.ranks[rank].0].contains(&rank)
    }

    /// How many ranks ever have.
    pub fn started(&self) -> usize {
        self.ranks.len()
    }

    pub fn running(&self) -> usize {
        self.running
    }

    /// A rank's engine, and when it last got a result or began a call.
    pub fn rank(&self, rank: usize) -> (&Engine, Picos) {
        let host = &self.ranks[rank].1;
        (host.driver.engine(), host.io.active_at)
    }

    /// What a rank's sends and receives have cost its core.
    pub fn busy(&self, rank: usize) -> Picos {
        self.ranks[rank].1.io.busy
    }

    /// The latest time at which any rank got a result or began a call.
    pub fn active_at(&self) -> Picos {
        self.active_at
    }

    /// To be called after the controller has used the cards, which may have given them work.
    pub fn wake_cards(&mut self, now: Picos) {
        (0..self.cards.len()).for_each(|card| self.agenda.wake(Actor::Node(card), now));
    }

    /// Runs whichever is due next, if that is no later than `until`, and returns its time.
    pub fn step(
        &mut self,
        until: Picos,
        program: &mut impl Program,
    ) -> Result<Option<Picos>, Mismatch> {
        let Some((now, actor)) = self.agenda.pop(until) else {
            return Ok(None);
        };
        let conditions = self.conditions;
        self.recorder.with(|record| record.reach(now));
        let next = match actor {
            Actor::Rank(rank) => {
                let (home, host) = &mut self.ranks[rank];
                let busy = host.io.busy;
                let next = host.run(&conditions, now, program)?;
                let sent = std::mem::take(&mut host.io.outbox);
                self.recorder
                    .with(|record| record.worked(*home, now, host.io.busy - busy, sent.len()));
                self.active_at = self.active_at.max(host.io.active_at);
                let card = Peer::Port(self.topology.hosts()[*home].port);
                sent.into_iter()
                    .for_each(|packet| self.deliver(card, packet));
                if next.is_none() {
                    self.end(rank);
                }
                next
            }
            Actor::Node(node) => {
                // Nothing that is sent from now on can reach the RTL sooner.
                let horizon =
                    now + (conditions.cable + conditions.mac).saturating_sub(conditions.period());
                let mut sent = Vec::new();
                let next = match node.checked_sub(self.cards.len()) {
                    Some(switch) => self.switches[switch].run(&conditions, now, &mut sent),
                    None => self.cards[node].run(&conditions, horizon, &mut sent),
                };
                self.recorder.with(|record| record.look_into(node));
                for (number, packet) in sent {
                    if let Some(peer) = self.topology.peer(Port { node, number }) {
                        self.deliver(peer, packet);
                    }
                }
                next
            }
        };
        next.inspect(|&at| self.agenda.wake(actor, at));
        Ok(Some(now))
    }

    fn deliver(&mut self, to: Peer, packet: Packet) {
        self.recorder.with(|record| {
            let length = self.conditions.on_wire(packet.frame.len(), 1);
            record.sent(
                to,
                packet.at - self.conditions.cable - length,
                length,
                &packet.frame,
            );
        });
        for (delay, frame) in self.weather.cross(to, packet.frame) {
            let (mut at, mut journey) = (packet.at + picos(delay), packet.journey);
            journey.wire += picos(delay);
            self.serial += 1;
            self.recorder.with(|record| record.arrived(to, at, &frame));
            match to {
                Peer::Host(home) => {
                    at += self.conditions.host_to_wire;
                    let residents = &self.residents[home];
                    for (&rank, frame) in residents
                        .iter()
                        .zip(std::iter::repeat_n(frame, residents.len()))
                    {
                        let host = &mut self.ranks[rank].1.io;
                        host.inbox
                            .insert((at, self.serial), Packet { at, frame, journey });
                        self.agenda.wake(Actor::Rank(rank), at.max(host.free_at));
                    }
                }
                Peer::Port(Port { node, number }) => {
                    let switch = node.checked_sub(self.cards.len());
                    let entering = switch.map_or(self.conditions.mac, |_| self.conditions.switch);
                    at += entering;
                    journey.mac += entering;
                    let (key, packet) = ((at, self.serial), Packet { at, frame, journey });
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

    /// Of all ranks so far, of which there must be one.
    pub fn outcome(&mut self) -> io::Result<Outcome> {
        let mut folds = 0;
        for card in &mut self.cards {
            folds += u64::from(card.card.read(Counter::Folds.address())?);
        }
        let hosts = self.ranks.iter().map(|(_, host)| host);
        let last = hosts
            .clone()
            .max_by_key(|host| host.io.free_at)
            .expect("a rank has started");
        Ok(Outcome {
            time: last.io.free_at,
            journey: last.io.journey,
            window: last.driver.engine().seat().window,
            folds,
            resent: hosts.map(|host| host.driver.engine().stats().resent).sum(),
            overflowed: self.cards.iter().map(|card| card.overflowed).sum(),
        })
    }
}
