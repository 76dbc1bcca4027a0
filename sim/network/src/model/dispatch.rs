//! `netfold_dispatch`: applies a rule to each frame that the lookup offers.

use netfold_bridge::Stored;
use netfold_wire::codec::{Element, Frame, Header};
use netfold_wire::frame::{HEADER_AT, field};
use netfold_wire::registers::{self as reg, Counter, PORTS};
use netfold_wire::tables::{InputRole, RULES, Route, Rule, SLOTS, Store};
use netfold_wire::{Label, Op};

use super::ingress::{CheckedFrame, Kind};
use super::{CardModel, FOLDER};

/// Cycles from accepting a frame until the decision on it.
const DECISION_CYCLES: u64 = 3;
/// Cycles from a decision until the source has let go of a frame that goes nowhere. Moving a frame adds its beats.
const TAKE_CYCLES: u64 = 2;
const ALL_PORTS: u8 = (1 << PORTS) - 1;

#[derive(Default)]
pub struct Dispatcher {
    /// The source that is being served.
    source: Option<usize>,
    /// The cycle of the decision on that source's frame, or from which the dispatcher is free.
    at: u64,
    /// When the dispatcher accepted that frame.
    accepted_at: u64,
    /// For each source whose oldest frame is part-way through a chain of rules, the index of the next rule.
    next_rules: [Option<u16>; FOLDER + 1],
}

fn ports_in(mask: u8) -> impl Iterator<Item = usize> + Clone {
    (0..PORTS).filter(move |port| mask >> port & 1 == 1)
}

/// A unicast label names a port of the card, and its sender may use any.
fn is_same_sender(rule: Label, frame: Label) -> bool {
    match rule.attached_port().zip(frame.attached_port()) {
        Some((own, used)) => own.card() == used.card() && frame.by_port(own) == rule,
        None => rule == frame,
    }
}

fn slot_index(store: &Store, header: &Header) -> u16 {
    store.cell.base | (header.round as u16 & (store.cell.slots - 1))
}

impl CardModel {
    /// The cycle of the next step of the lookup or the dispatcher.
    pub(super) fn next_dispatch(&self) -> Option<u64> {
        let Dispatcher { source, at, .. } = self.dispatcher;
        let choice = self.lookup.next_choice(&self.sources, source);
        choice.into_iter().chain(source.map(|_| at)).min()
    }

    /// Takes that step, which is due `now`: decides on the frame that is being served, or chooses the next source.
    pub(super) fn dispatch(&mut self, now: u64) {
        match self.dispatcher.source {
            Some(source) if self.dispatcher.at == now => {
                if !self.decide(now, source) {
                    return;
                }
                (self.dispatcher.source, self.dispatcher.at) = (None, now + 1);
            }
            in_service => self.lookup.choose(now, &self.sources, in_service),
        }
        let dispatcher = &mut self.dispatcher;
        if dispatcher.source.is_none()
            && let Some((source, accepted_at)) = self.lookup.accept(dispatcher.at)
        {
            (dispatcher.source, dispatcher.accepted_at) = (Some(source), accepted_at);
            dispatcher.at = accepted_at + DECISION_CYCLES;
        }
    }

    /// The rule that matches a source's oldest frame, and the ports that the frame should leave by.
    fn look_up(&self, source: usize) -> (Option<Rule>, u8) {
        let rule_at = |index| self.rules.get(&index).and_then(|entry| entry.rule);
        let (frame, attached) = (self.sources[source].head(), self.settings.attached());
        let allowed = match source {
            FOLDER => ALL_PORTS,
            _ if attached >> source & 1 == 1 => 0,
            _ => ALL_PORTS & !(1 << source) & !attached,
        };
        match frame.kind {
            Kind::Netfold(header, _) => {
                let chained = self.dispatcher.next_rules[source].map(usize::from);
                let rule = rule_at(chained.unwrap_or(header.sender.0 as usize % RULES));
                let rule = rule.filter(|rule| {
                    rule.group == header.group && is_same_sender(rule.sender, header.sender)
                });
                let Some(mut rule) = rule else {
                    return (None, 0);
                };
                let is_copy = (header.op, header.element) == (Op::Copy, Element::U8);
                let asks = rule.store.is_some_and(|store| store.role == InputRole::Ask);
                rule.store
                    .take_if(|store| is_copy && store.cell.inputs == 0);
                (
                    Some(rule),
                    (rule.ports & allowed) * u8::from(header.marked || !asks),
                )
            }
            Kind::Plain => {
                let mac = *frame.bytes.first_chunk().expect("the ingress checked it");
                let (route, flood) = (Route { mac, port: 0 }, self.settings.get(reg::FLOOD) as u8);
                let known = rule_at(route.index());
                let known = known.filter(|rule| rule.group.to_le_bytes()[..6] == mac);
                let ports = known.map_or(flood, |rule| rule.ports) & allowed;
                (None, ports * (flood >> source & 1))
            }
            Kind::Damaged(_) => (None, 0),
        }
    }

    /// Returns false if the dispatcher must wait for the crossbar, and has put its decision off.
    fn decide(&mut self, now: u64, source: usize) -> bool {
        let (rule, ports) = self.look_up(source);
        let head = self.sources[source].head();
        let (kind, beats) = (head.kind, head.beats());
        let is_other = matches!(kind, Kind::Plain);
        let with_room =
            ports_in(ports).filter(|&port| self.ports[port].has_room(now, source, is_other));
        let granted = with_room.fold(0, |mask, port| mask | 1 << port);
        if source == FOLDER && granted != ports {
            self.sources[source].retain(now + TAKE_CYCLES);
            return true;
        }
        let store = rule.and_then(|rule| rule.store);
        let bank = match (store, kind) {
            (Some(store), Kind::Netfold(header, 1..)) if store.role == InputRole::Fold => {
                let slot = self.slots.entry(slot_index(&store, &header)).or_default();
                let is_stored = slot.verdict(&store, header.round) == Some(Counter::Stored);
                is_stored.then_some(usize::from(store.position))
            }
            _ => None,
        };
        let taps = ports_in(ports).map(|port| self.ports[port].tap_free_at);
        let taps = taps.chain(bank.map(|bank| self.banks_free_at[bank]));
        if let Some(free_at) = taps.max().filter(|&free_at| free_at > now) {
            self.dispatcher.at = free_at;
            return false;
        }

        let done_at = now + TAKE_CYCLES + beats * u64::from(granted != 0 || bank.is_some());
        bank.inspect(|&bank| self.banks_free_at[bank] = done_at + 2);
        self.count_frame(source, kind, rule.is_some(), [ports, granted]);
        let next_rule = rule.and_then(|rule| rule.next);
        self.dispatcher.next_rules[source] = next_rule;
        let bytes = match next_rule {
            Some(_) => {
                self.sources[source].retain(done_at);
                self.sources[source].head().bytes.clone()
            }
            None => self.sources[source].remove(done_at).bytes,
        };
        if let (Some(store), Kind::Netfold(header, length)) = (store, kind) {
            let payload = &bytes[HEADER_AT + field::SENDER.end..][..length];
            self.feed_cell(now, source, &store, &Frame { header, payload });
        }
        let copies = std::iter::repeat_n(bytes, granted.count_ones() as usize);
        for (port, frame) in ports_in(granted).zip(copies) {
            self.send(now, port, source, is_other, frame);
        }
        true
    }

    fn count_frame(
        &mut self,
        source: usize,
        kind: Kind,
        has_rule: bool,
        [ports, granted]: [u8; 2],
    ) {
        if source != FOLDER && self.dispatcher.next_rules[source].is_none() {
            self.count(Counter::Received, true);
            let heard = &mut self.counters[Counter::ALL.len() + source];
            *heard = heard.wrapping_add((!matches!(kind, Kind::Damaged(_))).into());
        }
        self.count(Counter::QueueFull, granted != ports);
        match kind {
            Kind::Netfold(..) => {
                self.count(Counter::Forwarded, granted != 0);
                self.count(Counter::NoRule, !has_rule);
            }
            Kind::Plain => {
                self.count(Counter::Switched, granted != 0);
                self.count(Counter::NoRoute, ports == 0);
            }
            Kind::Damaged(fault) => self.count(fault, true),
        }
    }

    fn feed_cell(&mut self, now: u64, source: usize, store: &Store, frame: &Frame) {
        let (header, asks) = (frame.header, store.role == InputRole::Ask);
        let slot = self.slots.entry(slot_index(store, &header)).or_default();
        let verdict = slot.verdict(store, header.round);
        let is_stored = verdict == Some(Counter::Stored);
        if is_stored {
            slot.store(store, source, frame);
        }
        let may_repeat = || {
            let hold_off = u64::from(self.settings.get(reg::HOLD_OFF));
            let accepted_at = self.dispatcher.accepted_at;
            let queued = self.sources[FOLDER].queued(accepted_at + 2) as u64;
            (asks || accepted_at + 1 >= slot.emitted_at + hold_off)
                && slot.ticket + queued < self.jobs
        };
        let emits = slot.is_complete(store)
            && (is_stored || (slot.holds(header.round) && header.marked && may_repeat()));
        if emits {
            slot.emitted_at = if asks { slot.emitted_at } else { now };
            slot.ticket = self.jobs;
            let (header, payload) = slot.result(store, header);
            let alus = slot.alus();
            self.queue_job(now, header, &payload, alus);
        }
        verdict.inspect(|&verdict| self.count(verdict, true));
        self.count(Counter::Folds, emits && is_stored);
        self.count(Counter::Repeats, emits && !is_stored);
        if let Some(stored) = self.stored.as_mut().filter(|_| is_stored) {
            stored.push_back(Stored {
                cycle: now + 1,
                cell: store.cell.emits,
                round: header.round,
                complete: emits,
            });
        }
    }

    pub(super) fn queue_job(&mut self, now: u64, header: Header, payload: &[u8], alus: u64) {
        if self.sources[FOLDER].queued(now) >= SLOTS {
            return self.count(Counter::FoldQueueFull, true);
        }
        let result = CheckedFrame {
            bytes: Frame { header, payload }.to_vec(self.settings.station()),
            kind: Kind::Netfold(header, payload.len()),
        };
        self.sources[FOLDER].push_result(now, result, alus);
        self.jobs += 1;
    }

    fn send(&mut self, now: u64, port: usize, source: usize, is_other: bool, mut frame: Vec<u8>) {
        if let Some(address) = self.settings.attached_port(port) {
            frame[6..12].copy_from_slice(&address.mac());
        }
        self.ports[port].queue(now, source, is_other, frame);
        self.transmit(now, port);
    }
}
