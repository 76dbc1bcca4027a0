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
        if self.ticks.is_multiple_of(64) {
            self.show(|| simulated_time(simulated));
        }
    }

    /// Shows a state, unless the last one is too recent.
    pub fn show(&mut self, state: impl FnOnce() -> String) {
        let interval = Duration::from_millis(if self.terminal { 250 } else { 2000 });
        if self.shown_at.elapsed() >= interval {
            self.shown_at = Instant::now();
            let end = if self.terminal { "\x1b[K\r" } else { "\n" };
            // In one piece, as the tasks of a sweep share standard error.
            let line = format!("netfold: {}: {}{end}", self.label, state());
            io::stderr().write_all(line.as_bytes()).ok();
        }
    }

    /// Makes room for other output on a terminal.
    pub fn clear(&self) {
        if self.terminal {
            write!(io::stderr(), "\x1b[K").ok();
        }
    }
}

pub fn simulated_time(simulated: Option<Picos>) -> String {
    simulated.map_or("setting up, or timing host algorithms".into(), |time| {
        format!("{:.0} µs simulated", micros(time))
    })
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
