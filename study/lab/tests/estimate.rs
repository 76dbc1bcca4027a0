//! The planner's closed-form estimate stays near the simulator.

use netfold_lab::{Bench, Collective, Workload};
use netfold_planning::Topology;
use netfold_wire::control::FoldScope;

#[test]
fn the_estimate_of_an_allreduce_is_near_its_simulated_time() {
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
        let topology = Topology::load(name).unwrap();
        let bench = Bench::new(topology, Workload::once(Collective::Allreduce));
        let plan = (bench.planner).plan_alone(&bench.topology, bench.ranks, FoldScope::All);
        let estimate = plan.unwrap().estimate();
        for bytes in [8, 1 << 10, 4 << 10, 16 << 10, 64 << 10] {
            let (outcome, verified) = bench.offload(bytes, drop).unwrap();
            assert!(verified && outcome.folds > 0);
            let ratio = estimate.call(bytes) as f64 / outcome.time as f64;
            if !(0.85..1.2).contains(&ratio) {
                misses.push(format!("{bytes} B on {name}: {ratio:.3}"));
            }
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}
