//! Moves frames between cards and clocks those that have work. It owns no socket and no clock.

use std::io;
use std::time::Duration;

use netfold_planning::Topology;
use netfold_planning::conditions::{Picos, picos};
use netfold_planning::topology::{Peer, Port};
use netfold_wire::frame::MIN_FRAME;
use netfold_wire::registers::{self as reg, Registers};

use super::{HOLD_OFF, LONGEST_DELAY};
use crate::delay_queue::DelayQueue;
use crate::plain_switch::PlainSwitchModel;
use crate::{FaultCounts, FaultInjector, Faults, Recorder, SharedCard};

/// The most cycles that one card runs before the others, and the sockets, get their turn.
const CYCLES_PER_TURN: usize = 512;

/// A card is not clocked while it is idle, but attached ports announce their addresses by its clock.
const WAKE_PERIOD: Duration = Duration::from_secs(5);

const PERIOD: Picos = 5000;

pub(super) fn cycles(time: Duration) -> u64 {
    (time.as_nanos() / u128::from(PERIOD / 1000)) as u64
}

pub struct Network {
    topology: Topology,
    cards: Vec<SharedCard>,
    injector: FaultInjector,
    recorder: Recorder,
    /// Reordered frames, each with its destination.
    delayed: DelayQueue<Duration, (Peer, Vec<u8>)>,
    /// The ends of cut cables, which no frame reaches.
    cut_ends: Vec<Peer>,
    /// For each host, the frames that have reached it.
    arrived: Vec<Vec<Vec<u8>>>,
    /// Frames that have reached switches, which run outside this process as hosts do.
    switched: Vec<(Port, Vec<u8>)>,
    /// Stands in for the plain switch where no bridge can be made.
    plain_switch: Option<PlainSwitchModel>,
    /// When idle cards next learn the time, if they have attached ports.
    next_wake: Option<Duration>,
}

impl Network {
    pub fn new(topology: Topology, faults: Faults) -> io::Result<Self> {
        Self::recorded(topology, faults, Recorder::default())
    }

    /// The record includes the controller's work on the cards.
    pub fn recorded(topology: Topology, faults: Faults, recorder: Recorder) -> io::Result<Self> {
        let names = topology.cards().iter().map(|card| &card.name);
        let mut cards = Vec::from_iter(names.map(|name| recorder.card(name)));
        recorder.begin(&topology, &cards, PERIOD);
        for card in &mut cards {
            card.write(reg::HOLD_OFF, cycles(HOLD_OFF) as u32)?;
            for port in 0..reg::PORTS {
                card.write(reg::word(reg::PACE, port), reg::UNPACED)?;
            }
        }
        Ok(Self {
            cards,
            injector: FaultInjector::new(faults, LONGEST_DELAY),
            recorder,
            delayed: DelayQueue::new(),
            cut_ends: Vec::new(),
            arrived: vec![Vec::new(); topology.hosts().len()],
            switched: Vec::new(),
            plain_switch: None,
            next_wake: topology.plain_switch().map(|_| WAKE_PERIOD),
            topology,
        })
    }

    /// Has a model that floods take the place of the topology's plain switch, if it has one.
    pub fn model_plain_switch(&mut self) {
        let model = |_| PlainSwitchModel::new(&self.topology, false);
        self.plain_switch = self.topology.plain_switch().map(model);
    }

    pub fn cards(&self) -> &[SharedCard] {
        &self.cards
    }

    /// Breaks the cables on these ports, both ways, and restores all other cables.
    pub fn cut(&mut self, ports: &[Port]) {
        let ends = ports
            .iter()
            .map(|&port| [Some(Peer::Port(port)), self.topology.peer(port)]);
        self.cut_ends = ends.flatten().flatten().collect();
    }

    pub fn fault_counts(&self) -> FaultCounts {
        self.injector.counts()
    }

    pub fn handle_frame(&mut self, now: Duration, host: usize, mut frame: Vec<u8>) {
        // Pad a short frame, as the host's MAC would.
        frame.resize(frame.len().max(MIN_FRAME), 0);
        self.cross(now, Peer::Port(self.topology.hosts()[host].port), frame);
    }

    /// Carries a frame that a card or a switch has sent from `port`.
    pub fn handle_sent(&mut self, now: Duration, port: Port, mut frame: Vec<u8>) {
        frame.resize(frame.len().max(MIN_FRAME), 0);
        if let Some(peer) = self.topology.peer(port) {
            self.cross(now, peer, frame);
        }
    }

    /// Does a slice of work, and returns whether there may be more to do at once.
    pub fn advance(&mut self, now: Duration) -> bool {
        while let Some((to, frame)) = self.delayed.pop_due(now) {
            self.deliver(now, to, frame);
        }
        let mut worked = false;
        if self.next_wake.is_some_and(|at| at <= now) {
            self.next_wake = Some(now + WAKE_PERIOD);
            (self.cards.iter()).for_each(|card| card.lock().skip_to(cycles(now)));
        }
        for node in 0..self.cards.len() {
            let mut card = self.cards[node].lock();
            if card.next_busy_cycle().is_some() {
                worked = true;
                card.skip_to(cycles(now));
                for _ in 0..CYCLES_PER_TURN {
                    card.tick();
                    if card.next_busy_cycle().is_none() {
                        break;
                    }
                }
            }
            let sent: Vec<_> = std::iter::from_fn(|| card.poll_sent()).collect();
            drop(card);
            self.recorder.with(|record| record.poll_card(node));
            for sent in sent {
                worked = true;
                let number = sent.port.into();
                self.handle_sent(now, Port { node, number }, sent.frame);
            }
        }
        worked
    }

    /// When to call [`Self::advance`] again, once it has no more to do.
    pub fn poll_timeout(&self) -> Option<Duration> {
        self.delayed
            .next_due()
            .into_iter()
            .chain(self.next_wake)
            .min()
    }

    /// Takes the frames that have reached each host.
    pub fn poll_arrivals(&mut self) -> impl Iterator<Item = (usize, Vec<Vec<u8>>)> {
        let hosts = self.arrived.iter_mut().enumerate();
        (hosts.filter(|(_, frames)| !frames.is_empty()))
            .map(|(host, frames)| (host, std::mem::take(frames)))
    }

    /// Takes the frames that have reached switches.
    pub fn poll_switched(&mut self) -> Vec<(Port, Vec<u8>)> {
        std::mem::take(&mut self.switched)
    }

    fn cross(&mut self, now: Duration, to: Peer, frame: Vec<u8>) {
        self.recorder
            .with(|record| record.sent(to, picos(now), 0, &frame));
        // A plain switch checks each frame's FCS, so it never learns an address from a damaged one.
        let is_switch = matches!(to, Peer::Port(port) if !self.topology.is_card(port.node));
        let intact = (is_switch && self.topology.plain_switch().is_some()).then(|| frame.clone());
        let copies = self.injector.cross(frame);
        for (delay, frame) in
            copies.filter(|copy| intact.as_ref().is_none_or(|sent| *sent == copy.1))
        {
            if delay.is_zero() {
                self.deliver(now, to, frame);
            } else {
                self.delayed.push(now + delay, (to, frame));
            }
        }
    }

    fn deliver(&mut self, now: Duration, to: Peer, frame: Vec<u8>) {
        if self.cut_ends.contains(&to) {
            return;
        }
        self.recorder.with(|record| {
            record.arrived(to, picos(now), &frame);
            record.advance_to(picos(now));
        });
        match to {
            Peer::Host(host) => self.arrived[host].push(frame),
            Peer::Port(port) => match (self.cards.get(port.node), &self.plain_switch) {
                (Some(card), _) => card.lock().feed(port.number as u8, frame),
                (None, Some(switch)) => {
                    for number in switch.forward(port.number, &frame) {
                        self.handle_sent(now, Port { number, ..port }, frame.clone());
                    }
                }
                (None, None) => self.switched.push((port, frame)),
            },
        }
    }
}
