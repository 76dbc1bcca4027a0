//! `netfold_dispatch`: serves the sources in turn, and applies a rule to each one's oldest frame.

use netfold_bridge::{Sent, Stored};
use netfold_wire::frame::{HEADER_AT, field};
use netfold_wire::registers::{self as reg, Counter, PORTS};
use netfold_wire::tables::{InputRole, RULES, Route, Rule, SLOTS, Store};
use netfold_wire::{Frame, Header, Label};

use super::ingress::{CheckedFrame, Kind};
use super::{CardModel, FOLDER};

/// Cycles from choosing a source until the decision on its frame.
const LOOKUP_CYCLES: u64 = 4;
/// Cycles from a decision until the source has let go of a frame that goes nowhere. Moving a frame adds its beats.
const TAKE_CYCLES: u64 = 2;
const ALL_PORTS: u8 = (1 << PORTS) - 1;

#[derive(Default)]
pub struct Dispatcher {
    /// The source that is being served, or was last.
    source: usize,
    is_serving: bool,
    /// The cycle of the decision on that source's frame, or from which the dispatcher is idle.
    at: u64,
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
    /// The cycle of the dispatcher's next step.
    pub(super) fn next_dispatch(&self) -> Option<u64> {
        let Dispatcher { is_serving, at, .. } = self.dispatcher;
        let first_ready = || self.sources.iter().filter_map(|s| s.ready_at()).min();
        is_serving
            .then_some(at)
            .or_else(|| Some(first_ready()?.max(at)))
    }

    /// Takes that step: decides on the frame that is being served, if any, and chooses the next source.
    pub(super) fn dispatch(&mut self) {
        let now = self.next_dispatch().expect("a step is due");
        let (last, was_serving) = (self.dispatcher.source, self.dispatcher.is_serving);
        if was_serving && !self.decide(now, last) {
            return;
        }
        let others = self.sources.len() - usize::from(was_serving);
        let mut in_turn = (1..=others).map(|after| (last + after) % self.sources.len());
        let next = in_turn.find(|&next| self.sources[next].ready_at().is_some_and(|at| at <= now));
        let dispatcher = &mut self.dispatcher;
        (dispatcher.source, dispatcher.is_serving) = (next.unwrap_or(last), next.is_some());
        dispatcher.at = now + if next.is_some() { LOOKUP_CYCLES } else { 1 };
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
                (rule, rule.map_or(0, |rule| rule.ports & allowed))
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
        if source == FOLDER && ports_in(ports).any(|port| !self.ports[port].is_almost_empty(now)) {
            return true;
        }
        let head = self.sources[source].head();
        let (kind, beats) = (head.kind, head.beats());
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

        let with_room = ports_in(ports).filter(|&port| self.ports[port].has_room(now));
        let granted = with_room.fold(0, |mask, port| mask | 1 << port);
        let done_at = now + TAKE_CYCLES + beats * u64::from(granted != 0 || bank.is_some());
        bank.inspect(|&bank| self.banks_free_at[bank] = done_at + 1);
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
            self.send(now, port, frame);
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
            let is_queued = slot.ticket + self.sources[FOLDER].queued(now) as u64 >= self.jobs;
            (asks || now > slot.emitted_at + hold_off) && !is_queued
        };
        let emits = slot.is_complete(store)
            && (is_stored || (slot.holds(header.round) && header.marked && may_repeat()));
        if emits {
            slot.emitted_at = if asks { slot.emitted_at } else { now };
            slot.ticket = self.jobs;
            let (header, payload) = slot.result(store, header);
            self.queue_job(now, header, &payload);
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

    pub(super) fn queue_job(&mut self, now: u64, header: Header, payload: &[u8]) {
        if self.sources[FOLDER].queued(now) >= SLOTS {
            return self.count(Counter::FoldQueueFull, true);
        }
        let result = CheckedFrame {
            bytes: Frame { header, payload }.to_vec(self.settings.station()),
            kind: Kind::Netfold(header, payload.len()),
        };
        self.sources[FOLDER].push_result(now, result);
        self.jobs += 1;
    }

    fn send(&mut self, now: u64, port: usize, mut frame: Vec<u8>) {
        if let Some(address) = self.settings.attached_port(port) {
            frame[6..12].copy_from_slice(&address.mac());
        }
        let pace = self.settings.get(reg::word(reg::PACE, port));
        self.sent.push_back(Sent {
            port: port as u8,
            cycle: self.ports[port].send(now, frame.len(), pace),
            user: 0,
            frame,
        });
    }
}
