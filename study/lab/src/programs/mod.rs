//! Runs whole programs on virtual time: a live one under `netfold run --timed`, or a trace under `netfold predict`.
//!
//! Each rank has a clock and a core, and takes its [`Action`]s in turn. One queue of events orders all ranks, their
//! messages, and the [timed network](netfold_network::timed), in which the real driver and controller run the cards.

mod algorithms;
mod communicators;
mod fallback;
mod groups;
mod lookahead;
mod mailbox;
mod members;
mod messages;
mod rank;
mod times;
mod trace;

use std::collections::BTreeMap;
use std::sync::Arc;

use netfold_controller::card;
use netfold_driver::{Mismatch, OffloadPolicy, Tuning};
use netfold_network::timed::{self, Network, STALL_TIMEOUT, SimulatedFabric, SimulatorOptions};
use netfold_network::{DelayQueue, FaultCounts, FaultInjector, Faults, Recorder};
use netfold_planning::conditions::{Conditions, Picos, picos};
use netfold_planning::{Planner, Topology};
use netfold_trace::action::{Action, Answer, WORLD};
use netfold_wire::control::FoldScope;
use netfold_wire::registers::Counter;
use rustc_hash::FxHashMap;

pub use self::algorithms::AlgorithmCache;
use self::communicators::Communicator;
use self::groups::Groups;
use self::messages::{Links, Message, Transit};
use self::rank::{Finished, Rank};
pub use self::times::{FunctionTime, Times};
pub use self::trace::replay;

/// The default for [`Cluster::set_up`], from the table of `netfold costs` in `docs/measuring.md`.
pub const SET_UP: Picos = 200_000_000;

/// What carries MPI's own messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MpiNetwork {
    /// One plain switch: the topology's own if it has one, and otherwise one beside the cards' network.
    #[default]
    Switch,
    /// The topology's links, along a spanning tree.
    Fabric,
}

impl MpiNetwork {
    pub const ALL: [Self; 2] = [Self::Switch, Self::Fabric];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Switch => "switch",
            Self::Fabric => "fabric",
        }
    }
}

/// What a program runs on. Its ranks are [placed](Topology::place) on the hosts in blocks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cluster {
    pub topology: Arc<Topology>,
    pub ranks: usize,
    pub planner: Planner,
    pub conditions: Conditions,
    pub simulator: SimulatorOptions,
    /// They apply to netfold's frames, and not to MPI's messages.
    pub faults: Faults,
    pub policy: OffloadPolicy,
    pub mpi_network: MpiNetwork,
    /// What setting a group up and releasing it costs, for each of its ranks.
    pub set_up: Picos,
}

impl Cluster {
    /// Under the reference conditions, with the default choice of what to offload.
    pub fn new(topology: Topology, ranks: usize) -> Self {
        Self {
            topology: topology.into(),
            ranks,
            planner: Planner::default(),
            conditions: Conditions::default(),
            simulator: SimulatorOptions::default(),
            faults: Faults::default(),
            policy: OffloadPolicy {
                always: false,
                ..OffloadPolicy::ANYTHING
            },
            mpi_network: MpiNetwork::Switch,
            set_up: SET_UP,
        }
    }
}

/// Where the ranks' actions come from.
pub trait Ranks {
    /// The rank's next action, at the virtual time `now`. `None` stops the simulation.
    fn next(&mut self, rank: usize, now: Picos) -> Option<Action>;
    /// Answers the rank's latest action. `clock` is when the rank goes on.
    fn answer(&mut self, rank: usize, clock: Picos, answer: Answer);
}

#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error(transparent)]
    Network(#[from] timed::Error),
    #[error(transparent)]
    Mismatch(#[from] Mismatch),
    #[error("{0}")]
    Invalid(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every rank has entered `MPI_Finalize`.
    Finished,
    /// [`Ranks::next`] has stopped the simulation.
    Stopped,
    /// No rank can go on. The text says what some wait for.
    Stuck(String),
}

#[non_exhaustive]
pub struct Outcome {
    pub ending: Ending,
    pub times: Times,
    /// Each card's counters.
    pub cards: Vec<Vec<(Counter, u32)>>,
    /// How many groups were set up, by algorithm.
    pub groups: BTreeMap<&'static str, u64>,
    pub faults: FaultCounts,
    /// Frames that a stalled port had no room for.
    pub overflowed: u64,
}

enum Event {
    Run(usize),
    /// Some frames of a message are ready to leave a switch or a card.
    Forward(Transit),
    Arrive(Message),
    /// One of this rank's requests is complete.
    Finish(usize, Finished),
}

struct Simulator<'a> {
    cluster: &'a Cluster,
    /// The cluster's conditions, with the hosts' links in place of the default ones.
    conditions: Conditions,
    now: Picos,
    events: DelayQueue<Picos, Event>,
    ranks: Vec<Rank>,
    /// How many ranks have not ended.
    running: usize,
    comms: FxHashMap<u64, Communicator>,
    /// The ranks that have come to each [`Action::Meet`].
    meetings: FxHashMap<u64, Vec<usize>>,
    /// The ranks of a meeting that has just become complete.
    met: Vec<usize>,
    links: Links,
    algorithms: &'a mut AlgorithmCache,
    network: Network<'a, FaultInjector>,
    groups: Groups,
    recorder: &'a Recorder,
    times: times::Ledger,
}

/// Runs the ranks to their end. `algorithms` may serve several simulations under the same conditions.
pub fn simulate(
    cluster: &Cluster,
    ranks: &mut impl Ranks,
    algorithms: &mut AlgorithmCache,
    recorder: &Recorder,
) -> Result<Outcome, ProgramError> {
    let mut simulator = Simulator::new(cluster, algorithms, recorder)?;
    let ending = simulator.run(ranks)?;
    let (fabric, network) = (&mut simulator.groups.fabric, &simulator.network);
    let cards = fabric.cards.iter_mut().map(card::counters);
    Ok(Outcome {
        ending,
        times: simulator.times.finish(&simulator.ranks),
        cards: (cards.collect::<Result<_, _>>()).map_err(timed::Error::Card)?,
        groups: fabric.controller.planned.clone(),
        faults: network.weather.counts(),
        overflowed: network.overflowed(),
    })
}

impl<'a> Simulator<'a> {
    fn new(
        cluster: &'a Cluster,
        algorithms: &'a mut AlgorithmCache,
        recorder: &'a Recorder,
    ) -> Result<Self, ProgramError> {
        let topology = &*cluster.topology;
        let setup = timed::Setup {
            topology,
            members: cluster.ranks.min(topology.hosts().len()),
            planner: &cluster.planner,
            fold: FoldScope::All,
            conditions: cluster.conditions,
            faults: cluster.faults,
            tuning: Tuning::default(),
        };
        let fabric = SimulatedFabric::new(&setup, cluster.simulator, recorder, || {})?;
        let mut network = fabric.start(&setup, recorder)?;
        network.filters_by_group = true;
        let mut times = times::Ledger::default();
        let init = times.function("Init".into());
        let hosts = topology.place(cluster.ranks).into_iter();
        let mut simulator = Self {
            cluster,
            conditions: topology.host_conditions(&cluster.conditions, cluster.ranks),
            now: 0,
            events: DelayQueue::new(),
            ranks: hosts.map(|host| Rank::new(host, init)).collect(),
            running: cluster.ranks,
            comms: FxHashMap::default(),
            meetings: FxHashMap::default(),
            met: Vec::new(),
            links: Links::new(cluster),
            algorithms,
            network,
            groups: Groups::new(fabric),
            recorder,
            times,
        };
        let world = Vec::from_iter(0..cluster.ranks as u32);
        simulator.add_communicator(WORLD, world);
        (0..cluster.ranks).for_each(|rank| simulator.wake(rank));
        Ok(simulator)
    }

    fn run(&mut self, source: &mut impl Ranks) -> Result<Ending, ProgramError> {
        while self.running > 0 {
            if self.step_network()? {
                continue;
            }
            let Some(due) = self.events.next_due() else {
                return Ok(Ending::Stuck(self.describe_waits()));
            };
            self.now = self.now.max(due);
            match self.events.pop_due(due).expect("it is due") {
                Event::Run(rank) if !self.run_rank(rank, source)? => return Ok(Ending::Stopped),
                Event::Run(_) => {}
                Event::Forward(transit) => self.forward(transit),
                Event::Arrive(message) => self.arrive(message),
                Event::Finish(rank, finished) => {
                    self.ranks[rank].lookahead.note_arrival();
                    self.finish(rank, finished);
                }
            }
        }
        // Calls that have returned early go on, and the cards' counters should have them.
        self.events = DelayQueue::new();
        self.close_all_groups();
        while self.network.running() > 0 {
            if !self.step_network()? {
                return Err(timed::Error::Stalled.into());
            }
        }
        Ok(Ending::Finished)
    }

    /// Takes a step of the cards or of their members, unless an event comes first or nothing moves there any more.
    fn step_network(&mut self) -> Result<bool, ProgramError> {
        let stalled_at = self.network.active_at().max(self.groups.used_at) + picos(STALL_TIMEOUT);
        let until = self.events.next_due().unwrap_or(stalled_at);
        let Some(now) = self.network.step(until, &mut self.groups.members)? else {
            return Ok(false);
        };
        self.now = self.now.max(now);
        self.deliver_results();
        self.advance_set_ups()?;
        Ok(true)
    }
}
