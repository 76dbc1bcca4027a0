//! Hosts and cards on a switch, on virtual time.

use netfold_lab::Collective::{self, Allreduce, Bcast, Reduce};
use netfold_lab::bench::{Bench, Workload};
use netfold_planning::{Topology, algorithm};

fn bench(topology: Topology, collective: Collective) -> Bench {
    Bench::new(topology, Workload::once(collective))
}

/// Hosts, and all ports of some cards, on a switch with the given keys.
fn on_switch(hosts: usize, cards: usize, keys: &str) -> Topology {
    let mut text = format!("version = 1\n[[switch]]\nname = 's'\n{keys}\n");
    text.extend((0..hosts).map(|n| format!("[[host]]\nname = 'h{n}'\n")));
    text.extend((0..cards).map(|n| format!("[[card]]\nname = 'c{n}'\n")));
    let ports = (0..4 * cards).map(|n| format!("c{}:{}", n / 4, n % 4));
    let ends = (0..hosts).map(|n| format!("h{n}")).chain(ports).zip(1..);
    text.extend(ends.map(|(end, port)| format!("[[link]]\nends = ['{end}', 's:{port}']\n")));
    Topology::from_toml(&text).unwrap()
}

#[test]
fn one_card_speeds_the_cluster_up() {
    for (hosts, collective, bytes, least) in [
        (16, Allreduce, 8, 2.3),
        (16, Bcast, 64 << 10, 1.6),
        (17, Allreduce, 8, 2.3),
        (41, Allreduce, 8, 2.3),
        (41, Allreduce, 1024, 1.4),
        (64, Allreduce, 8, 2.8),
        (64, Bcast, 8, 2.8),
        (64, Allreduce, 256, 2.2),
        (64, Allreduce, 1024, 1.4),
    ] {
        let bench = bench(
            Topology::load(&format!("attached:{hosts}")).unwrap(),
            collective,
        );
        let row = bench.measure(bytes, drop).unwrap();
        assert!(
            row.verified && row.folds >= hosts / 3 && row.resent == 0,
            "{row:?}"
        );
        assert!(row.speed_up() >= least, "{row:?}");
        assert!(bench.is_chosen(&bench.table().unwrap(), bytes));
    }
}

#[test]
fn large_reductions_are_left_to_mpi() {
    let bench = bench(Topology::load("attached:64").unwrap(), Allreduce);
    assert!(bench.measure(8192, drop).unwrap().speed_up() < 1.0);
    assert!(!bench.is_chosen(&bench.table().unwrap(), 8192));
}

#[test]
fn a_loop_that_the_ports_would_slow_is_left_to_mpi() {
    for (collective, bytes, keeps_up) in [
        (Reduce, 8, true),
        (Reduce, 1024, false),
        (Bcast, 1024, true),
        (Bcast, 16 << 10, false),
    ] {
        let mut bench = bench(Topology::load("attached:64").unwrap(), collective);
        let table = bench.table().unwrap();
        assert!(bench.is_chosen(&table, bytes));
        bench.workload.repeats = 60;
        let speed_up = bench.measure(bytes, drop).unwrap().speed_up();
        assert_eq!(
            (bench.is_chosen(&table, bytes), speed_up > 1.0),
            (keeps_up, keeps_up),
            "{collective:?} {bytes}"
        );
    }
}

#[test]
fn a_second_card_shares_a_group_s_work() {
    let [one, two] = [1, 2].map(|cards| {
        let bench = bench(on_switch(32, cards, "openflow = false"), Allreduce);
        let (outcome, verified) = bench.offload(16 << 10, drop).unwrap();
        assert!(verified && outcome.resent == 0);
        outcome.time
    });
    assert!(4 * two < 3 * one, "{two} against {one}");
}

#[test]
fn every_algorithm_runs_on_either_kind_of_switch() {
    for keys in ["openflow = false", "openflow = false\nsnooping = false", ""] {
        for &algorithm in algorithm::ALL {
            let mut bench = bench(on_switch(19, 2, keys), Allreduce);
            (bench.planner.algorithm, bench.faults.loss) = (Some(algorithm), 0.01);
            let (outcome, verified) = bench.offload(5000, drop).unwrap();
            assert!(verified && outcome.folds >= 6 * 4, "{algorithm:?} {keys}");
        }
    }
}

#[test]
fn a_card_holds_439_hosts_with_a_window_of_one() {
    let load = |hosts| {
        bench(
            Topology::load(&format!("attached:{hosts}")).unwrap(),
            Allreduce,
        )
    };
    let (outcome, verified) = load(439).offload(2000, drop).unwrap();
    assert!(verified && outcome.window == 1);
    assert!(
        load(440)
            .table()
            .unwrap_err()
            .to_string()
            .contains("too few rules")
    );
}
