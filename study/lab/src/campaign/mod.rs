//! Looks for wrong answers and hangs, through the RTL, the driver's engine and the controller.
//!
//! A **scenario** is a random fabric on which jobs come and go, take each other's room and are killed, while links
//! misbehave, a cable is cut and the controller restarts. Its seed decides all of that.

mod calls;
mod connection;
mod faulty_links;
mod job;
mod random;
mod rank;
mod scenario;
mod testbed;

use std::error::Error;
use std::ops::AddAssign;
use std::panic::catch_unwind;

use netfold_planning::conditions::Picos;
use serde::Serialize;

pub use self::random::random_topology;
pub use crate::deprecated::in_campaign::*;

const US: Picos = 1_000_000;

type ScenarioResult<T = ()> = Result<T, Box<dyn Error>>;

/// What happened in one or more scenarios.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    #[serde(flatten)]
    pub totals: Totals,
    /// Busy groups that the controller asked for.
    pub recalled_groups: u64,
    /// Idle groups that the controller took.
    pub evicted_groups: u64,
    /// Groups that a job set up to go on, after the controller had taken its last.
    pub replaced_groups: u64,
    /// Jobs that gave up, as the rules for a way round a dead link were taken.
    pub cut_off_jobs: u64,
    /// Scenarios whose links were mended, as a job had no result for 10 simulated seconds.
    pub stalls: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.totals += other.totals;
        self.recalled_groups += other.recalled_groups;
        self.evicted_groups += other.evicted_groups;
        self.replaced_groups += other.replaced_groups;
        self.cut_off_jobs += other.cut_off_jobs;
        self.stalls += other.stalls;
    }
}

/// The [`Counts`] of calls, jobs and faults.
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
pub fn run(seed: u64, log: fn(String)) -> Result<Counts, String> {
    catch_unwind(|| scenario::play(seed, log).map_err(|error| error.to_string()))
        .unwrap_or_else(|_| Err("a panic".into()))
}
