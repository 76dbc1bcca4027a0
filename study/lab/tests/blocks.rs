//! Collectives of blocks, and nonblocking ones, on virtual time.

use netfold_driver::is_worth_offloading;
use netfold_lab::{Bench, Collective, Row, Workload};
use netfold_planning::Topology;
use netfold_wire::Element;

fn measure(hosts: usize, workload: Workload, bytes: usize) -> Row {
    let bench = Bench::new(Topology::load(&format!("tree:{hosts}")).unwrap(), workload);
    let row = bench.measure(bytes, |_| {}).unwrap();
    assert!(row.verified && row.folds > 0);
    row
}

/// Checks that the largest offloaded size of each call gains. Returns how many calls were checked.
fn assert_gains_at_the_limits(counts: &[usize]) -> usize {
    let mut tried = 0;
    for &collective in Collective::ALL.iter().filter(|c| !c.may_be_nonblocking()) {
        for &hosts in counts {
            let offloaded = |&block: &usize| {
                is_worth_offloading(collective.call(), hosts, collective.vector(block, hosts))
            };
            let Some(largest) = (1..).take_while(offloaded).last() else {
                continue;
            };
            let workload = Workload {
                element: Element::U8,
                ..Workload::once(collective)
            };
            let gain = measure(hosts, workload, largest).speed_up();
            assert!(
                gain > 1.0,
                "{collective:?} of {largest} B on {hosts} hosts: {gain}"
            );
            tried += 1;
        }
    }
    tried
}

/// At each number of hosts where the limits change, or where a tree grows deeper.
#[test]
fn what_is_offloaded_by_default_gains() {
    let counts = [2, 3, 4, 5, 7, 8, 12, 13, 15, 16, 31, 32, 37, 64, 108, 109];
    assert!(assert_gains_at_the_limits(&counts) > 70);
}

#[test]
#[ignore = "takes minutes; NETFOLD_THOROUGH runs it"]
fn what_is_offloaded_by_default_gains_on_many_hosts() {
    assert!(assert_gains_at_the_limits(&[200, 201, 325, 326, 1024]) > 20);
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
