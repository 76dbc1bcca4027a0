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
use netfold_wire::frame::{BEAT, HEADER_AT, MAX_PAYLOAD, field, frame_len};
use netfold_wire::registers::{Counter, Registers};

use super::card::TimedCard;
use super::host::{Host, NEVER};
use super::host_io::TimedIo;
use super::link::{Link, Packet};
use super::switch::{Forwarding, TimedSwitch};
use super::traffic::{Traffic, is_competing};
use super::{Burst, LatencyBreakdown, Outcome, Program};
use crate::plain_switch::PlainSwitchModel;
use crate::{FaultInjector, Recorder, SharedCard};

/// The cycles from the end of a frame that a card switches until the card starts to send it.
const SWITCHING_CYCLES: u64 = 12;

/// What links do to frames.
pub trait LinkModel {
    /// The frames that reach the far end when `frame` is sent towards `to`, each with its delay.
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
    /// A host, as a source of competing traffic.
    Traffic(usize),
}

/// When each actor runs next. A wake-up that an earlier wake-up has replaced stays in the heap, and `pop` skips it.
struct EventQueue {
    heap: BinaryHeap<Reverse<(Picos, Actor)>>,
    ranks: Vec<Option<Picos>>,
    nodes: Vec<Option<Picos>>,
    hosts: Vec<Option<Picos>>,
}

impl EventQueue {
    fn due(&mut self, actor: Actor) -> &mut Option<Picos> {
        match actor {
            Actor::Rank(rank) => &mut self.ranks[rank],
            Actor::Node(node) => &mut self.nodes[node],
            Actor::Traffic(host) => &mut self.hosts[host],
        }
    }

    fn wake(&mut self, actor: Actor, at: Picos) {
        if at < self.due(actor).unwrap_or(NEVER) {
            *self.due(actor) = Some(at);
            self.heap.push(Reverse((at, actor)));
        }
    }

    fn pop(&mut self, until: Picos) -> Option<(Picos, Actor)> {
        loop {
            self.heap.peek().filter(|next| next.0.0 <= until)?;
            let Reverse((at, actor)) = self.heap.pop()?;
            if self.due(actor).take_if(|due| *due == at).is_some() {
                return Some((at, actor));
            }
        }
    }
}

/// The timed network. Ranks of any number of groups may start and end, and are numbered in the order that they start.
pub struct Network<'a, W> {
    topology: &'a Topology,
    conditions: Conditions,
    /// The driver's CPU time for a full frame's payload. A change applies only to ranks that start later.
    pub driver_cost: Picos,
    /// The [`LinkModel`], which applies faults to frames.
    pub weather: W,
    /// Whether a rank gets only its own group's results, as through a socket. Otherwise it gets all its host's frames.
    pub filters_by_group: bool,
    pub(super) recorder: Recorder,
    /// Each rank, with the index of its host.
    ranks: Vec<(usize, Host)>,
    /// For each host, its ranks that have not ended.
    host_ranks: Vec<Vec<usize>>,
    uplinks: Vec<Link>,
    cards: Vec<TimedCard>,
    switches: Vec<TimedSwitch>,
    traffic: Option<Traffic>,
    shortest_cable: Picos,
    events: EventQueue,
    running: usize,
    active_at: Picos,
}

impl<'a, W: LinkModel> Network<'a, W> {
    /// Each card's current cycle becomes time 0, however many cycles its register accesses have taken.
    pub fn new(
        topology: &'a Topology,
        conditions: Conditions,
        links: W,
        cards: &[SharedCard],
        switches: &[Model],
    ) -> io::Result<Self> {
        let link = |end| Link::new(topology.link_settings(end));
        let port_link = |node, number| link(Peer::Port(Port { node, number }));
        let cards = cards.iter().enumerate().map(|(node, card)| {
            let links = std::array::from_fn(|number| port_link(node, number as u16));
            TimedCard::new(card.clone(), &conditions, links)
        });
        let plain =
            (topology.plain_switch()).map(|plain| PlainSwitchModel::new(topology, plain.snoops));
        let switches = switches.iter().cloned().map(Forwarding::OpenFlow);
        let switches = switches.chain(plain.map(Forwarding::Plain));
        let switches = switches.zip(topology.cards().len()..).map(|(model, node)| {
            let ports = topology.cables(node).iter();
            TimedSwitch::new(
                model,
                ports.map(|&(number, _)| (number, port_link(node, number))),
            )
        });
        let hosts = topology.hosts().len();
        Ok(Self {
            topology,
            conditions,
            driver_cost: DRIVER_COST,
            weather: links,
            filters_by_group: false,
            recorder: Recorder::default(),
            ranks: Vec::new(),
            host_ranks: vec![Vec::new(); hosts],
            uplinks: (0..hosts).map(Peer::Host).map(link).collect(),
            cards: cards.collect::<io::Result<_>>()?,
            switches: switches.collect(),
            traffic: None,
            shortest_cable: topology.own_delays().fold(conditions.cable, Picos::min),
            events: EventQueue {
                heap: BinaryHeap::new(),
                ranks: Vec::new(),
                nodes: vec![None; topology.nodes()],
                hosts: vec![None; hosts],
            },
            running: 0,
            active_at: 0,
        })
    }

    pub fn start(&mut self, now: Picos, host: usize, engine: Engine) -> usize {
        let rank = self.ranks.len();
        let io = TimedIo::new(self.conditions, self.driver_cost, engine.config().station);
        let port = self.topology.hosts()[host].port.number;
        if let Some(switch) = self.plain_switch() {
            switch.join(port, engine.config().result);
        }
        self.ranks.push((host, Host::new(rank, engine, io)));
        self.host_ranks[host].push(rank);
        self.events.ranks.push(None);
        self.events.wake(Actor::Rank(rank), now);
        (self.running, self.active_at) = (self.running + 1, self.active_at.max(now));
        rank
    }

    /// From time 0 on, every host fills `share` of its link with frames to random other hosts.
    pub(super) fn start_traffic(&mut self, share: f64, seed: u64) {
        let traffic = self.traffic.insert(Traffic::new(share, seed));
        for host in 0..self.uplinks.len() {
            let slot = Traffic::slot(self.topology, &self.conditions, host);
            self.events
                .wake(Actor::Traffic(host), traffic.first_slot(slot));
        }
    }

    /// Ends a rank, even inside a call. Its frames in flight are still delivered.
    pub fn end(&mut self, rank: usize) {
        let (host, engine) = (self.ranks[rank].0, self.rank(rank).0);
        let (port, result) = (
            self.topology.hosts()[host].port.number,
            engine.config().result,
        );
        if self.is_running(rank) {
            self.running -= 1;
            if let Some(switch) = self.plain_switch() {
                switch.leave(port, result);
            }
        }
        self.host_ranks[self.ranks[rank].0].retain(|&other| other != rank);
        self.events.ranks[rank] = None;
    }

    fn plain_switch(&mut self) -> Option<&mut PlainSwitchModel> {
        match &mut self.switches.last_mut()?.model {
            Forwarding::Plain(model) => Some(model),
            Forwarding::OpenFlow(_) => None,
        }
    }

    pub fn is_running(&self, rank: usize) -> bool {
        self.host_ranks[self.ranks[rank].0].contains(&rank)
    }

    /// How many ranks have started, including those that have ended.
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

    /// The CPU time of a rank's sends and receives.
    pub fn busy(&self, rank: usize) -> Picos {
        self.ranks[rank].1.io.busy
    }

    /// When a rank returned from its latest call.
    pub fn returned_at(&self, rank: usize) -> Picos {
        self.ranks[rank].1.returned.0
    }

    /// Has a rank that [is waiting](Program::is_waiting) ask for its next call again.
    pub fn wake(&mut self, rank: usize, at: Picos) {
        self.events.wake(Actor::Rank(rank), at);
    }

    /// The latest time at which any rank got a result or began a call.
    pub fn active_at(&self) -> Picos {
        self.active_at
    }

    /// To be called after the controller has used the cards, which may have given them work.
    pub fn wake_cards(&mut self, now: Picos) {
        (0..self.cards.len()).for_each(|card| self.events.wake(Actor::Node(card), now));
    }

    /// Runs the rank, card or switch that is due next, if that is no later than `until`, and returns its time.
    pub fn step(
        &mut self,
        until: Picos,
        program: &mut impl Program,
    ) -> Result<Option<Picos>, Mismatch> {
        let Some((now, actor)) = self.events.pop(until) else {
            return Ok(None);
        };
        let conditions = self.conditions;
        self.recorder.with(|record| record.advance_to(now));
        let next = match actor {
            Actor::Rank(rank) => {
                let (index, host) = &mut self.ranks[rank];
                let busy = host.io.busy;
                let next = host.run(&conditions, now, program)?;
                let sent = std::mem::take(&mut host.io.outbox);
                self.recorder
                    .with(|record| record.host_busy(*index, now, host.io.busy - busy, sent.len()));
                self.active_at = self.active_at.max(host.io.active_at);
                let index = *index;
                sent.into_iter()
                    .for_each(|packet| self.send_from(index, packet));
                if next.is_none() {
                    self.end(rank);
                }
                next
            }
            Actor::Traffic(host) => {
                let traffic = self.traffic.as_mut();
                if let Some(frame) = traffic.and_then(|traffic| traffic.draw(self.topology, host)) {
                    // A rank's frames have the link booked this long before they leave.
                    let (at, latency) = (now + conditions.host_to_wire, Default::default());
                    self.send_from(host, Packet { at, frame, latency });
                }
                Some(now + Traffic::slot(self.topology, &conditions, host))
            }
            Actor::Node(node) => {
                // Nothing that is sent from now on can reach the RTL sooner.
                let horizon = now
                    + (self.shortest_cable + conditions.mac).saturating_sub(conditions.period());
                let mut sent = Vec::new();
                let next = match node.checked_sub(self.cards.len()) {
                    Some(switch) => {
                        self.switches[switch].run(&conditions, now, &mut sent, |frame| {
                            self.traffic.as_mut()?.next_port(self.topology, node, frame)
                        })
                    }
                    None => self.cards[node].run(&conditions, horizon, &mut sent),
                };
                self.recorder.with(|record| record.poll_card(node));
                for (number, packet) in sent {
                    if let Some(peer) = self.topology.peer(Port { node, number }) {
                        self.deliver(peer, packet);
                    }
                }
                next
            }
        };
        next.inspect(|&at| self.events.wake(actor, at));
        Ok(Some(now))
    }

    fn send_from(&mut self, host: usize, packet: Packet) {
        let packet = self.uplinks[host].transmit(&self.conditions, packet);
        self.deliver(Peer::Port(self.topology.hosts()[host].port), packet);
    }

    fn is_for(&self, rank: usize, frame: &[u8]) -> bool {
        let (config, header) = (self.rank(rank).0.config(), &frame[HEADER_AT..]);
        frame[..6] == config.result.mac() && header[field::GROUP] == config.group.to_le_bytes()
    }

    /// Takes some frames of MPI's own over the link that starts at `from`, which they share with netfold's. Returns
    /// them as they are ready to leave the link's far end. They are timed through a card, but not fed to it.
    pub fn carry(&mut self, from: Peer, burst: Burst) -> Burst {
        let (link, to) = match from {
            Peer::Host(host) => {
                let port = self.topology.hosts()[host].port;
                (&mut self.uplinks[host], Peer::Port(port))
            }
            Peer::Port(port) => {
                let link = match port.node.checked_sub(self.cards.len()) {
                    Some(switch) => self.switches[switch].links.entry(port.number).or_default(),
                    None => &mut self.cards[port.node].links[usize::from(port.number)],
                };
                (link, self.topology.peer(port).expect("it has a cable"))
            }
        };
        let conditions = &self.conditions;
        let latency = match to {
            Peer::Host(_) => conditions.host_to_wire,
            Peer::Port(port) if self.topology.is_card(port.node) => {
                let beats = frame_len(burst.bytes.min(MAX_PAYLOAD)).div_ceil(BEAT) as u64;
                conditions.mac + (beats + SWITCHING_CYCLES) * conditions.period()
            }
            Peer::Port(_) => conditions.switch,
        };
        burst.cross(&link.settings.apply(conditions), &mut link.free_at, latency)
    }

    fn deliver(&mut self, to: Peer, packet: Packet) {
        self.recorder.with(|record| {
            let on_link = self.topology.link_settings(to).apply(&self.conditions);
            let length = on_link.on_wire(packet.frame.len(), 1);
            let start = packet.at - on_link.cable - length;
            record.sent(to, start, length, &packet.frame);
        });
        for (delay, frame) in self.weather.cross(to, packet.frame) {
            let (mut at, mut latency) = (packet.at + picos(delay), packet.latency);
            latency.wire += picos(delay);
            self.recorder.with(|record| record.arrived(to, at, &frame));
            match to {
                Peer::Host(_) if is_competing(&frame) => {}
                Peer::Host(index) => {
                    at += self.conditions.host_to_wire;
                    let mut ranks = self.host_ranks[index].clone();
                    ranks.retain(|&rank| !self.filters_by_group || self.is_for(rank, &frame));
                    let copies = std::iter::repeat_n(frame, ranks.len());
                    for (rank, frame) in ranks.into_iter().zip(copies) {
                        let io = &mut self.ranks[rank].1.io;
                        io.inbox.push(at, Packet { at, frame, latency });
                        self.events.wake(Actor::Rank(rank), at.max(io.free_at));
                    }
                }
                Peer::Port(Port { node, number }) => {
                    let (inbox, ingress) = match node.checked_sub(self.cards.len()) {
                        Some(switch) => (&mut self.switches[switch].inbox, self.conditions.switch),
                        None => (&mut self.cards[node].inbox, self.conditions.mac),
                    };
                    at += ingress;
                    latency.mac += ingress;
                    inbox.push(at, (number, Packet { at, frame, latency }));
                    self.events.wake(Actor::Node(node), at);
                }
            }
        }
    }

    /// How many frames a stalled port had no room for.
    pub fn overflowed(&self) -> u64 {
        self.cards.iter().map(|card| card.overflowed).sum()
    }

    /// The outcome over all ranks so far. Panics if no rank has started.
    pub fn outcome(&mut self) -> io::Result<Outcome> {
        self.outcome_at(|host| host.returned)
    }

    /// As [`Self::outcome`], but timed until no rank owes a round.
    pub(super) fn settled_outcome(&mut self) -> io::Result<Outcome> {
        self.outcome_at(|host| (host.io.free_at, host.io.latency))
    }

    fn outcome_at(&mut self, end: fn(&Host) -> (Picos, LatencyBreakdown)) -> io::Result<Outcome> {
        let mut folds = 0;
        for card in &mut self.cards {
            folds += u64::from(card.card.read(Counter::Folds.address())?);
        }
        let hosts = self.ranks.iter().map(|(_, host)| host);
        let last = hosts
            .clone()
            .max_by_key(|host| end(host).0)
            .expect("a rank has started");
        Ok(Outcome {
            time: end(last).0,
            journey: end(last).1,
            window: last.driver.engine().config().window,
            folds,
            resent: hosts.map(|host| host.driver.engine().stats().resent).sum(),
            overflowed: self.overflowed(),
        })
    }
}
