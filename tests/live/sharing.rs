//! Several jobs on one card, and what becomes of their groups when the controller fails.

use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::job::{Job, wait_until};
use super::testbed::{Testbed, assert_says};
use super::*;

fn job(testbed: &Testbed, case: &str, settings: &str) -> Job {
    Job::start(testbed, 0..2, case, settings)
}

/// The slots of a user's groups, on a card where each has one cell.
fn slots(status: &Value, user: &str) -> u64 {
    let groups = status["groups"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|group| group["user"] == user);
    groups
        .map(|group| 2 * group["window"].as_u64().unwrap())
        .sum()
}

/// Runs small jobs until one has all its Allreduces offloaded.
fn await_offloaded_job(testbed: &Testbed) {
    wait_until(|| {
        let mut job = job(testbed, "many", "COMMS=1");
        job.await_step(3);
        job.stop() == json!({})
    });
}

fn metric(testbed: &Testbed, name: &str) -> u64 {
    let get = "import urllib.request as u; print(u.build_opener(u.ProxyHandler({})).open(\"http://127.0.0.1:20040/metrics\").read().decode())";
    let page = testbed.run(&format!("/usr/bin/python3 -c '{get}'"), 0);
    let value = page.lines().find_map(|line| {
        line.strip_prefix("netfold_")?
            .strip_prefix(name)?
            .strip_prefix(' ')
    });
    value.expect(&page).parse().unwrap()
}

#[test]
fn a_job_whose_room_was_taken_goes_on_without_a_controller() {
    for (settings, call, reason) in [
        ("IDLE=2", "allreduce", "outage"),
        ("IDLE=20 NONBLOCKING=1", "iallreduce", "not_set_up"),
    ] {
        let mut testbed = Testbed::running("star:2", 1);
        let mut paused = job(&testbed, "many", &format!("USER=a COMMS=8 {settings}"));
        paused.await_step(if call == "allreduce" { 2 } else { 20 });
        let mut other = job(&testbed, "many", "USER=b COMMS=3");
        other.await_step(1);
        let kept = slots(&testbed.status(), "a") / 64;
        testbed.kill("controller");
        other.stop();
        paused.stop();
        assert!((1..8).contains(&kept));
        assert_eq!(
            paused.report()["calls"][call]["reasons"],
            json!({reason: 2 * (8 - kept)})
        );
    }
}

#[test]
fn a_hundred_communicators_outlast_restarts_and_a_hung_controller() {
    let mut testbed = Testbed::running("star:2", 1);
    let mut job = job(&testbed, "many", "COMMS=100");
    job.await_step(1);
    testbed.restart("controller", || sleep(Duration::from_millis(300)));
    job.await_steps(1);
    testbed.signal("controller", Signal::SIGSTOP);
    let began = Instant::now();
    job.await_steps(2);
    assert!(
        began.elapsed() < Duration::from_secs(40),
        "it waited for the controller's minute"
    );
    testbed.signal("controller", Signal::SIGCONT);
    job.await_steps(2);
    job.stop();
    assert!(job.report()["calls"]["allreduce"]["offloaded"].as_u64() > Some(200));
    testbed.await_room();
}

#[test]
fn suspended_jobs_outlast_a_restart_even_if_their_room_is_taken() {
    let mut testbed = Testbed::running("star:2", 1);
    let mut busy = job(&testbed, "steady", "");
    let mut paused = job(&testbed, "pause_between", "CALLS=40");
    busy.await_step(40);
    paused.await_step(40);
    [&busy, &paused]
        .into_iter()
        .for_each(|job| job.signal_all(Signal::SIGSTOP));
    testbed.restart("controller", || {});
    testbed.await_room();
    busy.signal_all(Signal::SIGCONT);
    busy.await_steps(10);
    assert_eq!(busy.stop(), json!({}));

    let mut other = job(&testbed, "many", "COMMS=9");
    other.await_step(2);
    other.stop();
    // The busy job's group, being adopted, outlasts it for a moment.
    wait_until(|| metric(&testbed, "groups") == 0);
    paused.touch("go.0");
    paused.signal_all(Signal::SIGCONT);
    assert_eq!(paused.stop(), json!({}));
    assert_says(
        &testbed.log("controller"),
        "a group of 2 members is evicted",
    );
}

#[test]
fn four_jobs_share_a_card_that_the_first_has_filled() {
    for settings in ["IDLE=20", ""] {
        let mut testbed = Testbed::running("star:2", 1);
        let mut jobs = vec![job(
            &testbed,
            "many",
            &format!("USER=u0 SLURM_JOB_ID=77 COMMS=8 {settings}"),
        )];
        jobs[0].await_step(20);
        assert_eq!(slots(&testbed.status(), "u0"), 512);
        wait_until(|| testbed.status()["groups"][0]["calls"].as_u64() >= Some(10));
        assert_says(
            &testbed.run("netfold status", 0),
            "u0's job 77, tests-programs-recovery.c.openmpi: ",
        );
        for user in 1..4 {
            jobs.push(job(&testbed, "many", &format!("USER=u{user} COMMS=2")));
            jobs[user].await_step(3);
        }
        let status = testbed.status();
        assert!(
            (0..4).all(|user| slots(&status, &format!("u{user}")) >= 64),
            "{status}"
        );
        assert!(
            metric(&testbed, "groups_evicted_total") + metric(&testbed, "groups_recalled_total")
                >= 6
        );
        assert!(metric(&testbed, r#"card_events_total{card="c0",counter="folds"}"#) > 1000);
        for job in &mut jobs[1..] {
            assert_eq!(job.stop(), json!({}));
        }
        jobs[0].stop();
        testbed.await_room();
        assert_says(
            &testbed.log("controller"),
            "INFO a group of 2 members (u3's job ",
        );
    }
}

#[test]
fn a_busy_job_over_its_share_gives_room_before_an_idle_one_within_its_own() {
    let testbed = Testbed::running("star:2", 1);
    let mut idle = job(&testbed, "many", "USER=idle COMMS=1 IDLE=20 NONBLOCKING=1");
    idle.await_step(20);
    let mut busy = job(&testbed, "many", "USER=busy COMMS=7");
    busy.await_step(20);
    // A group counts as idle after a second.
    sleep(Duration::from_secs(2));
    let mut third = job(&testbed, "many", "COMMS=1");
    third.await_step(3);
    let status = testbed.status();
    assert!(
        slots(&status, "idle") == 64 && slots(&status, "busy") < 448,
        "{status}"
    );
    busy.stop();
    assert_eq!(third.stop(), json!({}));
    idle.touch("go.0");
    assert_eq!(idle.stop(), json!({}));
}

#[test]
fn a_group_that_its_root_has_left_stays_for_the_calls_that_the_root_has_made() {
    let testbed = Testbed::running("star:2", 1);
    let mut paused = job(&testbed, "root_ahead", "");
    paused.await_step(1);
    let mut other = job(&testbed, "many", "COMMS=1");
    other.await_step(3);
    assert_eq!(other.stop(), json!({}));
    paused.stop();
    assert_eq!(paused.report()["calls"]["bcast"]["offloaded"], 24);
}

#[test]
fn an_idle_job_gives_room_on_a_card_that_came_late() {
    let mut testbed = Testbed::running("star:2", 1);
    let mut idle = job(&testbed, "many", "COMMS=8 IDLE=20");
    idle.await_step(20);
    testbed.kill("c0");
    // The job reconnects, and says that it is idle, before the controller has found its groups.
    testbed.restart("controller", || {});
    sleep(Duration::from_secs(2));
    assert_eq!(metric(&testbed, r#"card_free_slots{card="c0"}"#), 0);
    testbed.agents(&["c0"], &[]);
    wait_until(|| testbed.status()["groups"][0]["calls"].as_u64() >= Some(20));
    await_offloaded_job(&testbed);
    idle.stop();
}

#[test]
fn an_idle_job_gives_room_after_the_controller_has_hung() {
    let testbed = Testbed::running("star:2", 1);
    let mut idle = job(&testbed, "many", "COMMS=8 IDLE=20");
    idle.await_step(20);
    // The job's first unpinning times out, and the others find the controller behind.
    testbed.signal("controller", Signal::SIGSTOP);
    sleep(Duration::from_secs(8));
    testbed.signal("controller", Signal::SIGCONT);
    await_offloaded_job(&testbed);
    idle.stop();
}

#[test]
fn metrics_are_served_beside_a_request_whose_body_never_comes() {
    let testbed = Testbed::running("star:2", 1);
    let request = r#"printf "GET /metrics HTTP/1.1\r\nContent-Length: 99999999999999\r\n\r\n""#;
    let said = testbed.run(
        &format!("bash -c 'exec 3<>/dev/tcp/127.0.0.1/20040; {request} >&3; cat <&3'"),
        0,
    );
    assert_says(&said, "netfold_groups 0");
    assert_eq!(metric(&testbed, "groups"), 0);
}

#[test]
fn the_controller_starts_without_a_card_and_keeps_the_job_that_crosses_it() {
    let mut testbed = Testbed::running("ring:3", 3);
    let mut across = Job::start(&testbed, 0..3, "steady", "");
    across.await_step(20);
    testbed.kill("c2");
    testbed.restart("controller", || {});
    assert!(testbed.status()["cards"][2]["error"].is_string());
    assert_eq!(metric(&testbed, r#"card_up{card="c2"}"#), 0);
    let mut beside = job(&testbed, "steady", "");
    beside.await_step(20);
    assert_eq!(beside.stop(), json!({}));

    testbed.agents(&["c2"], &[]);
    wait_until(|| testbed.status()["groups"][0]["algorithm"] == "adopted");
    across.await_steps(10);
    assert_eq!(across.stop(), json!({}));
    testbed.await_room();
    assert_says(
        &testbed.log("controller"),
        "card c2 has come, and completes 1 groups",
    );
}
