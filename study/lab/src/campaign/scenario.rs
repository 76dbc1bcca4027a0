//! One scenario, from its first job until the cards are empty again.

use std::error::Error;
use std::ops::Range;

use netfold_controller::openflow::Model;
use netfold_controller::{Client, Controller, Service, card};
use netfold_driver::{Engine, RetryTiming, Tuning};
use netfold_network::SharedCard;
use netfold_network::timed::{Network, STALL_TIMEOUT};
use netfold_planning::conditions::{Conditions, Picos, micros, picos};
use netfold_planning::topology::{Peer, Port};
use netfold_planning::{Planner, Topology, algorithm};
use netfold_wire::control::WindowWidth::{Narrow, Spare, Wide};
use netfold_wire::control::{FoldScope, MemberConfig, Reply, Request};
use netfold_wire::frame::payload_within;
use netfold_wire::tables::SLOTS;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::faulty_links::FaultyLinks;
use super::random::{self, one_of};
use super::{Totals, US};
use crate::jobs::Jobs;
use crate::ranks::Ranks;

const JOBS: usize = 8;
const MAX_RUNNING_JOBS: usize = 3;
/// The interval at which a scenario's events may happen.
const STEP: Picos = 100 * US;
/// The controller's tick. It is far shorter than on a testbed, as is the time between calls.
const TICK: Picos = 20 * STEP;
/// Long enough for its results to be cached on their way.
const LONG_RING: &str = "ring:18";
/// A job on that ring can take a minute to simulate.
const LONG_RING_JOBS: usize = 2;
const TOPOLOGIES: [&str; 10] = [
    "attached:11",
    "attached:6:flooding",
    "star:4",
    "tree:9",
    "ring:5",
    "torus:3x2",
    "hypercube:3",
    "openflow:6",
    "leafspine:2x3x2",
    "dragonfly:3x2x1",
];

type ScenarioResult<T = ()> = Result<T, Box<dyn Error>>;

struct Job {
    number: usize,
    /// Each rank's number is also its client number at the controller.
    ranks: Range<usize>,
    kill_at: Option<Picos>,
}

struct Scenario<'a> {
    topology: &'a Topology,
    rng: ChaCha8Rng,
    log: fn(String),
    now: Picos,
    /// When the links were mended, or 0.
    mended_at: Picos,
    cards: Vec<SharedCard>,
    switches: Vec<Model>,
    controller: Controller<SharedCard>,
    network: Network<'a, FaultyLinks>,
    programs: Jobs,
    running: Vec<Job>,
    totals: Totals,
}

pub fn play(seed: u64, log: fn(String)) -> ScenarioResult<Totals> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (is_random, is_long_ring) = (rng.random(), rng.random_ratio(1, 100));
    let topology = match is_random {
        _ if is_long_ring => Topology::load(LONG_RING)?,
        true => random::random_topology(&mut rng),
        false => Topology::load(one_of(&mut rng, &TOPOLOGIES))?,
    };
    log(format!("the topology:\n{}", topology.description()));
    let cards = Vec::from_iter(topology.cards().iter().map(|_| SharedCard::default()));
    let switches = Vec::from_iter(topology.switches().iter().map(|_| Model::default()));
    let mut controller = Controller::new(topology.clone(), cards.clone(), switches.clone())?;
    controller.seed(rng.random());
    let links = FaultyLinks::new(&mut rng);
    let scenario = Scenario {
        network: Network::new(&topology, Conditions::default(), links, &cards, &switches)?,
        topology: &topology,
        rng,
        log,
        now: 0,
        mended_at: 0,
        cards,
        switches,
        controller,
        programs: Jobs::default(),
        running: Vec::new(),
        totals: Totals::default(),
    };
    scenario.run(if is_long_ring { LONG_RING_JOBS } else { JOBS })
}

impl Scenario<'_> {
    fn run(mut self, jobs: usize) -> ScenarioResult<Totals> {
        let mut random_time = || {
            self.rng
                .random_ratio(1, 2)
                .then(|| self.rng.random_range(1..300) * STEP)
        };
        let (cut_at, restart_at) = (random_time(), random_time());
        let (flaps, mut cut_ends) = (self.rng.random_ratio(1, 3), Vec::new());
        while self.programs.count() < jobs || !self.running.is_empty() {
            if self.programs.count() < jobs
                && self.running.len() < MAX_RUNNING_JOBS
                && self.rng.random_ratio(1, 4)
            {
                self.start_job()?;
            }
            if cut_at == Some(self.now) {
                cut_ends = self.cut();
            }
            // A cable that flaps works for a tenth of every four ticks.
            let works = flaps && self.now % (4 * TICK) < 4 * TICK / 10;
            self.network.weather.cut.clone_from(&cut_ends);
            self.network.weather.cut.retain(|_| !works);
            if restart_at == Some(self.now) {
                self.restart()?;
            }
            if self.now.is_multiple_of(TICK) {
                self.tick()?;
            }
            self.now += STEP;
            while self.network.step(self.now, &mut self.programs)?.is_some() {}
            if let Some([job, member, phase]) = self.programs.wrong {
                let place = format!("member {member} of job {job}, in phase {phase}");
                return Err(format!("a wrong answer for {place}").into());
            }
            self.reap()?;
        }
        self.check_cards_empty()?;
        let collectives = self.programs.finished() as u64;
        let folds = self.network.outcome()?.folds;
        if folds < collectives {
            let message = format!("the cards counted {folds} folds in {collectives} collectives");
            return Err(message.into());
        }
        Ok(Totals {
            scenarios: 1,
            collectives,
            jobs: jobs as u64,
            moved_groups: self.totals.moved_groups + self.controller.moved,
            harmed_frames: self.network.weather.affected_frames,
            folds,
            ..self.totals
        })
    }

    fn log_event(&self, event: impl std::fmt::Display) {
        (self.log)(format!("{:.0} µs: {event}", micros(self.now)));
    }

    fn request(&mut self, client: usize, request: Request) -> Reply {
        self.controller
            .handle_request(Client(client as u64), request)
    }

    fn start_job(&mut self) -> ScenarioResult {
        let (rng, number) = (&mut self.rng, self.programs.count());
        let mut hosts = Vec::from_iter(0..self.topology.hosts().len() as u32);
        hosts.shuffle(rng);
        hosts.truncate(rng.random_range(1..=2 * hosts.len()));
        self.controller.planner = Planner {
            algorithm: algorithm::ALL
                .choose(rng)
                .copied()
                .filter(|_| rng.random_ratio(5, 6)),
            multicast: rng.random_ratio(3, 4),
            schedule: None,
        };
        let fold = match rng.random_ratio(1, 6) {
            true => one_of(rng, &[FoldScope::Inclusive, FoldScope::Exclusive]),
            false => FoldScope::All,
        };
        let width = one_of(rng, &[Narrow, Narrow, Spare, Wide]);
        let phases = Vec::from_iter(
            (0..rng.random_range(2..6)).map(|_| random::workload(rng, hosts.len(), fold)),
        );
        let kill_at = rng
            .random_ratio(1, 5)
            .then(|| self.now + rng.random_range(1..40) * STEP);

        let (first, call) = (self.network.started(), 1);
        let open = Request::Open {
            hosts: hosts.clone(),
            fold,
            width,
            call,
        };
        let group = match self.request(first, open) {
            Reply::Opened { group } => group,
            Reply::NoRoom { message } if self.hangs(self.network.active_at()) => {
                return Err(format!("no job can start: {message}").into());
            }
            Reply::NoRoom { .. } => return Ok(()),
            other => return Err(format!("job {number} got no group: {other:?}").into()),
        };
        self.log_event(format!(
            "job {number} on {hosts:?}, {width:?}, {:?}: {phases:?}",
            self.controller.planner
        ));
        let max_payload = payload_within(one_of(&mut self.rng, &[1500, 1500, 1500, 1400, 576]));
        for (member, &host) in (0..).zip(&hosts) {
            let reply = self.request(first + member as usize, Request::Join { group, member });
            let (Some(details), Reply::Joined(config)) = (self.controller.details(&reply), reply)
            else {
                return Err(format!("member {member} of job {number} could not join").into());
            };
            let engine = Engine::new(config, RetryTiming::default(), Tuning::default());
            let engine = engine.with_details(&details).with_max_payload(max_payload);
            self.network.start(self.now, host as usize, engine);
        }
        let phases = phases
            .iter()
            .map(|(calls, bytes)| Ranks::new(calls, hosts.len(), *bytes, self.rng.random()));
        self.programs.add(phases.collect(), hosts.len());
        let ranks = first..first + hosts.len();
        self.running.push(Job {
            number,
            ranks,
            kill_at,
        });
        self.network.wake_cards(self.now);
        Ok(())
    }

    /// Whether a wait that began at `since` is a hang. A burst takes so many frames, and a stalled rank sends only ten a
    /// second, so bursts can block a long way for that long. The first such wait therefore mends the links.
    fn hangs(&mut self, since: Picos) -> bool {
        if self.now <= since.max(self.mended_at) + picos(STALL_TIMEOUT) {
            return false;
        }
        if self.network.weather.are_mended {
            return true;
        }
        self.log_event("a job has stalled, so the links are mended");
        (self.mended_at, self.network.weather.are_mended) = (self.now, true);
        false
    }

    /// Removes the jobs that have finished or are due to be killed. Fails if a job hangs.
    fn reap(&mut self) -> ScenarioResult {
        for job in std::mem::take(&mut self.running) {
            let (number, ranks) = (job.number, job.ranks.clone());
            let is_running = ranks.clone().any(|rank| self.network.is_running(rank));
            if is_running && job.kill_at != Some(self.now) {
                let active_at = ranks.clone().map(|rank| self.network.rank(rank).1).max();
                if active_at.is_some_and(|at| self.hangs(at)) {
                    return Err(format!("job {number} hangs").into());
                }
                self.running.push(job);
                continue;
            }
            let ending = if is_running { "is killed" } else { "ends" };
            self.log_event(format!("job {number} {ending}"));
            self.totals.killed_jobs += u64::from(is_running);
            for rank in ranks {
                self.network.end(rank);
                self.controller.handle_disconnect(Client(rank as u64))?;
            }
            self.network.wake_cards(self.now);
        }
        Ok(())
    }

    fn member_configs(&self) -> Vec<(usize, MemberConfig)> {
        let ranks = self.running.iter().flat_map(|job| job.ranks.clone());
        ranks
            .map(|rank| (rank, *self.network.rank(rank).0.config()))
            .collect()
    }

    fn tick(&mut self) -> ScenarioResult {
        for (rank, MemberConfig { group, .. }) in self.member_configs() {
            let (engine, active_at) = self.network.rank(rank);
            let waits = !engine.is_settled() && self.now > active_at + TICK;
            if let Some(round) = engine.oldest_round().filter(|_| waits) {
                let request = Request::Stalled {
                    group,
                    sender: engine.stripes().of_round(round),
                    round,
                    telling: true,
                };
                match self.request(rank, request) {
                    Reply::Found {
                        findings,
                        news: true,
                    } => self.log_event(format!("rank {rank} hears {findings:?}")),
                    Reply::Found { .. } => {}
                    other => return Err(format!("rank {rank} asks why it waits: {other:?}").into()),
                }
            }
        }
        for notice in self.controller.handle_tick() {
            self.log_event(notice);
        }
        self.network.wake_cards(self.now);
        Ok(())
    }

    /// Cuts a cable between two cards, chosen among the cables whose loss leaves the fabric connected. Returns the
    /// ends that no frame reaches.
    fn cut(&mut self) -> Vec<Peer> {
        let topology = self.topology;
        let is_spare = |&(near, far): &(Peer, Port)| {
            let paths = topology.paths_by(0, |port| {
                (Peer::Port(port) != near && port != far).then_some(0)
            });
            matches!(near, Peer::Port(port) if topology.is_card(port.node))
                && topology.is_card(far.node)
                && paths.order.len() == topology.nodes()
        };
        let Some(&(near, far)) =
            Vec::from_iter(topology.cable_ends().filter(is_spare)).choose(&mut self.rng)
        else {
            return Vec::new();
        };
        self.log_event(format!("{} is cut", topology.link(far)));
        self.totals.cut_links += 1;
        // Some cables fail one way only.
        [near, Peer::Port(far)][self.rng.random_range(0..2)..].into()
    }

    fn restart(&mut self) -> ScenarioResult {
        self.log_event("the controller restarts");
        self.totals.moved_groups += self.controller.moved;
        self.totals.restarts += 1;
        let (cards, switches) = (self.cards.clone(), self.switches.clone());
        // A card whose agent is late comes with the first tick.
        let late = self.rng.random_range(0..2 * cards.len());
        let missing = (late < cards.len()).then_some(late).into_iter().collect();
        self.controller =
            Controller::with_missing(self.topology.clone(), cards, switches, missing)?;
        self.controller.seed(self.rng.random());
        for (rank, MemberConfig { group, sender, .. }) in self.member_configs() {
            self.request(rank, Request::Hold { group, sender });
        }
        self.tick()?;
        for (rank, MemberConfig { group, .. }) in self.member_configs() {
            if self.request(rank, Request::Claim { group, call: 1 })
                != (Reply::Claimed { held: true })
            {
                return Err(format!("the group of rank {rank} was not adopted").into());
            }
        }
        self.network.wake_cards(self.now);
        Ok(())
    }

    fn check_cards_empty(&mut self) -> ScenarioResult {
        // An adopted group outlasts its last holder for a while.
        (0..100).for_each(|_| drop(self.controller.handle_tick()));
        let Reply::Status(status) = self.request(0, Request::Status) else {
            return Err("the controller has no status".into());
        };
        for (status, registers) in status.cards.iter().zip(&mut self.cards) {
            let is_probe = |rule: &netfold_wire::tables::Rule| rule.group == 0;
            if status.free_slots < SLOTS || !card::rules(registers)?.iter().all(is_probe) {
                return Err(format!("card {} has not got its room back", status.name).into());
            }
        }
        Ok(())
    }
}
