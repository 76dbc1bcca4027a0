//! Collectives of blocks, and nonblocking ones, on virtual time.

use netfold_lab::bench::{Bench, Workload};
use netfold_lab::{Collective, Row};
use netfold_planning::Topology;

fn measure(hosts: usize, workload: Workload, bytes: usize) -> Row {
    let bench = Bench::new(Topology::load(&format!("tree:{hosts}")).unwrap(), workload);
    let row = bench.measure(bytes, |_| {}).unwrap();
    assert!(row.verified && row.folds > 0);
    row
}

#[test]
fn small_blocks_share_a_round() {
    for collective in [
        Collective::Gather,
        Collective::Allgather,
        Collective::Alltoall,
    ] {
        assert_eq!(measure(4, Workload::once(collective), 24).folds, 1);
    }
}

#[test]
fn computing_hides_a_nonblocking_call_but_for_what_it_costs_the_core() {
    let workload = Workload {
        nonblocking: true,
        ..Workload::once(Collective::Allreduce)
    };
    let hidden = measure(8, workload, 4096).hidden.unwrap();
    assert!((0.9..1.0).contains(&hidden.spare_core), "{hidden:?}");
    assert!((0.3..0.7).contains(&hidden.one_core), "{hidden:?}");
}
