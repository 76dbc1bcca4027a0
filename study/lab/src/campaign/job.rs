//! A random job. It sets a group up, and again whenever the controller has taken that back, until it ends or is killed.

use netfold_planning::conditions::Picos;
use netfold_planning::{Planner, algorithm};
use netfold_wire::control::WindowWidth::{self, Narrow, Spare, Wide};
use netfold_wire::control::{FoldScope, Reply, Request};
use netfold_wire::frame::payload_within;
use netfold_wire::tables::RULES;
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::ScenarioResult;
use super::calls::RankId;
use super::random::{self, one_of};
use super::rank::{Membership, Rank};
use super::testbed::{STEP, TICK, Testbed};
use crate::ranks::Ranks;

/// Long enough for a group to count as idle.
const PAUSE: Picos = 6 * TICK;
/// On a testbed these take 20 s, the default of `--give-up-after`.
const GIVE_UP_REPORTS: u32 = 20;

pub struct Job {
    number: usize,
    hosts: Vec<u32>,
    planner: Planner,
    fold: FoldScope,
    width: WindowWidth,
    max_payload: usize,
    pub ranks: Vec<Rank>,
    /// How many groups the job tries to keep for persistent calls, which takes it over its share.
    persistent_groups: usize,
    /// The call after which the ranks pause, and a root that does not.
    pause: (u64, Option<usize>),
    /// On average, each rank's thread runs once in this many steps.
    watch_period: u32,
    killed_after: Option<Picos>,
    /// When the job got its first group, and its latest.
    started_at: Option<Picos>,
    set_up_at: Picos,
}

impl Job {
    /// The ranks get the numbers from `first_rank` on, as programs and as clients.
    pub fn random(testbed: &mut Testbed, first_rank: usize) -> Self {
        let (rng, number) = (&mut testbed.rng, testbed.calls.programs.count());
        let mut hosts = Vec::from_iter(0..testbed.topology.hosts().len() as u32);
        hosts.shuffle(rng);
        hosts.truncate(rng.random_range(1..=2 * hosts.len()));
        let (size, algorithm) = (hosts.len(), algorithm::ALL.choose(rng).copied());
        let fold = match rng.random_ratio(1, 6) {
            true => one_of(rng, &[FoldScope::Inclusive, FoldScope::Exclusive]),
            false => FoldScope::All,
        };
        let phases =
            Vec::from_iter((0..rng.random_range(2..6)).map(|_| random::workload(rng, size, fold)));
        let calls: u64 = phases
            .iter()
            .map(|(workload, _)| workload.calls() as u64)
            .sum();
        // During a pause near the end, a root that has run ahead may leave the group.
        let last_calls = one_of(rng, &[calls, calls.min(4)]);
        let pause_after = calls - rng.random_range(1..=last_calls);
        let last_root = phases.last().map(|(workload, _)| workload.root);
        let mut job = Self {
            number,
            hosts,
            planner: Planner {
                algorithm: algorithm.filter(|_| rng.random_ratio(5, 6)),
                multicast: rng.random_ratio(3, 4),
                schedule: None,
            },
            fold,
            width: one_of(rng, &[Narrow, Narrow, Spare, Wide]),
            max_payload: payload_within(one_of(rng, &[1500, 1500, 1500, 1400, 576])),
            ranks: Vec::new(),
            persistent_groups: one_of(rng, &[0, 0, 0, 0, 6, 7]),
            pause: (pause_after, last_root.filter(|_| rng.random_ratio(2, 3))),
            watch_period: one_of(rng, &[1, 3, 20]),
            killed_after: rng
                .random_ratio(1, 5)
                .then(|| rng.random_range(1..40) * STEP),
            started_at: None,
            set_up_at: 0,
        };
        let programs =
            (phases.iter()).map(|(calls, bytes)| Ranks::new(calls, size, *bytes, rng.random()));
        testbed.calls.programs.add(programs.collect(), size);
        testbed.log_event(format!(
            "job {number} on {:?}, {:?}, {:?}: {phases:?}",
            job.hosts, job.width, job.planner
        ));
        let id = |member| RankId {
            job: number,
            member,
            program: first_rank + member,
        };
        job.ranks = Vec::from_iter((0..size).map(|member| Rank::new(testbed, id(member))));
        job
    }

    pub fn has_started(&self) -> bool {
        self.started_at.is_some()
    }

    fn memberships(&self) -> impl Iterator<Item = &Membership> {
        self.ranks.iter().flat_map(|rank| &rank.membership)
    }

    pub fn end_call(&mut self, testbed: &mut Testbed, member: usize, number: usize) {
        let rank = &mut self.ranks[member];
        let pauses = rank.finished + 1 == self.pause.0 && Some(member) != self.pause.1;
        rank.end_call(testbed, number, if pauses { PAUSE } else { 0 });
    }

    /// Takes the job through one step. Returns how it has ended, if it has.
    pub fn advance(&mut self, testbed: &mut Testbed) -> ScenarioResult<Option<&'static str>> {
        let number = self.number;
        if (self.started_at.zip(self.killed_after))
            .is_some_and(|(at, after)| at + after == testbed.now)
        {
            testbed.counts.totals.killed_jobs += 1;
            return Ok(Some("is killed"));
        }
        if self
            .ranks
            .iter()
            .any(|rank| rank.reports_cut_off >= GIVE_UP_REPORTS)
        {
            // The allocator gives a quarter of the indices away before two senders share one.
            let cards = testbed.status()?.cards;
            if cards
                .iter()
                .map(|card| RULES - card.free_rules)
                .sum::<usize>()
                <= RULES / 4
            {
                return Err(format!("job {number} is cut off, though few rules are in use").into());
            }
            testbed.counts.cut_off_jobs += 1;
            return Ok(Some(
                "gives up, as the rules for a way round a dead link are taken",
            ));
        }
        for rank in &mut self.ranks {
            rank.connection.set_sending(testbed.rng.random_ratio(1, 30));
            if testbed.rng.random_ratio(1, self.watch_period) {
                rank.watch(testbed)?;
            }
        }
        if let Some(active_at) = self
            .memberships()
            .map(|held| testbed.network.rank(held.number).1)
            .max()
        {
            return match testbed.hangs(active_at.max(self.set_up_at)) {
                true => Err(format!("job {number} hangs").into()),
                false => Ok(None),
            };
        }
        let finished = Vec::from_iter(self.ranks.iter().map(|rank| rank.finished));
        if finished.iter().any(|&calls| calls != finished[0]) {
            return Err(format!(
                "the ranks of job {number} left their group after different calls: {finished:?}"
            )
            .into());
        }
        match self.ranks[0].work {
            None => Ok(Some("ends")),
            Some(_) if testbed.rng.random_ratio(1, 3) => self.set_up(testbed),
            Some(_) => Ok(None),
        }
    }

    fn open(&self, testbed: &mut Testbed, width: WindowWidth) -> ScenarioResult<Option<Reply>> {
        testbed.controller.planner = self.planner.clone();
        let open = Request::Open {
            hosts: self.hosts.clone(),
            fold: self.fold,
            width,
            call: self.ranks[0].finished + 1,
        };
        self.ranks[0]
            .connection
            .open(&mut testbed.controller, &open)
    }

    fn set_up(&mut self, testbed: &mut Testbed) -> ScenarioResult<Option<&'static str>> {
        let number = self.number;
        let group = match self.open(testbed, self.width)? {
            None => return Ok(None),
            Some(Reply::Opened { group }) => group,
            Some(Reply::NoRoom { message }) if testbed.hangs(testbed.network.active_at()) => {
                return Err(format!("no job can start: {message}").into());
            }
            Some(Reply::NoRoom { .. }) => return Ok(Some("falls back")),
            Some(Reply::Refused { .. }) if testbed.late_ticks.is_some() => {
                return Ok(Some("falls back"));
            }
            Some(other) => return Err(format!("job {number} got no group: {other:?}").into()),
        };
        testbed.log_event(format!(
            "job {number} gets group {group}, after {} calls",
            self.ranks[0].finished
        ));
        for (rank, &host) in self.ranks.iter_mut().zip(&self.hosts) {
            rank.join(testbed, group, host as usize, self.max_payload)?;
        }
        (self.ranks[0].connection).report(&mut testbed.controller, group, self.hosts.len(), false);
        self.set_up_at = testbed.now;
        if self.has_started() {
            testbed.counts.replaced_groups += 1;
            return Ok(None);
        }
        self.started_at = Some(testbed.now);
        for _ in 0..self.persistent_groups {
            let Some(Reply::Opened { group }) = self.open(testbed, Wide)? else {
                break;
            };
            let connection = &mut self.ranks[0].connection;
            connection.join(&mut testbed.controller, group, 0)?;
            connection.report(&mut testbed.controller, group, 1, true);
        }
        Ok(None)
    }

    pub fn end(self, testbed: &mut Testbed) -> ScenarioResult {
        let (recalled, evicted) = self.ranks[0].connection.groups_taken();
        testbed.counts.recalled_groups += recalled;
        testbed.counts.evicted_groups += evicted;
        self.memberships()
            .for_each(|held| testbed.network.end(held.number));
        (self.ranks.into_iter()).try_for_each(|rank| rank.connection.close(&mut testbed.controller))
    }
}
