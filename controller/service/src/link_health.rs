//! Judges a link by its loss, and keeps one that flaps out of use.

use std::collections::{HashMap, HashSet};

use netfold_planning::topology::Port;

/// The weight of one tick in the average. Five silent ticks reach [`MAX_LOSS`].
const WEIGHT: f32 = 1.0 / 16.0;
const MAX_LOSS: f32 = 0.25;
/// The ticks in a row with no loss after which a link is up again, and after which it need not be watched.
const CLEAN_TICKS: u32 = 4;
const SETTLED_TICKS: u32 = 8;

/// A link that fails again soon is held down for a time, which doubles between these bounds. In ticks.
const MIN_HOLD: u64 = 8;
const MAX_HOLD: u64 = 120;
const MEMORY: u64 = 240;

#[derive(Default)]
pub struct LinkHealth {
    loss: f32,
    clean_ticks: u32,
    is_down: bool,
}

impl LinkHealth {
    /// `lost` is the share of a tick's probes that did not arrive.
    pub fn record(&mut self, lost: f32) {
        self.loss += (lost - self.loss) * WEIGHT;
        self.clean_ticks = if lost > 0.0 {
            0
        } else {
            self.clean_ticks.saturating_add(1)
        };
        self.is_down |= self.loss >= MAX_LOSS;
        if self.is_down && self.clean_ticks >= CLEAN_TICKS {
            (self.loss, self.is_down) = (0.0, false);
        }
    }

    pub fn is_down(&self) -> bool {
        self.is_down
    }

    /// Whether the latest probes have arrived, and there is no reason to send more.
    pub fn is_sound(&self) -> bool {
        self.clean_ticks >= if self.loss > 0.0 { SETTLED_TICKS } else { 1 }
    }

    /// Whether more probes could soon change the verdict.
    pub fn is_changing(&self) -> bool {
        match self.is_down {
            true => self.clean_ticks > 0,
            false => self.loss > 0.0 && !self.is_sound(),
        }
    }
}

struct Outage {
    is_over: bool,
    /// The last tick at which the link was down.
    seen_at: u64,
    hold: u64,
}

#[derive(Default)]
pub struct FlapDamper(HashMap<Port, Outage>);

impl FlapDamper {
    /// Takes the ports that are down at the tick `now`, and returns those that count as down.
    pub fn damp(&mut self, down: &HashSet<Port>, now: u64) -> HashSet<Port> {
        self.0.retain(|_, outage| now < outage.seen_at + MEMORY);
        for &port in down {
            self.0.entry(port).or_insert(Outage {
                is_over: false,
                seen_at: now,
                hold: 0,
            });
        }
        for (port, outage) in &mut self.0 {
            let was_over = std::mem::replace(&mut outage.is_over, !down.contains(port));
            if !outage.is_over {
                outage.seen_at = now;
                outage.hold = if was_over {
                    (2 * outage.hold).clamp(MIN_HOLD, MAX_HOLD)
                } else {
                    outage.hold
                };
            }
        }
        let held = self
            .0
            .iter()
            .filter(|(_, outage)| !outage.is_over || now < outage.seen_at + outage.hold);
        held.map(|(&port, _)| port).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the link counts as down at each of 400 ticks, given whether each loses its probes.
    fn verdicts(loses: impl Fn(u64) -> bool) -> Vec<bool> {
        let (mut health, mut damper) = (LinkHealth::default(), FlapDamper::default());
        let verdict = |now| {
            health.record(f32::from(u8::from(loses(now))));
            let down = health.is_down().then_some(Port { node: 0, number: 0 });
            !damper.damp(&down.into_iter().collect(), now).is_empty()
        };
        (0..400).map(verdict).collect()
    }

    #[test]
    fn a_link_is_down_from_its_fifth_silent_tick_to_its_fourth_clean_one() {
        let down = verdicts(|now| now < 10);
        assert_eq!(
            Vec::from_iter((0..400).filter(|&now| down[now])),
            Vec::from_iter(4..13)
        );
        assert!(!verdicts(|now| now % 10 == 0).contains(&true));
    }

    #[test]
    fn a_link_that_flaps_stays_down() {
        assert!(!verdicts(|now| now % 4 < 2)[12..].contains(&false));
        assert!(!verdicts(|now| now % 40 < 10)[130..].contains(&false));
    }
}
