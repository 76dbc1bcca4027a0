//! What the jobs of a scenario share: the controller, the network, the time and the random numbers.

use std::fmt::Display;
use std::time::Duration;

use netfold_controller::{Client, Controller, Service, service};
use netfold_network::SharedCard;
use netfold_network::timed::{Network, STALL_TIMEOUT};
use netfold_planning::Topology;
use netfold_planning::conditions::{Picos, micros, picos};
use netfold_wire::control::{Reply, Request, Status};
use rand_chacha::ChaCha8Rng;

use super::calls::{Calls, Gate};
use super::faulty_links::FaultyLinks;
use super::{Counts, ScenarioResult, US};

/// The interval at which a scenario's events may happen.
pub const STEP: Picos = 100 * US;
/// The controller's tick. It is far shorter than on a testbed, as is the time between calls.
pub const TICK: Picos = 20 * STEP;

pub type SimulatedController = Controller<SharedCard>;

pub struct Testbed<'a> {
    pub topology: &'a Topology,
    pub rng: ChaCha8Rng,
    pub log: fn(String),
    pub now: Picos,
    /// When the links were mended, or 0.
    pub mended_at: Picos,
    /// The ticks that a restarted controller has yet to take before it has all its cards.
    pub late_ticks: Option<u32>,
    pub controller: SimulatedController,
    pub network: Network<'a, FaultyLinks>,
    pub calls: Calls,
    pub counts: Counts,
}

impl Testbed<'_> {
    pub fn log_event(&self, event: impl Display) {
        (self.log)(format!("{:.0} µs: {event}", micros(self.now)));
    }

    /// The time by which ranks judge a group idle. It runs as fast as the controller's.
    pub fn pin_time(&self) -> Duration {
        service::TICK.mul_f64(self.now as f64 / TICK as f64)
    }

    pub fn status(&mut self) -> ScenarioResult<Status> {
        match self.controller.handle_request(Client(0), Request::Status) {
            Reply::Status(status) => Ok(status),
            _ => Err("the controller has no status".into()),
        }
    }

    /// Lets a waiting rank make its call, or stops it.
    pub fn set_gate(&mut self, rank: usize, gate: Gate, at: Picos) {
        self.calls.ranks[rank].1 = gate;
        self.network.wake(rank, at);
    }

    /// Whether a wait that began at `since` is a hang. A burst takes so many frames, and a stalled rank sends only ten a
    /// second, so bursts can block a long way for that long. The first such wait therefore mends the links.
    pub fn hangs(&mut self, since: Picos) -> bool {
        if self.now <= since.max(self.mended_at) + picos(STALL_TIMEOUT) {
            return false;
        }
        if self.network.weather.are_mended {
            return true;
        }
        self.log_event("a job has stalled, so the links are mended");
        (self.mended_at, self.network.weather.are_mended) = (self.now, true);
        self.counts.stalls += 1;
        false
    }
}
