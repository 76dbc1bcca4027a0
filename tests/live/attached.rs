//! Hosts and cards on a switch: a Linux bridge, or Open vSwitch.

use super::random::{FAULTS, check, check_one_in};
use super::testbed::{Testbed, assert_says};
use super::*;

const HOSTS: [&str; 5] = ["h0", "h1", "h2", "h3", "h4"];

/// The frames that the card has ignored, for each fold.
fn ignored(run: &Finished) -> f64 {
    assert_eq!(run.counters("/switched"), [0]);
    run.counters("/drops/no_route")[0] as f64 / run.counters("/folds")[0] as f64
}

#[test]
fn a_switch_that_snoops_keeps_results_from_the_card() {
    // The switch floods at first, so the run must be a long one.
    let run = check_one_in(
        1,
        "openmpi",
        "-n 7 --topology attached:4 --transport udp",
        1,
        20_000,
    );
    assert!(ignored(&run) < 0.5, "{}", run.stderr);
}

#[test]
fn a_switch_that_floods_sends_them_back() {
    let run = check(
        "mpich",
        "--topology attached:4:flooding --transport raw",
        2,
        20_000,
    );
    assert!(ignored(&run) > 1.5, "{}", run.stderr);
}

#[test]
fn two_cards_share_the_work_over_faulty_links() {
    let file = fs::canonicalize("examples/attached.toml").unwrap();
    let run = check(
        "openmpi",
        &format!("--topology {} {FAULTS}", file.display()),
        3,
        20_000,
    );
    assert!(run.counters("/folds").iter().all(|&folds| folds > 100));
    assert!(run.counters("/drops/crc").iter().all(|&drops| drops > 0));
}

#[test]
fn without_namespaces_a_model_is_the_switch() {
    let run = case(
        "early overwrite",
        "mpich",
        "--topology attached:4 --transport unix --always",
    )
    .succeed();
    assert_eq!((run.reasons(), ignored(&run) > 1.5), (json!({}), true));
}

#[test]
fn a_loop_that_the_ports_would_slow_goes_to_mpi() {
    let run = case("early reduces", "openmpi", "-n 12 --topology attached:12").succeed();
    assert_eq!(
        (run.offloaded(), run.reasons()),
        (3 * 12, json!({"no_gain": 7 * 12}))
    );
    assert!(run.counters("/folds")[0] >= 3 * 4);
}

#[test]
fn hosts_may_be_cabled_to_an_openflow_switch() {
    let file = tempfile::NamedTempFile::with_suffix(".toml").unwrap();
    let ends = ["a", "b", "c", "d", "card:0", "card:1"].iter().zip(1..);
    let links =
        String::from_iter(ends.map(|(end, port)| format!("{{ ends = ['{end}', 's:{port}'] }},")));
    let hosts = "{ name = 'a' }, { name = 'b' }, { name = 'c' }, { name = 'd' }";
    let text = format!(
        "version = 1\nhost = [{hosts}]\ncard = [{{ name = 'card' }}]\nswitch = [{{ name = 's' }}]\nlink = [{links}]"
    );
    fs::write(&file, text).unwrap();
    let options = format!("--always --topology {}", file.path().display());
    let run = case("early overwrite", "openmpi", &options).succeed();
    assert_eq!(run.reasons(), json!({}));
    assert!(run.counters("/folds")[0] >= run.offloaded() / 4);
}

#[test]
fn a_waiting_host_joins_its_multicast_group_again() {
    for transport in ["raw", "udp"] {
        let options =
            format!("-n 3 --topology attached:3 --transport {transport} --pcap frames.pcapng");
        let run = case("early long_wait", "openmpi", &options).succeed();
        let reports = Command::new("tshark")
            .args([
                "-r",
                "frames.pcapng",
                "-Y",
                "igmp && frame.interface_name == \"h1 > s0:2\"",
            ])
            .args(["-T", "fields", "-e", "frame.time_relative"])
            .current_dir(&run.folder)
            .output();
        let times = String::from_utf8(reports.unwrap().stdout).unwrap();
        let times = Vec::from_iter(times.lines().map(|time| time.parse::<f64>().unwrap()));
        let since_first = times.iter().map(|time| time - times[0]);
        assert!(
            since_first.filter(|time| (1.5..2.4).contains(time)).count() > 0,
            "{times:?}"
        );
    }
}

#[test]
fn the_doctor_finds_the_switch_and_jobs_run_beside_each_other() {
    for (topology, finding) in [
        ("attached:5", "snoops IGMP"),
        ("attached:5:flooding", "floods multicast"),
    ] {
        let mut testbed = Testbed::new(&format!("--topology {topology} --cut c0:2"));
        testbed.agents(&["c0"], &HOSTS);
        let said = testbed.run("netfold doctor", 1);
        assert_says(&said, "dead link: no probe crosses between s0 and c0:2");
        assert_says(&said, "\n1 fault");
        let said = testbed.run(
            "netfold doctor --agent h0,h1,h2,h3,h4,c0 --write found.toml",
            0,
        );
        assert_says(&said, finding);
        assert_eq!(said.matches("crossed the switch").count(), 5, "{said}");
        testbed.run("netfold doctor --topology found.toml", 0);

        testbed.daemon("controller", "netfold controller --topology found.toml");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                testbed.random_beside_another(&HOSTS[2..], "netfold exec --transport raw")
            });
            testbed
                .random_beside_another(&HOSTS[..3], "setpriv --bounding-set=-net_raw netfold exec");
        });
        testbed.end();
    }
}

#[test]
fn the_doctor_and_the_controller_refuse_a_topology_that_would_make_a_loop() {
    let mut testbed = Testbed::new("--topology attached:2");
    testbed.agents(&["c0"], &HOSTS[..2]);
    let found = fs::read_to_string(testbed.path("lab/topology.toml")).unwrap();
    let direct = "[[link]]\nends = ['h0', 'c0:0']\n[[link]]\nends = ['h1', 'c0:1']\n";
    let wrong = format!("{}{direct}", found.split("[[switch]]").next().unwrap());
    fs::write(testbed.path("wrong.toml"), wrong).unwrap();
    assert_says(
        &testbed.run("netfold doctor --topology wrong.toml", 1),
        "would make a loop",
    );
    assert_says(
        &testbed.run("timeout 20 netfold controller --topology wrong.toml", 125),
        "card c0 has ports on one switch",
    );
}
