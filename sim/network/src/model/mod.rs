//! A model of a card, which works frame by frame where the RTL works beat by beat.
//!
//! Each file follows the RTL module that its header names. Only the lookup, the dispatcher and the ports' schedulers decide
//! anything, so the model steps from one decision to the next, and computes when the other parts will be done. It leaves
//! out ARP and the self-test, and its registers take no time. `tests/model.rs` holds it to the RTL.

mod buffer;
mod dispatch;
mod egress;
mod ingress;
mod lookup;
mod registers;
mod slot;

use std::collections::VecDeque;

use netfold_bridge::{Sent, Stored};
use netfold_wire::registers::{self as reg, Counter, PORTS};
use netfold_wire::tables::INPUTS;
use rustc_hash::FxHashMap;

use self::buffer::FrameBuffer;
use self::dispatch::Dispatcher;
use self::egress::Egress;
use self::lookup::Lookup;
use self::registers::{RuleEntry, Settings};
use self::slot::SlotState;
use crate::Datapath;

/// The source that the card's own results come from. The ports come before it.
const FOLDER: usize = PORTS;

/// A card just out of reset.
#[derive(Default)]
pub struct CardModel {
    cycle: u64,
    settings: Settings,
    rules: FxHashMap<usize, RuleEntry>,
    slots: FxHashMap<u16, SlotState>,
    counters: [u32; Counter::ALL.len() + PORTS],
    sources: [FrameBuffer; PORTS + 1],
    lookup: Lookup,
    dispatcher: Dispatcher,
    /// When each bank's tap of the crossbar is free.
    banks_free_at: [u64; INPUTS],
    ports: [Egress; PORTS],
    /// How many jobs the folder has been given.
    jobs: u64,
    sent: VecDeque<Sent>,
    stored: Option<VecDeque<Stored>>,
}

impl CardModel {
    fn count(&mut self, counter: Counter, has_happened: bool) {
        let count = &mut self.counters[counter as usize];
        *count = count.wrapping_add(has_happened.into());
    }

    /// Hands over the frames that a port is certain to send, once the dispatcher has dealt with the cycle `now`.
    fn transmit(&mut self, now: u64, port: usize) {
        while self.ports[port].next_certain().is_some_and(|at| at <= now) {
            let (cycle, frame) =
                self.ports[port].send(self.settings.get(reg::word(reg::PACE, port)));
            self.sent.push_back(Sent {
                port: port as u8,
                cycle,
                user: 0,
                frame,
            });
        }
    }
}

impl Datapath for CardModel {
    fn cycle(&self) -> u64 {
        self.cycle
    }

    fn next_busy_cycle(&self) -> Option<u64> {
        let ports = self.ports.iter().filter_map(Egress::next_certain);
        ports.chain(self.next_dispatch()).min()
    }

    fn skip_to(&mut self, cycle: u64) {
        while let Some(due) = self.next_busy_cycle().filter(|&due| due < cycle) {
            if self.next_dispatch() == Some(due) {
                self.dispatch(due);
            } else {
                (0..PORTS).for_each(|port| self.transmit(due, port));
            }
        }
        self.cycle = self.cycle.max(cycle);
    }

    fn tick(&mut self) {
        self.skip_to(self.cycle + 1);
    }

    fn feed(&mut self, port: u8, frame: Vec<u8>) {
        let frame = ingress::check(frame, self.settings.attached_port(port.into()));
        self.sources[usize::from(port)].push_from_port(self.cycle, frame);
    }

    fn backlog(&self, port: u8) -> usize {
        self.sources[usize::from(port)].backlog(self.cycle)
    }

    fn poll_sent(&mut self) -> Option<Sent> {
        self.sent.pop_front()
    }

    fn watch(&mut self, _: u64) {
        self.stored = Some(VecDeque::new());
    }

    fn poll_stored(&mut self) -> Option<Stored> {
        self.stored.as_mut()?.pop_front()
    }

    fn poll_waveform(&mut self) -> &[u8] {
        &[]
    }
}
