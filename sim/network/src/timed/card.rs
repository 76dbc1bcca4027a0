//! A card on virtual time. It is clocked only while it has work.

use std::io;
use std::time::Duration;

use netfold_planning::conditions::{Conditions, Picos, picos};
use netfold_wire::frame::{BEAT, HEADER_AT, MAX_PAYLOAD, field, frame_len};
use netfold_wire::registers::{self as reg, PORTS, Registers};

use super::link::{LatencyBreakdown, Link, Packet};
use super::traffic::is_competing;
use crate::SharedCard;
use crate::delay_queue::DelayQueue;

const HOLD_OFF: Duration = Duration::from_micros(10);
/// The rounds whose latest input is remembered. More than a group has in flight.
const TRACKED_ROUNDS: usize = 256;

pub struct TimedCard {
    pub card: SharedCard,
    /// The cycle that starts at time 0.
    origin: u64,
    /// Arriving packets, each with its port.
    pub inbox: DelayQueue<Picos, (u16, Packet)>,
    pub links: [Link; PORTS],
    /// By round: the arrival time and latency of the last frame to come in, which an outgoing frame waited for.
    last_inputs: [(Picos, LatencyBreakdown); TRACKED_ROUNDS],
    pub overflowed: u64,
}

impl TimedCard {
    /// Sets the pacing and hold-off of a programmed card to suit `conditions`. Its current cycle becomes time 0.
    pub fn new(
        mut card: SharedCard,
        conditions: &Conditions,
        links: [Link; PORTS],
    ) -> io::Result<Self> {
        let (period, full) = (conditions.period(), frame_len(MAX_PAYLOAD));
        for (port, link) in links.iter().enumerate() {
            // The RTL's pacing assumes Ethernet's 24 bytes of framing.
            let on_wire = link.settings.apply(conditions).on_wire(full, 1);
            let pace = (256 * (full as u64 + 24) * period).div_ceil(on_wire.max(1));
            let pace = pace.min(reg::UNPACED.into()) as u32;
            card.write(reg::word(reg::PACE, port), pace)?;
        }
        card.write(reg::HOLD_OFF, (picos(HOLD_OFF) / period) as u32)?;
        // Attached ports announce their addresses before time 0.
        while card.lock().next_busy_cycle().is_some() {
            card.lock().tick();
        }
        let origin = card.lock().cycle();
        while card.lock().poll_sent().is_some() {}
        Ok(Self {
            card,
            origin,
            inbox: DelayQueue::new(),
            links,
            last_inputs: [Default::default(); TRACKED_ROUNDS],
            overflowed: 0,
        })
    }

    /// Runs the cycles that start up to `horizon`, by when every frame due must be in the inbox.
    /// Returns when to run next.
    pub fn run(
        &mut self,
        conditions: &Conditions,
        horizon: Picos,
        sent: &mut Vec<(u16, Packet)>,
    ) -> Option<Picos> {
        let (mut card, period) = (self.card.lock(), conditions.period());
        let time = |cycle: u64| (cycle - self.origin) * period;
        loop {
            // Poll before the first tick: register accesses clock the card too.
            while let Some(out) = card.poll_sent() {
                // A link that is faster than the datapath still cannot finish before the last beat.
                let beats = out.frame.len().div_ceil(BEAT) as u64 * period;
                let on_link = self.links[usize::from(out.port)].settings.apply(conditions);
                let at =
                    time(out.cycle) + beats.saturating_sub(on_link.on_wire(out.frame.len(), 1));
                let (since, mut latency) = self.last_inputs[round_index(&out.frame)];
                latency.card += at.saturating_sub(since);
                let (link, frame) = (&mut self.links[usize::from(out.port)], out.frame);
                let packet = link.transmit(conditions, Packet { at, frame, latency });
                sent.push((out.port.into(), packet));
            }
            let arrival = (self.inbox.next_due()).map(|at| self.origin + at.div_ceil(period));
            let due = card.next_busy_cycle().into_iter().chain(arrival).min()?;
            if time(due) > horizon {
                return Some(time(due.max(card.cycle())));
            }
            card.skip_to(due);
            let now = time(card.cycle());
            if now > horizon {
                return Some(now);
            }
            while let Some((port, Packet { at, frame, latency })) = self.inbox.pop_due(now) {
                if card.backlog(port as u8) + frame.len() > conditions.port_buffer {
                    self.overflowed += 1;
                } else {
                    if !is_competing(&frame) {
                        self.last_inputs[round_index(&frame)] = (at, latency);
                    }
                    card.feed(port as u8, frame);
                }
            }
            card.tick();
        }
    }
}

fn round_index(frame: &[u8]) -> usize {
    usize::from(frame[HEADER_AT + field::ROUND.start]) % TRACKED_ROUNDS
}
