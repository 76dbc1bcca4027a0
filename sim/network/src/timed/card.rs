//! A Verilated card on virtual time. It is clocked only while it has work.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use netfold_planning::conditions::{Conditions, Picos, picos};
use netfold_wire::frame::{BEAT, HEADER_AT, MAX_PAYLOAD, field, frame_len};
use netfold_wire::registers::{self as reg, PORTS, Registers};

use super::link::{LatencyBreakdown, Link, Packet};
use crate::SharedCard;

const HOLD_OFF: Duration = Duration::from_micros(10);
/// More than the rounds that a group has in flight.
const CAUSES: usize = 256;

pub struct TimedCard {
    pub card: SharedCard,
    /// The cycle that starts at time 0.
    origin: u64,
    /// By time and serial number.
    pub inbox: BTreeMap<(Picos, u64), (u8, Packet)>,
    links: [Link; PORTS],
    /// The latest frame of each round to come in, which is what a frame going out waited for.
    causes: [(Picos, LatencyBreakdown); CAUSES],
    pub overflowed: u64,
}

impl TimedCard {
    /// Sets a card that is programmed already to the conditions, and starts its time.
    pub fn new(mut card: SharedCard, conditions: &Conditions) -> io::Result<Self> {
        let (period, full) = (conditions.period(), frame_len(MAX_PAYLOAD));
        // The RTL reckons with Ethernet's 24 bytes of framing.
        let pace = (256 * (full as u64 + 24) * period).div_ceil(conditions.on_wire(full, 1).max(1));
        for port in 0..PORTS {
            card.write(
                reg::word(reg::PACE, port),
                pace.min(reg::UNPACED.into()) as u32,
            )?;
        }
        card.write(reg::HOLD_OFF, (picos(HOLD_OFF) / period) as u32)?;
        let origin = card.lock().cycle();
        Ok(Self {
            card,
            origin,
            inbox: BTreeMap::new(),
            links: Default::default(),
            causes: [Default::default(); CAUSES],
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
            // Register accesses clock it too.
            while let Some(out) = card.poll_sent() {
                // A link that is faster than the datapath still cannot finish before the last beat.
                let beats = out.frame.len().div_ceil(BEAT) as u64 * period;
                let at =
                    time(out.cycle) + beats.saturating_sub(conditions.on_wire(out.frame.len(), 1));
                let (since, mut journey) = self.causes[cause(&out.frame)];
                journey.card += at.saturating_sub(since);
                let packet = Packet {
                    at,
                    frame: out.frame,
                    journey,
                };
                sent.push((
                    out.port.into(),
                    self.links[usize::from(out.port)].carry(conditions, packet),
                ));
            }
            if card.is_idle() {
                let due = self.inbox.keys().next()?.0.div_ceil(period);
                if due * period > horizon {
                    return Some(due * period);
                }
                card.skip_to(self.origin + due);
            }
            let now = time(card.cycle());
            if now > horizon {
                return Some(now);
            }
            while let Some(entry) = self
                .inbox
                .first_entry()
                .filter(|entry| entry.key().0 <= now)
            {
                let (port, Packet { at, frame, journey }) = entry.remove();
                if card.backlog(port) + frame.len() > conditions.port_buffer {
                    self.overflowed += 1;
                } else {
                    self.causes[cause(&frame)] = (at, journey);
                    card.feed(port, frame);
                }
            }
            card.tick();
        }
    }
}

fn cause(frame: &[u8]) -> usize {
    usize::from(frame[HEADER_AT + field::ROUND.start]) % CAUSES
}
