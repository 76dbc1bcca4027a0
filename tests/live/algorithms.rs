//! Other algorithms and topologies, Open vSwitch, and a schedule from a script.

use super::random::{FAULTS, check};
use super::*;

#[test]
fn each_algorithm_passes_the_random_runs_under_faults() {
    let fabrics = [
        ("binomial", "-n 5 --topology torus:3x2 --multicast off"),
        ("chain", "-n 3 --topology ring:3"),
        ("doubling", "-n 7 --topology hypercube:3"),
        ("adaptive", "-n 5 --topology openflow:5"),
    ];
    for ((algorithm, fabric), seed) in fabrics.into_iter().zip(0..) {
        let faults = FAULTS.replace("0.05", "0.01");
        let options = format!("--algorithm {algorithm} {fabric} {faults}");
        // Only MPI_COMM_WORLD gets a wide window, because several wide groups with so many cells would not fit.
        let groups = check(MPIS[seed % 2], &options, seed, 600).report()["groups"].take();
        assert_eq!(
            Vec::from_iter(groups.as_object().unwrap().keys()),
            [algorithm, "prefix"]
        );
    }
}

#[test]
fn open_vswitch_replicates_and_is_left_with_no_flow() {
    let copies = |options: &str| {
        let run = case(
            "cases wrap",
            "openmpi",
            &format!("--algorithm tree {options}"),
        )
        .succeed();
        let (report, mut copies) = (run.report(), 0);
        for switch in report["switches"].as_array().unwrap() {
            assert_eq!([&switch["flows"], &switch["groups"]], [0, 0]);
            copies += switch["sent"].as_i64().unwrap() - switch["received"].as_i64().unwrap();
        }
        assert!(run.counters("/folds").iter().sum::<u64>() >= 300);
        copies
    };
    // Each of 300 results enters the switches once, and leaves for every card but its own.
    assert!(copies("-n 6 --topology openflow:6") >= 300 * 4);
    assert!(copies("-n 12 --topology fattree:4 --transport unix") >= 300 * 10);
    assert_eq!(copies("-n 6 --topology openflow:6 --multicast off"), 0);
}

/// The commands of the manual's walk-through.
#[test]
fn a_script_s_schedule_is_checked_drawn_timed_and_run() {
    let page = include_str!("../../docs/algorithms.md");
    let folder = TempDir::new().unwrap();
    std::os::unix::fs::symlink(
        fs::canonicalize("examples").unwrap(),
        folder.path().join("examples"),
    )
    .unwrap();
    let blocks = page
        .split("```sh\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap());
    let path = format!(
        "{}:{}",
        Path::new(NETFOLD).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", &String::from_iter(blocks)])
        .current_dir(&folder);
    let output = shell
        .env("PATH", path)
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
        .output()
        .unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success() && stderr.contains("groups: 1 schedule"),
        "{stderr}"
    );
    assert!(
        stdout.contains("pi is about") && stdout.contains("h0..h7 folds h0..h3, h4..h7"),
        "{stdout}"
    );
    for (picture, word) in [("routes.svg", "h4..h7"), ("times.svg", "pairs.json")] {
        assert!(
            fs::read_to_string(folder.path().join(picture))
                .unwrap()
                .contains(word)
        );
    }
    assert!(include_str!("../../examples/pairs.py").lines().count() < 50);
}
