//! Hosts, links and the RTL in one process, on virtual time. The same seed gives the same run.

mod card;
mod fabric;
mod host;
mod host_io;
mod link;
mod message;
mod network;
mod switch;
mod traffic;

use std::io;
use std::time::Duration;

use netfold_controller::{Client, Controller, Service};
use netfold_driver::{Engine, Mismatch, RetryTiming, Tuning};
use netfold_planning::{Planner, Topology};
use netfold_wire::control::{FoldScope, MemberConfig, Reply, Request, WindowWidth};

use crate::{FaultInjector, Faults, Recorder, SharedCard};

pub use self::fabric::{SimulatedFabric, SimulatorOptions};
pub use self::host::{Overlap, Program};
pub use self::link::LatencyBreakdown;
pub use self::message::{Burst, ReceiveCalls};
pub use self::network::{LinkModel, Network};
pub use crate::deprecated::in_timed::*;

/// The longest that a reordered frame is held: four full frames at 10 Gb/s.
pub const LONGEST_DELAY: Duration = Duration::from_micros(5);
/// A run in which no rank gets a result for this long has stalled: a hundred retries at the longest time-out.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Card(#[from] io::Error),
    #[error("{0}")]
    NoRoom(String),
    #[error("the group was not set up: {0}")]
    Refused(String),
    #[error(transparent)]
    Mismatch(#[from] Mismatch),
    #[error("no rank got a result for 10 simulated seconds: too few frames get through")]
    Stalled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// When the last rank returned from its last call.
    pub time: Picos,
    /// The latency breakdown of that rank's time.
    pub journey: LatencyBreakdown,
    pub window: u16,
    /// Summed over the cards' registers.
    pub folds: u64,
    /// Frames that hosts sent again.
    pub resent: u64,
    /// Frames that a stalled port had no room for.
    pub overflowed: u64,
}

/// A fabric with one group, which is set up at time 0 with the window that a large call would get.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub topology: &'a Topology,
    /// The first hosts have a member each.
    pub members: usize,
    pub planner: &'a Planner,
    pub fold: FoldScope,
    pub conditions: Conditions,
    pub faults: Faults,
    pub tuning: Tuning,
}

/// How long competing traffic flows before the ranks start, so that they find the queues filled.
const WARM_UP: Duration = Duration::from_micros(200);

/// What shares the fabric with a group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contention {
    /// The share of each host's link, below 1, that frames to random other hosts take.
    pub traffic: f64,
    /// How many groups run at once. Each takes the next hosts, and the first hosts again after the last.
    pub jobs: usize,
}

impl Default for Contention {
    fn default() -> Self {
        Self {
            traffic: 0.0,
            jobs: 1,
        }
    }
}

/// Opens a group with a wide window on `hosts`, and joins each member. Returns the members' configurations in order.
pub fn set_up_group(
    controller: &mut Controller<SharedCard>,
    hosts: &[u32],
    fold: FoldScope,
) -> Result<Vec<MemberConfig>, Error> {
    let mut ask = |request| controller.handle_request(Client(0), request);
    let refusal = |reply| match reply {
        Reply::NoRoom { message } => Error::NoRoom(message),
        Reply::Refused { message } => Error::Refused(message),
        other => Error::Refused(format!("{other:?}")),
    };
    let group = match ask(Request::Open {
        hosts: hosts.into(),
        fold,
        width: WindowWidth::Wide,
        call: 1,
    }) {
        Reply::Opened { group } => group,
        other => return Err(refusal(other)),
    };
    let join = |member| match ask(Request::Join { group, member }) {
        Reply::Joined(config) => Ok(config),
        other => Err(refusal(other)),
    };
    (0..hosts.len() as u32).map(join).collect()
}

pub struct Simulation<'a> {
    network: Network<'a, FaultInjector>,
    /// When the ranks start.
    start: Picos,
    /// Whether the [`Outcome`]'s time lasts until no rank owes a round, and not only until the last rank has returned.
    pub until_settled: bool,
}

impl<'a> Simulation<'a> {
    /// The record starts once the group is set up. `tick` is called now and then, here and in [`Self::run`], for
    /// showing progress.
    pub fn with_options(
        setup: Setup<'a>,
        options: SimulatorOptions,
        recorder: &Recorder,
        tick: impl FnMut(),
    ) -> Result<Self, Error> {
        Self::with_contention(setup, options, Contention::default(), recorder, tick)
    }

    /// As [`Self::with_options`]. The ranks are numbered job by job.
    pub fn with_contention(
        setup: Setup<'a>,
        options: SimulatorOptions,
        contention: Contention,
        recorder: &Recorder,
        tick: impl FnMut(),
    ) -> Result<Self, Error> {
        let mut fabric = SimulatedFabric::new(&setup, options, recorder, tick)?;
        let (all_hosts, mut members) = (setup.topology.hosts().len() as u32, Vec::new());
        let mut next_hosts = (0..all_hosts.max(setup.members as u32)).cycle();
        for _ in 0..contention.jobs {
            let hosts = Vec::from_iter(next_hosts.by_ref().take(setup.members));
            let configs = set_up_group(&mut fabric.controller, &hosts, setup.fold)?;
            let details = fabric.controller.details(&Reply::Joined(configs[0]));
            let details = details.unwrap_or_default();
            let engine = |config| {
                Engine::new(config, RetryTiming::default(), setup.tuning).with_details(&details)
            };
            members.extend(hosts.into_iter().zip(configs.into_iter().map(engine)));
        }
        let (mut network, mut start) = (fabric.start(&setup, recorder)?, 0);
        network.filters_by_group = contention.jobs > 1;
        if contention.traffic > 0.0 && all_hosts > 1 {
            network.start_traffic(contention.traffic, setup.faults.seed);
            start = picos(WARM_UP);
        }
        for (host, engine) in members {
            network.start(start, host as usize, engine);
        }
        Ok(Self {
            network,
            start,
            until_settled: false,
        })
    }

    /// Starts all ranks together, and runs until each has made its last call. `tick` gets the time.
    pub fn run(
        mut self,
        program: &mut impl Program,
        mut tick: impl FnMut(Picos),
    ) -> Result<Outcome, Error> {
        while self.network.running() > 0 {
            let until = self.network.active_at() + picos(STALL_TIMEOUT);
            tick(self.network.step(until, program)?.ok_or(Error::Stalled)?);
        }
        let mut outcome = match self.until_settled {
            true => self.network.settled_outcome()?,
            false => self.network.outcome()?,
        };
        outcome.time -= self.start;
        Ok(outcome)
    }
}
