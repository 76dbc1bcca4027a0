//! What a round takes where hosts on a switch share the ports of a card.
//!
//! All their frames come at once, so they queue for each port in full, and small ones queue for the card's dispatcher.

use std::collections::HashMap;

use netfold_wire::Collective::{self, *};

use crate::conditions::Picos;
use crate::schedule::Sender;
use crate::topology::Peer;
use crate::{Schedule, Topology};

/// What a card's dispatcher takes for a frame, with some waiting for banks.
const DISPATCH_CYCLES: f64 = 4.6;

/// Counts are for one round on the busiest card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SharedPorts {
    /// The frames that come in, the ports that they come by, and the most by one port.
    inputs: usize,
    ports: usize,
    busiest_port: usize,
    cells: usize,
    /// Whether the switch floods each result back to the card's other ports.
    floods: bool,
    /// Whether members send their empty frames round a root's port.
    has_detours: bool,
}

/// The times of one round's frames, with its payload and without.
#[derive(Clone, Copy)]
pub(super) struct FrameTimes {
    pub full: Picos,
    pub empty: Picos,
    /// The payload's time through a card.
    pub beats: Picos,
    pub period: Picos,
}

impl SharedPorts {
    /// `None` unless a member's host is on a switch.
    pub(super) fn new(topology: &Topology, schedule: &Schedule) -> Option<Self> {
        let mut members = schedule.members.iter();
        members.find(|member| topology.is_on_switch(member.host))?;
        let mut cards = HashMap::<_, HashMap<_, usize>>::new();
        let results = |sender: Sender| {
            schedule
                .members
                .iter()
                .any(|m| sender.cell() == Some(m.result))
        };
        for forward in schedule
            .forwards
            .iter()
            .filter(|forward| !topology.is_card(forward.node))
        {
            for peer in forward.egress().filter_map(|port| topology.peer(port)) {
                if let Peer::Port(port) = peer
                    && topology.is_card(port.node)
                    && !results(forward.sender)
                {
                    *cards
                        .entry(port.node)
                        .or_default()
                        .entry(port.number)
                        .or_default() += 1;
                }
            }
        }
        let busiest_port = cards.values().flat_map(HashMap::values).copied().max()?;
        let load =
            |(&card, ports): (&usize, &HashMap<_, _>)| (ports.values().sum(), ports.len(), card);
        let (inputs, ports, card) = cards.iter().map(load).max()?;
        let plain = topology.plain_switch();
        Some(Self {
            inputs,
            ports,
            busiest_port,
            cells: schedule
                .cells
                .iter()
                .filter(|cell| cell.card == card)
                .count(),
            floods: ports > 1 && plain.is_some_and(|switch| !switch.snoops),
            has_detours: ports > 1 && plain.is_some(),
        })
    }

    /// How long one of a call's `rounds` takes the busiest link or the card. Its data goes through `folds` cells.
    pub(super) fn round_time(
        &self,
        collective: Collective,
        rounds: usize,
        folds: u16,
        times: FrameTimes,
    ) -> Picos {
        let [inputs, ports, most, cells] =
            [self.inputs, self.ports, self.busiest_port, self.cells].map(|n| n as f64);
        let [full, empty, beats, period] =
            [times.full, times.empty, times.beats, times.period].map(|t| t as f64);
        let (rounds, folds) = (rounds as f64, f64::from(folds));
        // The frames with a payload: on the busiest link, and from cells.
        let (payloads, partials) = match collective {
            Bcast | Scatter => (1.0, folds),
            Gather | Allgather | Alltoall => {
                let senders = (inputs + rounds - 1.0) / rounds;
                (
                    (senders / ports).ceil().min(most),
                    (folds + senders / 3.0).min(cells),
                )
            }
            Reduce => (((inputs - 1.0) / ports).ceil().max(1.0), cells),
            _ => (most, cells),
        };
        let link = match collective {
            Bcast | Scatter if self.has_detours && rounds > 1.0 => {
                full.max((inputs - 1.0) / (ports - 1.0) * empty)
            }
            _ => payloads * full + (most - payloads) * empty,
        };
        let card = (inputs + cells) * DISPATCH_CYCLES * period + (partials - 1.0).max(0.0) * beats;
        link.max(card) as Picos
    }

    /// How long a round's results take the card's links: on their way out in a scan, where each member has its own, and
    /// when the switch floods them back.
    pub(super) fn result_time(&self, collective: Collective, frame: Picos) -> Picos {
        let (results, queued) = match collective {
            Scan | Exscan => (self.inputs, self.busiest_port - 1),
            _ => (1, 0),
        };
        (queued + if self.floods { results } else { 0 }) as u64 * frame
    }
}
