//! Shows the progress of a long run on standard error: updated in place on a terminal, else a line at a time.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use netfold_planning::conditions::{Picos, micros};

pub struct Progress {
    label: String,
    terminal: bool,
    shown_at: Instant,
    ticks: u32,
}

impl Progress {
    pub fn new(label: String) -> Self {
        Self {
            label,
            terminal: io::stderr().is_terminal(),
            shown_at: Instant::now(),
            ticks: 0,
        }
    }

    pub fn tick(&mut self, simulated: Option<Picos>) {
        self.ticks = self.ticks.wrapping_add(1);
        let interval = Duration::from_millis(if self.terminal { 250 } else { 2000 });
        if !self.ticks.is_multiple_of(64) || self.shown_at.elapsed() < interval {
            return;
        }
        self.shown_at = Instant::now();
        let state = simulated.map_or("setting up, or timing host algorithms".into(), |time| {
            format!("{:.0} µs simulated", micros(time))
        });
        let end = if self.terminal { "\x1b[K\r" } else { "\n" };
        write!(io::stderr(), "netfold: {}: {state}{end}", self.label).ok();
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.terminal {
            write!(io::stderr(), "\x1b[K").ok();
        }
    }
}
