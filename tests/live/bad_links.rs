//! Links that go down, flap, tag their frames or have a small MTU.

use std::thread::sleep;
use std::time::Duration;

use super::job::{Job, wait_until};
use super::testbed::{Testbed, assert_says};
use super::*;

fn set_link(testbed: &Testbed, host: &str, setting: &str) {
    testbed.run(&format!("sh lab/ssh {host} ip link set nf0 {setting}"), 0);
}

#[test]
fn a_hosts_link_may_be_down_for_a_while() {
    for topology in ["star:2", "attached:2"] {
        let testbed = Testbed::running(topology, 1);
        let mut jobs = ["udp", "raw"].map(|transport| {
            Job::start(
                &testbed,
                0..2,
                "steady",
                &format!("NETFOLD_TRANSPORT={transport}"),
            )
        });
        jobs.iter().for_each(|job| job.await_step(20));
        set_link(&testbed, "h1", "down");
        sleep(Duration::from_secs(3));
        set_link(&testbed, "h1", "up");
        for job in &mut jobs {
            job.await_steps(10);
            assert_eq!(job.stop(), json!({}));
        }
    }
}

#[test]
fn a_small_mtu_gives_smaller_frames_and_the_doctor_names_it() {
    let mut testbed = Testbed::running("star:3", 1);
    set_link(&testbed, "h1", "mtu 1400");
    let mut job = Job::start(&testbed, 0..2, "steady", "");
    job.await_step(30);
    assert_eq!(job.stop(), json!({}));

    testbed.kill("controller");
    set_link(&testbed, "h2", "mtu 9000");
    testbed.agents(&[], &["h0", "h1", "h2"]);
    let said = testbed.run("netfold doctor", 1);
    for words in [
        "h1: its MTU of 1400 is too small",
        "h2: its MTU of 9000 is too large",
        "2 faults",
    ] {
        assert_says(&said, words);
    }
}

#[test]
fn the_doctor_names_a_vlan_on_the_way() {
    for topology in ["star:2", "attached:2"] {
        let mut testbed = Testbed::new(&format!("--topology {topology} --vlan"));
        testbed.agents(&["c0"], &["h0", "h1"]);
        let said = testbed.run("netfold doctor", 1);
        assert_says(&said, "host h1: its frames reach card c0 with a VLAN tag");
        assert!(!said.contains("dead link"), "{said}");
    }
}

#[test]
fn a_link_that_is_mostly_down_is_routed_round() {
    let testbed = Testbed::running("ring:3", 3);
    let mut job = Job::start(&testbed, 0..2, "steady", "");
    job.await_step(20);
    let cut = testbed.path("lab/cut/c0:1");
    let flap = || {
        fs::write(&cut, "").unwrap();
        sleep(Duration::from_millis(900));
        fs::remove_file(&cut).unwrap();
        sleep(Duration::from_millis(100));
    };
    let is_down = || testbed.status()["down"] != json!([]);
    wait_until(|| {
        flap();
        is_down()
    });
    for _ in 0..4 {
        flap();
        assert!(is_down());
    }
    fs::write(&cut, "").unwrap();
    job.await_steps(20);
    assert_eq!(job.stop(), json!({}));
}
