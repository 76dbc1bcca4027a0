//! Looks for wrong answers and hangs, through the RTL, the driver's engine and the controller.
//!
//! A **scenario** is a random fabric on which jobs come and go and are killed, while links misbehave,
//! a cable is cut and the controller restarts. Its seed decides all of that.

mod faulty_links;
mod random;
mod scenario;

use std::ops::AddAssign;
use std::panic::catch_unwind;

use netfold_planning::conditions::Picos;
use serde::Serialize;

pub use self::random::random_topology;

const US: Picos = 1_000_000;

/// Counts of what happened in one or more scenarios.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    pub scenarios: u64,
    /// Calls from which every rank returned with the right result.
    pub collectives: u64,
    pub jobs: u64,
    pub killed_jobs: u64,
    pub restarts: u64,
    pub cut_links: u64,
    /// Running groups that were rerouted round a link.
    pub moved_groups: u64,
    /// Frames that were lost, duplicated, delayed, corrupted or followed by the replay of an old frame.
    pub harmed_frames: u64,
    /// Folds, from the cards' registers.
    pub folds: u64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.scenarios += other.scenarios;
        self.collectives += other.collectives;
        self.jobs += other.jobs;
        self.killed_jobs += other.killed_jobs;
        self.restarts += other.restarts;
        self.cut_links += other.cut_links;
        self.moved_groups += other.moved_groups;
        self.harmed_frames += other.harmed_frames;
        self.folds += other.folds;
    }
}

/// Runs one scenario, and passes each event to `log`. An error says which check failed.
pub fn play(seed: u64, log: fn(String)) -> Result<Totals, String> {
    catch_unwind(|| scenario::play(seed, log).map_err(|error| error.to_string()))
        .unwrap_or_else(|_| Err("a panic".into()))
}
