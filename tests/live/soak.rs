//! Random jobs of several users, while processes die, hang and restart, and links flap. `scripts/soak` runs it for longer.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};

use super::job::{Job, setting};
use super::testbed::Testbed;
use super::*;

const HOSTS: usize = 4;
const JOBS_AT_ONCE: usize = 3;
/// An undisturbed job takes under half a minute.
const JOB_TIMEOUT: Duration = Duration::from_secs(600);
const UNEXPLAINED: &str = "Jobs that failed with no cause";

struct Soak {
    /// Each job, with its start and whether one of its ranks has been killed.
    jobs: Vec<(Job, Instant, bool)>,
    testbed: Testbed,
    rng: StdRng,
    counts: BTreeMap<String, u64>,
}

impl Soak {
    fn count(&mut self, what: &str, more: u64) {
        *self.counts.entry(what.into()).or_default() += more;
    }

    fn start_jobs(&mut self) {
        while self.jobs.len() < JOBS_AT_ONCE {
            let (ranks, user, seed) = (
                self.rng.random_range(2..=HOSTS),
                self.rng.random_range(0..4),
                self.rng.random::<u16>(),
            );
            let hosts = (0..HOSTS).choose_multiple(&mut self.rng, ranks);
            let job = Job::start(
                &self.testbed,
                hosts,
                "at_random",
                &format!("USER=user{user} SEED={seed}"),
            );
            self.jobs.push((job, Instant::now(), false));
        }
    }

    fn reap_jobs(&mut self) {
        for (mut job, began, was_killed) in std::mem::take(&mut self.jobs) {
            let Some(has_succeeded) = job.has_succeeded() else {
                assert!(began.elapsed() < JOB_TIMEOUT, "a job hangs");
                self.jobs.push((job, began, was_killed));
                continue;
            };
            let said = job.read("said");
            assert!(!said.contains(": not "), "a wrong answer");
            let is_cause =
                |line: &&str| line.contains("netfold: rank ") && !line.contains("has waited");
            if has_succeeded {
                self.count("Jobs that ended well", 1);
                for call in job.report()["calls"].as_object().unwrap().values() {
                    let reasons = call["reasons"].as_object().unwrap().values();
                    self.count(
                        "Ranks' calls that fell back",
                        reasons.filter_map(Value::as_u64).sum(),
                    );
                    self.count(
                        "Ranks' calls that were offloaded",
                        call["offloaded"].as_u64().unwrap(),
                    );
                }
            } else if was_killed {
                self.count("Jobs that ended as a rank was killed", 1);
            } else if let Some(cause) = said.lines().find(is_cause) {
                eprintln!("{cause}");
                self.count("Jobs that ended with another cause, which they named", 1);
            } else if said.contains("btl_tcp") || said.contains("BTLs attempted") {
                self.count(
                    "Jobs that Open MPI ended, as it connected during an outage",
                    1,
                );
            } else {
                eprintln!("{UNEXPLAINED}: {said}");
                self.count(UNEXPLAINED, 1);
            }
        }
    }

    /// Breaks something, and mends it after a while. The controller and the agent of `c0` must outlive the second half.
    fn disturb(&mut self, is_first_half: bool) {
        let (rng, testbed) = (&mut self.rng, &mut self.testbed);
        let (time, card) = (
            Duration::from_millis(rng.random_range(0..7000)),
            format!("c{}", rng.random_range(1..HOSTS)),
        );
        let (job, _, was_killed) = &mut self.jobs[rng.random_range(0..JOBS_AT_ONCE)];
        let hang = |machine: &str| {
            testbed.signal(machine, Signal::SIGSTOP);
            sleep(time);
            testbed.signal(machine, Signal::SIGCONT);
        };
        let what = match rng.random_range(0..8) {
            0 if is_first_half => (
                testbed.restart("controller", || sleep(time / 2)),
                "Restarts of the controller",
            ),
            0 | 1 => (hang("controller"), "Hangs of the controller"),
            2 => (
                testbed.restart(&card, || sleep(time)),
                "Restarts of an agent",
            ),
            3 => (hang(&card), "Hangs of an agent"),
            4 => (
                *was_killed |= job.signal(1, Signal::SIGKILL),
                "Attempts to kill a rank",
            ),
            5 => {
                job.signal_all(Signal::SIGSTOP);
                sleep(time);
                (job.signal_all(Signal::SIGCONT), "Suspensions of a job")
            }
            6 => {
                let set = |state| {
                    testbed.run(
                        &format!("sh lab/ssh h{} ip link set nf0 {state}", &card[1..]),
                        0,
                    )
                };
                set("down");
                sleep(time / 2);
                (drop(set("up")), "Outages of a host's link")
            }
            _ => {
                let cut = testbed.path(&format!("lab/cut/{card}:1"));
                for _ in 0..time.as_secs() {
                    fs::write(&cut, "").unwrap();
                    sleep(Duration::from_millis(900));
                    fs::remove_file(&cut).unwrap();
                    sleep(Duration::from_millis(100));
                }
                ((), "Flapping links")
            }
        };
        self.count(what.1, 1);
    }

    /// Lets every job end. Returns the open files and the KiB of the controller, an agent and the simulator.
    fn drain(&mut self) -> [(usize, u64); 3] {
        while !self.jobs.is_empty() {
            sleep(Duration::from_millis(100));
            self.reap_jobs();
        }
        self.testbed.await_room();
        sleep(Duration::from_secs(1));
        [
            self.testbed.pid("controller"),
            self.testbed.pid("c0"),
            self.testbed.sim_pid(),
        ]
        .map(|pid| {
            let process = procfs::process::Process::new(pid).unwrap();
            (
                process.fd_count().unwrap(),
                process.status().unwrap().rssanon.unwrap(),
            )
        })
    }
}

#[test]
fn random_jobs_end_well_or_name_their_cause() {
    let length = Duration::from_secs(setting("NETFOLD_SOAK_SECONDS", 40) as u64);
    let mut soak = Soak {
        jobs: Vec::new(),
        testbed: Testbed::running(&format!("ring:{HOSTS}"), HOSTS),
        rng: StdRng::seed_from_u64(setting("NETFOLD_SOAK_SEED", 0) as u64),
        counts: BTreeMap::new(),
    };
    let began = Instant::now();
    // Memory is compared from the time by which the last controller has warmed up.
    let levels = [(0.5, true), (0.6, false), (1.0, false)].map(|(until, is_first_half)| {
        while began.elapsed() < length.mul_f64(until) {
            soak.start_jobs();
            sleep(Duration::from_millis(soak.rng.random_range(0..3000)));
            soak.disturb(is_first_half);
            soak.reap_jobs();
        }
        let levels = soak.drain();
        eprintln!(
            "after {:.0?}: {levels:?}, {:?}",
            began.elapsed(),
            soak.counts
        );
        levels
    });
    soak.counts
        .iter()
        .for_each(|(what, count)| println!("| {what} | {count} |"));
    for (name, (before, after)) in ["controller", "agent", "simulator"]
        .into_iter()
        .zip(levels[1].into_iter().zip(levels[2]))
    {
        println!(
            "| The {name}'s open files, and KiB | {} to {}, and {} to {} |",
            before.0, after.0, before.1, after.1
        );
        assert!(
            after.0 <= before.0 && after.1 <= before.1 + 1024 + before.1 / 4,
            "the {name} grows"
        );
    }
    assert!(soak.counts["Ranks' calls that were offloaded"] > 0);
    assert_eq!(soak.counts.get(UNEXPLAINED), None);
}
