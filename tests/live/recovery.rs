//! Jobs on the machines of `netfold sim`, while processes are killed and cables cut.
//!
//! `NETFOLD_KILLS` and `NETFOLD_GROUPS` make these tests longer.

use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::job::{Job, setting, wait_until};
use super::testbed::{Testbed, assert_says};
use super::*;

struct Lab {
    /// The latest job. It ends before the testbed does.
    job: Option<Job>,
    testbed: Testbed,
    hosts: usize,
}

impl Lab {
    fn new(topology: &str, cards: usize) -> Self {
        Self {
            job: None,
            testbed: Testbed::running(topology, cards),
            hosts: topology.split_once(':').unwrap().1.parse().unwrap(),
        }
    }

    fn start(&mut self, case: &str, settings: &str) {
        self.job = Some(Job::start(&self.testbed, 0..self.hosts, case, settings));
    }

    fn job(&mut self) -> &mut Job {
        self.job.as_mut().unwrap()
    }

    #[track_caller]
    fn await_progress(&mut self) {
        self.job().await_steps(13);
    }

    #[track_caller]
    fn await_end(&mut self, succeeds: bool) -> String {
        self.job().await_end(succeeds)
    }

    #[track_caller]
    fn stop(&mut self) -> Value {
        self.job().stop()
    }

    #[track_caller]
    fn assert_offloads(&mut self) {
        self.start("busy", "");
        self.await_progress();
        assert_eq!(self.stop(), json!({}));
        let cards = self.job().report()["cards"].take();
        assert!(
            cards
                .as_array()
                .unwrap()
                .iter()
                .any(|card| card["folds"].as_u64() > Some(24))
        );
    }

    fn status(&self) -> Value {
        self.testbed.status()
    }

    /// The algorithm, the hosts and the window of each group.
    fn groups(&self) -> Vec<Value> {
        let groups = self.status()["groups"].take();
        let plan = |group: &Value| json!([group["algorithm"], group["hosts"], group["window"]]);
        groups.as_array().unwrap().iter().map(plan).collect()
    }

    /// Calls `kill` at a random moment of each of several jobs, from launch on. `kill` must wait for the job to end.
    fn kill_often(&mut self, victim: &str, mut kill: impl FnMut(&mut Self, Duration)) {
        let (mut rng, mut longest) = (StdRng::seed_from_u64(1), Duration::ZERO);
        let kills = setting("NETFOLD_KILLS", 2);
        for turn in 0..kills {
            self.start("busy", "");
            if turn % 2 == 0 {
                self.await_progress();
            }
            sleep(Duration::from_millis(rng.random_range(0..1200)));
            let began = Instant::now();
            kill(self, Duration::from_millis(rng.random_range(0..1000)));
            longest = longest.max(began.elapsed());
            wait_until(|| self.status()["down"] == json!([]));
            self.assert_offloads();
        }
        println!("| {victim} | {kills} | {:.1} |", longest.as_secs_f64());
    }
}

#[test]
fn killing_the_controller() {
    Lab::new("openflow:3", 3).kill_often("The controller", |lab, pause| {
        lab.testbed.restart("controller", || sleep(pause));
        lab.await_progress();
        lab.stop();
    });
}

#[test]
fn killing_an_agent() {
    let mut lab = Lab::new("ring:3", 3);
    lab.kill_often("An agent", |lab, pause| {
        lab.testbed.restart("c1", || sleep(pause));
        lab.await_progress();
        lab.stop();
    });
    lab.testbed.await_room();
}

#[test]
fn killing_a_rank() {
    let mut lab = Lab::new("ring:3", 3);
    lab.kill_often("A rank", |lab, _| {
        wait_until(|| lab.job().signal(1, Signal::SIGKILL));
        assert_says(&lab.await_end(false), "signal 9");
    });
    lab.testbed.await_room();
}

#[test]
fn killing_a_switch() {
    let mut lab = Lab::new("openflow:3", 3);
    lab.kill_often("A switch", |lab, _| {
        let pid = fs::read_to_string(lab.testbed.path("lab/switches/ovs-vswitchd.pid")).unwrap();
        kill(Pid::from_raw(pid.trim().parse().unwrap()), Signal::SIGKILL).unwrap();
        lab.await_progress();
        lab.stop();
    });
    lab.testbed.await_room();
}

#[test]
fn a_long_round_trip_gets_a_larger_window_which_the_next_controller_adopts() {
    let mut lab = Lab::new("star:2", 1);
    lab.testbed.kill("controller");
    let controller = "netfold controller --round-trip 100us";
    lab.testbed.daemon("controller", controller);
    lab.start("steady", "");
    lab.await_progress();
    assert_eq!(lab.status()["groups"][0]["window"], 128);
    lab.testbed.restart("controller", || {});
    lab.await_progress();
    assert_eq!(lab.groups(), [json!(["adopted", ["h0", "h1"], 128])]);
    assert_eq!(lab.stop(), json!({}));
    lab.testbed.await_room();
}

#[test]
fn a_job_runs_on_without_a_controller_and_the_next_one_adopts_its_group() {
    let mut lab = Lab::new("ring:3", 3);
    lab.start("steady", "");
    lab.await_progress();
    lab.testbed.kill("controller");
    lab.await_progress();
    lab.testbed.daemon("controller", "netfold controller");
    assert_eq!(lab.groups(), [json!(["adopted", ["h0", "h1", "h2"], 32])]);
    // After this long, the controller would have released an adopted group that no rank held.
    sleep(Duration::from_secs(22));
    lab.await_progress();
    assert_eq!(lab.stop(), json!({}));
    lab.testbed.await_room();
}

#[test]
fn groups_and_other_traffic_go_round_a_dead_link() {
    let mut lab = Lab::new("ring:4", 4);
    lab.start("busy", "");
    lab.await_progress();
    // A tree leaves out one link of a ring at most.
    let ends = ["lab/cut/c0:1", "lab/cut/c2:1"].map(|end| lab.testbed.path(end));
    for end in &ends {
        fs::write(end, "").unwrap();
        wait_until(|| lab.status()["down"] != json!([]));
        lab.await_progress();
        fs::remove_file(end).unwrap();
        wait_until(|| lab.status()["down"] == json!([]));
    }
    assert_eq!(lab.stop(), json!({}));
    fs::write(&ends[0], "").unwrap();
    lab.assert_offloads();
    wait_until(|| {
        lab.testbed
            .run("netfold status", 0)
            .contains("the link c0:1 - c1:0 is down")
    });
}

#[test]
fn a_group_goes_round_once_the_agent_on_its_way_is_back() {
    let mut lab = Lab::new("ring:4", 4);
    lab.hosts = 2;
    lab.start("steady", "");
    lab.await_progress();
    lab.testbed.kill("c3");
    fs::write(lab.testbed.path("lab/cut/c0:1"), "").unwrap();
    wait_until(|| lab.status()["down"] != json!([]));
    lab.testbed.agents(&["c3"], &[]);
    lab.await_progress();
    assert_eq!(lab.stop(), json!({}));
}

#[test]
fn each_stall_is_told_and_a_hung_controller_holds_no_call_up() {
    let mut lab = Lab::new("star:2", 1);
    let controller = Pid::from_raw(lab.testbed.pid("controller"));
    lab.start("late_twice", "NETFOLD_STALL_AFTER=1s");
    let job = &*lab.job();
    let told = |words, times| wait_until(|| job.read("said").matches(words).count() == times);
    told("host h1 is late", 1);
    job.touch("go.41");
    told("host h1 is late", 2);
    kill(controller, Signal::SIGSTOP).unwrap();
    told("the controller does not reply", 1);
    job.touch("go.42");
    job.await_step(43);
    kill(controller, Signal::SIGCONT).unwrap();
    lab.await_end(true);
}

#[test]
fn a_link_with_no_way_round_ends_the_job_with_its_name() {
    let mut lab = Lab::new("ring:2", 2);
    for (ends, words) in [
        (&["h1"][..], "(its link is to c1:dma)"),
        (
            &["c0:0", "c0:1"],
            "is dead, and the group cannot go round: no working links join",
        ),
    ] {
        lab.start("steady", "NETFOLD_GIVE_UP_AFTER=4s");
        lab.await_progress();
        let ends = Vec::from_iter(ends.iter().map(|end| lab.testbed.path("lab/cut").join(end)));
        ends.iter().for_each(|end| fs::write(end, "").unwrap());
        let said = lab.await_end(false);
        assert_says(&said, "giving up after");
        assert_says(&said, words);
        ends.iter().for_each(|end| fs::remove_file(end).unwrap());
    }
}

#[test]
fn a_job_on_a_plain_switch_outlives_the_controller_but_not_its_port() {
    let mut lab = Lab::new("attached:5", 1);
    lab.start("steady", "NETFOLD_GIVE_UP_AFTER=4s");
    lab.await_progress();
    lab.testbed.kill("controller");
    lab.await_progress();
    lab.testbed.daemon("controller", "netfold controller");
    assert_says(&lab.testbed.run("netfold status", 0), "adopted");
    lab.await_progress();

    let cut = lab.testbed.path("lab/cut/c0:1");
    fs::write(&cut, "").unwrap();
    assert_says(&lab.await_end(false), "the link c0:1 - s0 is dead");
    lab.assert_offloads();
    fs::remove_file(cut).unwrap();
    wait_until(|| !lab.testbed.run("netfold status", 0).contains("c0:1"));
}

#[test]
fn groups_that_come_and_go_leave_the_controller_as_it_was() {
    let (mut lab, groups) = (Lab::new("star:2", 1), setting("NETFOLD_GROUPS", 200));
    let controller = procfs::process::Process::new(lab.testbed.pid("controller")).unwrap();
    let levels = [(); 5].map(|()| {
        lab.start("churn", &format!("GROUPS_EACH={}", groups / 4));
        lab.await_end(true);
        let calls = &lab.job().report()["calls"]["allreduce"];
        assert_eq!(calls["offloaded"], groups / 2);
        lab.testbed.await_room();
        assert_eq!(lab.status()["cards"][0]["free_rules"], 1024);
        sleep(Duration::from_millis(300));
        (
            controller.fd_count().unwrap(),
            controller.status().unwrap().rssanon.unwrap(),
        )
    });
    println!(
        "open files and KiB of memory, after every {} groups: {levels:?}",
        groups / 4
    );
    assert!(levels[4].0 == levels[0].0 && levels[4].1 <= levels[0].1 + 128);
}
