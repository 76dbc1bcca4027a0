//! One scenario, from its first job until the cards are empty again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

use netfold_controller::openflow::Model;
use netfold_controller::{Controller, Service, card};
use netfold_network::SharedCard;
use netfold_network::timed::Network;
use netfold_planning::Topology;
use netfold_planning::conditions::Conditions;
use netfold_planning::topology::{Peer, Port};
use netfold_wire::tables::SLOTS;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::calls::{Calls, RankId};
use super::faulty_links::FaultyLinks;
use super::job::Job;
use super::random::{self, one_of};
use super::testbed::{STEP, TICK, Testbed};
use super::{Counts, ScenarioResult};

const JOBS: u64 = 8;
const MAX_RUNNING_JOBS: usize = 3;
/// The most ticks by which a card is late for a restart.
const MAX_LATE_TICKS: u32 = 12;
/// Long enough for its results to be cached on their way.
const LONG_RING: &str = "ring:18";
/// A job on that ring can take a minute to simulate.
const LONG_RING_JOBS: u64 = 2;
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

struct Scenario<'a> {
    testbed: Testbed<'a>,
    cards: Vec<SharedCard>,
    switches: Vec<Model>,
    /// By number.
    running: BTreeMap<usize, Job>,
    /// The ranks of all jobs so far.
    ranks: usize,
}

pub fn play(seed: u64, log: fn(String)) -> ScenarioResult<Counts> {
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
    let testbed = Testbed {
        network: Network::new(&topology, Conditions::default(), links, &cards, &switches)?,
        topology: &topology,
        rng,
        log,
        now: 0,
        mended_at: 0,
        late_ticks: None,
        controller,
        calls: Calls::default(),
        counts: Counts::default(),
    };
    let scenario = Scenario {
        testbed,
        cards,
        switches,
        running: BTreeMap::new(),
        ranks: 0,
    };
    scenario.run(if is_long_ring { LONG_RING_JOBS } else { JOBS })
}

impl Scenario<'_> {
    /// Runs until `jobs` jobs have got a group and ended.
    fn run(mut self, jobs: u64) -> ScenarioResult<Counts> {
        let rng = &mut self.testbed.rng;
        let mut random_time = || {
            rng.random_ratio(1, 2)
                .then(|| rng.random_range(1..300) * STEP)
        };
        let (cut_at, restart_at) = (random_time(), random_time());
        let (flaps, mut cut_ends) = (rng.random_ratio(1, 3), Vec::new());
        while self.testbed.counts.totals.jobs < jobs {
            let (now, ended) = (self.testbed.now, self.testbed.counts.totals.jobs);
            if self.running.len() < MAX_RUNNING_JOBS.min((jobs - ended) as usize)
                && self.testbed.rng.random_ratio(1, 4)
            {
                let number = self.testbed.calls.programs.count();
                let job = Job::random(&mut self.testbed, self.ranks);
                self.ranks += job.ranks.len();
                self.running.insert(number, job);
            }
            if cut_at == Some(now) {
                cut_ends = self.cut();
            }
            // A cable that flaps works for a tenth of every four ticks.
            let works = flaps && now % (4 * TICK) < 4 * TICK / 10;
            let links = &mut self.testbed.network.weather;
            links.cut.clone_from(&cut_ends);
            links.cut.retain(|_| !works);
            if restart_at == Some(now) {
                self.restart()?;
            }
            if now.is_multiple_of(TICK) {
                self.tick()?;
            }
            self.advance_jobs()?;
            self.testbed.network.wake_cards(now);
            self.testbed.now += STEP;
            self.run_network()?;
        }
        self.check_cards_empty()?;
        let Testbed {
            mut network,
            mut counts,
            calls,
            controller,
            ..
        } = self.testbed;
        let (collectives, folds) = (calls.programs.finished() as u64, network.outcome()?.folds);
        if folds < collectives {
            let message = format!("the cards counted {folds} folds in {collectives} collectives");
            return Err(message.into());
        }
        let totals = &mut counts.totals;
        (totals.scenarios, totals.collectives, totals.folds) = (1, collectives, folds);
        totals.moved_groups += controller.moved;
        totals.harmed_frames = network.weather.affected_frames;
        Ok(counts)
    }

    fn advance_jobs(&mut self) -> ScenarioResult {
        for (number, mut job) in std::mem::take(&mut self.running) {
            let Some(ending) = job.advance(&mut self.testbed)? else {
                self.running.insert(number, job);
                continue;
            };
            self.testbed.log_event(format!("job {number} {ending}"));
            self.testbed.counts.totals.jobs += u64::from(job.has_started());
            job.end(&mut self.testbed)?;
        }
        Ok(())
    }

    /// Runs the network and the ranks' calls up to the testbed's time. Fails on a wrong answer.
    fn run_network(&mut self) -> ScenarioResult {
        let testbed = &mut self.testbed;
        loop {
            let due =
                (testbed.calls.due.peek().copied()).filter(|Reverse((at, _))| *at <= testbed.now);
            let until = due.map_or(testbed.now, |Reverse((at, _))| at);
            if testbed.network.step(until, &mut testbed.calls)?.is_some() {
                while let Some(rank) = testbed.calls.returned.pop() {
                    let RankId { job, member, .. } = testbed.calls.ranks[rank].0;
                    let job = self
                        .running
                        .get_mut(&job)
                        .ok_or("a dead rank has returned")?;
                    job.end_call(testbed, member, rank);
                }
            } else if let Some(Reverse((at, rank))) = due {
                testbed.calls.due.pop();
                let RankId { job, member, .. } = testbed.calls.ranks[rank].0;
                if let Some(job) = self.running.get_mut(&job) {
                    job.ranks[member].begin_call(testbed, at)?;
                }
            } else {
                break;
            }
        }
        testbed
            .calls
            .programs
            .wrong
            .map_or(Ok(()), |[job, member, phase]| {
                Err(
                    format!("a wrong answer for member {member} of job {job}, in phase {phase}")
                        .into(),
                )
            })
    }

    fn tick(&mut self) -> ScenarioResult {
        for rank in self.running.values_mut().flat_map(|job| &mut job.ranks) {
            rank.report_stall(&mut self.testbed)?;
        }
        for notice in self.testbed.controller.handle_tick() {
            self.testbed.log_event(notice);
        }
        let late_ticks = self.testbed.late_ticks;
        self.testbed.late_ticks = late_ticks.and_then(|ticks| ticks.checked_sub(1));
        if late_ticks == Some(0) {
            for rank in self.running.values().flat_map(|job| &job.ranks) {
                rank.connection
                    .check_adopted(&mut self.testbed.controller)?;
            }
        }
        Ok(())
    }

    /// Cuts a cable between two cards, chosen among the cables whose loss leaves the fabric connected. Returns the
    /// ends that no frame reaches.
    fn cut(&mut self) -> Vec<Peer> {
        let topology = self.testbed.topology;
        let is_spare = |&(near, far): &(Peer, Port)| {
            let paths = topology.paths_by(0, |port| {
                (Peer::Port(port) != near && port != far).then_some(0)
            });
            matches!(near, Peer::Port(port) if topology.is_card(port.node))
                && topology.is_card(far.node)
                && paths.order.len() == topology.nodes()
        };
        let Some(&(near, far)) =
            Vec::from_iter(topology.cable_ends().filter(is_spare)).choose(&mut self.testbed.rng)
        else {
            return Vec::new();
        };
        self.testbed
            .log_event(format!("{} is cut", topology.link(far)));
        self.testbed.counts.totals.cut_links += 1;
        // Some cables fail one way only.
        [near, Peer::Port(far)][self.testbed.rng.random_range(0..2)..].into()
    }

    fn restart(&mut self) -> ScenarioResult {
        self.testbed.log_event("the controller restarts");
        self.testbed.counts.totals.moved_groups += self.testbed.controller.moved;
        self.testbed.counts.totals.restarts += 1;
        let (cards, switches) = (self.cards.clone(), self.switches.clone());
        let Testbed {
            rng,
            controller,
            topology,
            ..
        } = &mut self.testbed;
        let late_card =
            Some(rng.random_range(0..2 * cards.len())).filter(|&card| card < cards.len());
        let late_ticks = late_card.map_or(0, |_| rng.random_range(0..=MAX_LATE_TICKS));
        *controller = Controller::with_missing(
            topology.clone(),
            cards,
            switches,
            BTreeSet::from_iter(late_card),
        )?;
        controller.seed(rng.random());
        let mut attempts = 0..late_ticks;
        controller.check_late_card = Box::new(move |_, _| match attempts.next() {
            Some(_) => Err(io::Error::other("its agent is late")),
            None => Ok(true),
        });
        for rank in self.running.values_mut().flat_map(|job| &mut job.ranks) {
            rank.connection.connect(controller);
        }
        self.testbed.late_ticks = Some(late_ticks);
        self.tick()
    }

    fn check_cards_empty(&mut self) -> ScenarioResult {
        // An adopted group outlasts its last holder for a while.
        (0..100).for_each(|_| drop(self.testbed.controller.handle_tick()));
        let status = self.testbed.status()?;
        for (status, registers) in status.cards.iter().zip(&mut self.cards) {
            let is_probe = |rule: &netfold_wire::tables::Rule| rule.group == 0;
            if status.free_slots < SLOTS || !card::rules(registers)?.iter().all(is_probe) {
                return Err(format!("card {} has not got its room back", status.name).into());
            }
        }
        Ok(())
    }
}
