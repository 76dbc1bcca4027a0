//! Other algorithms and topologies, Open vSwitch, and a schedule from a script.

use std::collections::BTreeSet;

use super::newcomer::{folder_with, succeed};
use super::random::{FAULTS, check};
use super::*;

#[test]
fn each_algorithm_passes_the_random_runs_under_faults() {
    let fabrics = [
        ("binomial", "-n 5 --topology torus:3x2 --multicast off"),
        ("chain", "-n 3 --topology ring:3"),
        ("doubling", "-n 7 --topology hypercube:3"),
        ("adaptive", "-n 5 --topology openflow:5"),
        ("striped", "-n 5 --topology leafspine:2x3x2 --transport udp"),
    ];
    for ((algorithm, fabric), seed) in fabrics.into_iter().zip(0..) {
        let faults = FAULTS.replace("0.05", "0.01");
        let options = format!("--algorithm {algorithm} {fabric} {faults}");
        // Only MPI_COMM_WORLD gets a wide window, because several wide groups with so many cells would not fit.
        let groups = check(MPIS[seed % 2], &options, seed, 600).report()["groups"].take();
        assert_eq!(
            Vec::from_iter(groups.as_object().unwrap().keys()),
            Vec::from_iter(BTreeSet::from([algorithm, "prefix"]))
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

#[test]
fn the_worked_study_goes_from_a_schedule_to_its_figure() {
    let page = include_str!("../../docs/worked-study.md");
    let blocks = page
        .split("```sh\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap());
    let folder = folder_with(&["examples"]);
    let said = succeed(
        folder.path(),
        &format!("set -e; {}", String::from_iter(blocks)),
    );
    for words in [
        "groups: 1 schedule",
        "pi is about",
        "stripe 1: h4/1 folds h2/1, h4, h5, h6/1",
    ] {
        assert!(said.contains(words), "{said}");
    }
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert!(read("routes.svg").contains("h4/1") && read("study.html").contains("double.json"));
    assert!(
        read("study.svg") == include_str!("../../docs/worked-study.svg"),
        "run scripts/figures study"
    );
}

#[test]
fn a_sweep_under_mpirun_gives_the_rows_of_one_machine() {
    let folder = TempDir::new().unwrap();
    let sweep =
        "netfold bench allreduce -n 2,3 --sizes 8,4KiB --skew 5us --loss 7% --seed 1-2 --json";
    let alone = succeed(folder.path(), &format!("{sweep} 2>/dev/null"));
    for (launcher, store) in [
        ("mpirun.openmpi --allow-run-as-root --oversubscribe", "a"),
        ("mpirun.mpich", "b"),
    ] {
        let said = succeed(
            folder.path(),
            &format!("{launcher} -n 3 {sweep} --store {store} --split"),
        );
        assert!(
            said.contains("task 1 of 3 has stored its 3 rows") && !said.contains('{'),
            "{said}"
        );
        assert_eq!(fs::read_dir(folder.path().join(store)).unwrap().count(), 8);
        assert_eq!(
            succeed(
                folder.path(),
                &format!("{sweep} --store {store} 2>/dev/null")
            ),
            alone
        );
    }
}

#[test]
fn traces_on_two_and_four_ranks_give_a_model_for_sixteen() {
    let folder = folder_with(&["examples"]);
    let said = succeed(
        folder.path(),
        "set -e; mpicc.openmpi -O2 examples/jacobi.c -o jacobi
        for n in 2 4; do netfold profile -n $n --trace $n.trace -- ./jacobi 64 100; done
        netfold model 2.trace 4.trace | tee model.toml; netfold predict model.toml -n 16 --engine model",
    );
    for words in [
        "repeat = 100\n",
        "\"halo\"\ndimensions = 1\nbytes = 512\n\n",
        "\"allreduce\"\nbytes = 8\n",
        "on 16 ranks",
    ] {
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn the_simple_example_of_a_schedule_is_checked_drawn_timed_and_run() {
    let folder = folder_with(&["examples"]);
    let said = succeed(
        folder.path(),
        "set -e; python3 examples/pairs.py 8 > pairs.json; on='--topology openflow:8 --schedule pairs.json'
        netfold plan $on; netfold plan $on --svg > routes.svg
        netfold bench allreduce $on --algorithm tree --sizes 8,512 --plot times.svg
        mpicc examples/pi.c -o pi; netfold run $on -- ./pi",
    );
    for words in [
        "groups: 1 schedule",
        "pi is about",
        "h0..h7 folds h0..h3, h4..h7",
    ] {
        assert!(said.contains(words), "{said}");
    }
    for (picture, word) in [("routes.svg", "h4..h7"), ("times.svg", "pairs.json")] {
        assert!(
            fs::read_to_string(folder.path().join(picture))
                .unwrap()
                .contains(word)
        );
    }
    assert!(include_str!("../../examples/pairs.py").lines().count() < 50);
}
