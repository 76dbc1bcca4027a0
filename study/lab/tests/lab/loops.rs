//! Loops of calls that return early, on virtual time.

use netfold_lab::Collective::{self, Allreduce, Bcast, Gather, Reduce};
use netfold_lab::bench::{Bench, Workload};
use netfold_planning::Topology;

const US: u64 = 1_000_000;

fn bench(collectives: &[Collective], root: usize, repeats: usize, skew: u64) -> Bench {
    let workload = Workload {
        collectives: collectives.into(),
        repeats,
        skew: skew * US,
        root,
        ..Workload::once(Bcast)
    };
    Bench::new(Topology::load("tree:8").unwrap(), workload)
}

#[test]
fn loops_keep_up_with_host_mpi() {
    for (collectives, root, bytes, tight, skewed) in [
        (&[Bcast][..], 0, 8, 1.1, 0.97),
        (&[Bcast], 0, 4096, 0.8, 0.97),
        (&[Bcast], Workload::ROTATE, 8, 0.85, 0.97),
        (&[Reduce], 0, 8, 0.85, 0.97),
        (&[Gather], 0, 8, 0.85, 0.97),
        (&[Bcast, Allreduce], 0, 8, 1.5, 1.0),
    ] {
        for (skew, least) in [(0, tight), (100, skewed)] {
            let bench = bench(collectives, root, 400, skew);
            let row = bench.measure(bytes, drop).unwrap();
            assert!(row.verified && row.folds >= bench.workload.calls() as u64);
            let table = bench.table().unwrap();
            assert!(collectives == [Gather] || bench.is_chosen(&table, bytes));
            assert!(row.speed_up() >= least, "{skew} µs of skew: {row:?}");
        }
    }
}

/// The Allreduce shows the root that ranks are apart.
#[test]
fn a_lone_bcast_of_several_frames_waits_for_no_late_rank() {
    let row = bench(&[Bcast, Allreduce], 0, 100, 100)
        .measure(4096, drop)
        .unwrap();
    assert!(row.verified && row.speed_up() > 0.97, "{row:?}");
}

#[test]
fn a_root_is_repaired_while_it_works() {
    let mut bench = bench(&[Bcast], 7, 20, 0);
    // The root works for 20 ms after each call, and the others wait for nothing but its data.
    (bench.workload.late, bench.faults.loss) = (20_000 * US, 0.1);
    let (outcome, verified) = bench.offload(8, drop).unwrap();
    assert!(
        verified && outcome.resent > 0 && outcome.time < 40_000 * US,
        "{outcome:?}"
    );
}
