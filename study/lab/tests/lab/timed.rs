//! The offload on virtual time.

use expect_test::expect_file;
use netfold_lab::Collective::{self, Allreduce, Barrier, Bcast};
use netfold_lab::Row;
use netfold_lab::bench::{Bench, Workload};
use netfold_network::{Faults, Recorder};
use netfold_planning::Topology;
use netfold_planning::conditions::{Conditions, micros};
use netfold_wire::Op;
use netfold_wire::codec::Element;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const US: u64 = 1_000_000;

fn bench(topology: &str, collective: Collective) -> Bench {
    Bench::new(
        Topology::load(topology).unwrap(),
        Workload::once(collective),
    )
}

fn measure(bench: &Bench, bytes: usize) -> Row {
    let row = bench.measure(bytes, |_| {}).unwrap();
    assert!(
        row.verified && row.folds >= bench.workload.calls() as u64,
        "{bench:?}"
    );
    row
}

fn faults(each: f64, seed: u64) -> Faults {
    Faults {
        loss: each,
        duplicate: each,
        reorder: each,
        corrupt: each,
        seed,
    }
}

/// A slowdown shows as a diff. `UPDATE_EXPECT=1` accepts it.
#[test]
fn simulated_times_are_as_recorded() {
    let mut lines = Vec::new();
    let mut record = |what: &str, bench: &Bench, bytes| {
        let Row {
            collective,
            offload,
            host,
            ..
        } = measure(bench, bytes);
        let (offload, host) = (micros(offload), micros(host));
        lines.push(format!(
            "{what:14} {collective:9} {bytes:7} B {offload:9.3} µs, host {host:9.3} µs\n"
        ));
    };
    for topology in ["star:4", "tree:8", "tree:64"] {
        record(topology, &bench(topology, Barrier), 0);
        for collective in [Bcast, Allreduce] {
            for bytes in [8, 4096, 65_536] {
                record(topology, &bench(topology, collective), bytes);
            }
        }
    }
    let mut bench = bench("tree:8", Bcast);
    record("tree:8", &bench, 1 << 20);
    bench.faults.loss = 0.01;
    record("tree:8, lossy", &bench, 1 << 20);
    (
        bench.faults.loss,
        bench.workload.repeats,
        bench.workload.skew,
    ) = (0.0, 400, 100 * US);
    record("tree:8, skewed", &bench, 8);
    expect_file!["times.txt"].assert_eq(&lines.concat());
}

#[test]
fn the_seed_alone_decides_a_run() {
    let mut bench = bench("tree:8", Allreduce);
    (bench.workload.repeats, bench.workload.skew) = (5, 20 * US);
    let [first, again, other] = [1, 1, 2].map(|seed| {
        bench.faults = faults(0.02, seed);
        measure(&bench, 20_000)
    });
    assert_eq!(first, again);
    assert_ne!(first.offload, other.offload);
}

#[test]
fn a_small_call_costs_what_the_conditions_say() {
    let mut bench = bench("star:2", Allreduce);
    bench.conditions = Conditions {
        link_rate: 1_000_000_000,
        cable: US,
        mac: 3 * US,
        call_cost: 5 * US,
        frame_cost: 7 * US,
        host_to_wire: 11 * US,
        ..Conditions::default()
    };
    let options = netfold_network::timed::SimulatorOptions {
        driver_cost: 180 * US,
        ..Default::default()
    };
    let row = bench.measure_with(8, options, &Recorder::default(), drop);
    let parts = row.unwrap().breakdown;
    // Two links, and a frame of 102 bytes with 24 of framing. The driver pays 1 us for 8 bytes.
    assert_eq!(
        (parts.host, parts.wire, parts.mac),
        (2.0 * 24.0, 2.0 * 2.008, 3.0)
    );
    assert!((0.19..0.25).contains(&parts.card), "{parts:?}");
}

#[test]
fn calls_stay_near_the_floor() {
    for (topology, bytes, most) in [
        ("tree:8", 8, 1.15),
        ("tree:8", 4 << 10, 1.35),
        ("tree:8", 64 << 10, 1.15),
        ("tree:8", 1 << 20, 1.02),
        ("tree:64", 8, 1.15),
        ("tree:64", 4 << 10, 1.35),
        ("tree:64", 64 << 10, 1.15),
    ] {
        let ratio = measure(&bench(topology, Allreduce), bytes).over_floor();
        assert!(ratio <= most, "{bytes} B on {topology}: {ratio}");
    }
}

#[test]
fn a_longer_round_trip_gets_a_window_that_keeps_the_link_full() {
    let mut bench = bench("tree:8", Allreduce);
    assert_eq!(measure(&bench, 8).window, 32);
    bench.conditions.host_to_wire = 22 * US;
    let row = measure(&bench, 1 << 20);
    // The fraction of the time in which the link carries this call's frames.
    let busy = bench.conditions.on_wire(729 * 1510, 729) as f64 / row.offload as f64;
    assert!(row.window > 32 && busy >= 0.9, "{busy} with {row:?}");
}

/// Runs of Bcasts or Reduces of any length, broken by other calls, with ranks far apart and bad links.
#[test]
fn random_programs_get_right_results_under_faults() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for seed in 0..30 {
        let hosts = rng.random_range(2..=13);
        let mut bench = bench(&format!("tree:{hosts}"), Bcast);
        let mut collectives = Vec::new();
        for _ in 0..3 {
            let rooted = *[Bcast, Bcast, Collective::Reduce].choose(&mut rng).unwrap();
            collectives.extend(vec![rooted; rng.random_range(0..40)]);
            collectives.push(*Collective::ALL[..9].choose(&mut rng).unwrap());
        }
        let element = *Element::ALL.choose(&mut rng).unwrap();
        let ops = match element {
            Element::F32 | Element::F64 => {
                &[Op::Sum, Op::Prod, Op::Min, Op::Max, Op::Minloc, Op::Maxloc]
            }
            Element::F16 | Element::Bf16 => &[Op::Sum, Op::Min, Op::Max][..],
            _ => &Op::ALL[1..],
        };
        bench.workload = Workload {
            collectives,
            nonblocking: rng.random_ratio(1, 5),
            repeats: 1,
            skew: *[0, 10 * US, 300 * US].choose(&mut rng).unwrap(),
            late: 0,
            root: rng.random_range(0..hosts),
            op: *ops.choose(&mut rng).unwrap(),
            element,
        };
        bench.faults = faults(*[0.0, 0.01, 0.05, 0.1].choose(&mut rng).unwrap(), seed);
        let bytes = *[16, 16, 16, 1440, 3008].choose(&mut rng).unwrap();
        let (outcome, verified) = bench.offload(bytes, |_| {}).unwrap();
        assert!(
            verified && outcome.folds >= bench.workload.calls() as u64,
            "{bench:?}"
        );
    }
}

#[test]
fn a_bcast_need_not_wait_for_late_ranks() {
    let mut bench = bench("tree:8", Bcast);
    (bench.workload.repeats, bench.workload.skew) = (200, 100 * US);
    let both = |bench: &mut Bench| {
        [true, false].map(|join_ahead| {
            bench.tuning.join_ahead = join_ahead;
            measure(bench, 8).offload
        })
    };
    let [ahead, in_step] = both(&mut bench);
    assert!(2 * ahead < in_step);
    bench.workload.collectives.push(Allreduce);
    let [ahead, in_step] = both(&mut bench);
    assert!(ahead < in_step);
}

#[test]
fn links_that_pass_nothing_are_an_error_and_not_a_hang() {
    let mut bench = bench("star:2", Barrier);
    bench.faults.loss = 1.0;
    assert!(
        bench
            .measure(0, |_| {})
            .unwrap_err()
            .to_string()
            .contains("too few frames")
    );
}
