//! Looks for wrong answers and hangs, through the RTL, the driver's engine and the controller.
//!
//! A **scenario** is a random fabric on which jobs come and go and are killed, while links misbehave,
//! a cable is cut and the controller restarts. Its seed decides all of that.

mod draw;
mod scenario;
mod storm;

use std::ops::AddAssign;
use std::panic::catch_unwind;

use netfold_planning::conditions::Picos;
use serde::Serialize;

pub use self::draw::random_topology;

const US: Picos = 1_000_000;

/// What scenarios have been through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    pub scenarios: u64,
    /// Calls from which every rank returned with the right result.
    pub collectives: u64,
    pub jobs: u64,
    pub killed_jobs: u64,
    pub restarts: u64,
    pub cut_links: u64,
    /// Running groups that were taken round a link.
    pub moved_groups: u64,
    /// Frames that were lost, doubled, delayed, damaged or followed by an old one.
    pub harmed_frames: u64,
    /// From the cards' registers.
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

/// Plays one scenario, and tells `log` of each event. An error says which promise was broken.
pub fn play(seed: u64, log: fn(String)) -> Result<Totals, String> {
    catch_unwind(|| scenario::play(seed, log).map_err(|error| error.to_string()))
        .unwrap_or_else(|_| Err("a panic".into()))
}
