//! The closed-form estimate stays near the simulator.

use netfold_lab::Collective::{Allgather, Allreduce, Bcast, Reduce};
use netfold_lab::bench::{Bench, Workload};
use netfold_planning::Topology;
use netfold_planning::estimate::host_time;
use netfold_wire::control::FoldScope;

#[test]
fn both_estimates_of_a_call_are_near_its_simulated_times() {
    let mut misses = Vec::new();
    for name in [
        "star:3",
        "tree:8",
        "tree:30",
        "ring:8",
        "torus:3x4",
        "hypercube:3",
        "openflow:8",
        "fattree:4",
    ] {
        for collective in [Bcast, Reduce, Allreduce, Allgather] {
            let bench = Bench::new(Topology::load(name).unwrap(), Workload::once(collective));
            let (topology, ranks) = (&bench.topology, bench.ranks);
            let plan = bench.planner.plan_alone(topology, ranks, FoldScope::All);
            let plan = plan.unwrap();
            let mut estimate = plan.estimate_on(topology).unwrap();
            // With stripes the estimate errs high: it takes the last one's paths, and a lone call starts on the first.
            let most = if plan.schedule.stripes() > 1 {
                1.3
            } else {
                1.15
            };
            for size in [8usize, 1 << 10, 4 << 10, 32 << 10] {
                let bytes = size.div_ceil(collective.vector(1, ranks));
                let row = super::measure_quickly(&bench, bytes);
                assert!(row.verified && row.folds > 0);
                estimate.window = row.window;
                let vector = collective.vector(bytes, ranks);
                let host = host_time(&bench.conditions, collective, ranks, vector);
                for (estimated, simulated, most) in [
                    (estimate.time(collective, vector), row.offload, most),
                    (host, row.host, 1.15),
                ] {
                    let ratio = estimated as f64 / simulated as f64;
                    if !(0.85..most).contains(&ratio) {
                        misses.push(format!("{collective:?} of {bytes} B on {name}: {ratio:.3}"));
                    }
                }
            }
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}
