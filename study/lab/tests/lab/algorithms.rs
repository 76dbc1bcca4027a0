//! Every algorithm, proved by the checker and run through the RTL.

use netfold_lab::Collective::{self, Allreduce, Bcast, Exscan, Scan};
use netfold_lab::bench::{Bench, Workload};
use netfold_lab::campaign::random_topology;
use netfold_network::Faults;
use netfold_planning::algorithm::{self, Adaptive, Algorithm, Doubling};
use netfold_planning::conditions::Picos;
use netfold_planning::topology::Peer;
use netfold_planning::{Allocator, Plan, PlanRequest, Planner, Schedule, Topology};
use netfold_wire::control::{FoldScope, WindowWidth};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const US: Picos = 1_000_000;

fn planner(algorithm: &'static dyn Algorithm, multicast: bool) -> Planner {
    Planner {
        algorithm: Some(algorithm),
        multicast,
        schedule: None,
    }
}

/// Each algorithm with and without multicast, and then the two scans.
fn check_all(topology: &Topology, ranks: usize, rng: &mut ChaCha8Rng) {
    let planners = algorithm::ALL
        .iter()
        .flat_map(|&one| [true, false].map(|on| (planner(one, on), None)));
    for (planner, scan) in
        planners.chain([Scan, Exscan].map(|scan| (Planner::default(), Some(scan))))
    {
        let mut collectives = Vec::from_iter(scan);
        while scan.is_none() && collectives.len() < 10 {
            let one = *Collective::ALL
                .iter()
                .filter(|c| c.fold() == FoldScope::All)
                .collect::<Vec<_>>()
                .choose(rng)
                .unwrap();
            collectives.extend(vec![*one; if *one == Bcast { 5 } else { 1 }]);
        }
        let bytes = if scan.is_some() {
            *[8, 3000].choose(rng).unwrap()
        } else {
            *[8, 104].choose(rng).unwrap()
        };
        let workload = Workload {
            repeats: if scan.is_some() { 10 } else { 1 },
            skew: *[0, 100 * US].choose(rng).unwrap(),
            root: rng.random_range(0..ranks),
            collectives,
            ..Workload::once(Allreduce)
        };
        let what = format!(
            "{planner:?} {workload:?} on {ranks} of\n{}",
            topology.description()
        );

        let Plan { schedule, hops, .. } = planner
            .plan_alone(topology, ranks, workload.fold())
            .unwrap();
        schedule
            .check(topology, workload.fold())
            .unwrap_or_else(|error| panic!("{error}: {what}"));
        if scan.is_none() {
            let json = schedule.to_json(topology);
            assert_eq!(
                Schedule::from_json(&json, topology)
                    .unwrap()
                    .to_json(topology),
                json
            );
        }
        // A repair has to cross the whole way unharmed.
        let each = (0.75 / f64::from(hops)).min(*[0.01, 0.05].choose(rng).unwrap());
        let bench = Bench {
            ranks,
            planner,
            faults: Faults {
                loss: each,
                duplicate: each,
                reorder: each,
                corrupt: each,
                seed: rng.random(),
            },
            ..Bench::new(topology.clone(), workload)
        };
        if ranks > 1 {
            let (outcome, verified) = bench
                .offload(bytes, |_| {})
                .unwrap_or_else(|error| panic!("{error}: {what}"));
            assert!(verified && outcome.folds >= 10, "{what}");
        }
    }
}

#[test]
fn every_algorithm_on_every_topology_at_awkward_sizes() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let sizes = if super::is_thorough() { 6 } else { 4 };
    for &ranks in &[1, 2, 3, 7, 5, 12][..sizes] {
        let sized = ["tree", "ring", "openflow"].map(|shape| format!("{shape}:{ranks}"));
        for name in
            sized
                .iter()
                .map(String::as_str)
                .chain(["torus:4x3", "hypercube:4", "fattree:4"])
        {
            check_all(&Topology::load(name).unwrap(), ranks, &mut rng);
        }
    }
}

#[test]
fn every_algorithm_on_random_connected_graphs() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for _ in 0..if super::is_thorough() { 20 } else { 10 } {
        let topology = random_topology(&mut rng);
        check_all(&topology, topology.hosts().len(), &mut rng);
    }
}

fn time(topology: &str, planner: Planner, late: Picos, bytes: usize) -> Picos {
    let workload = Workload {
        late,
        ..Workload::once(Allreduce)
    };
    let bench = Bench {
        planner,
        ..Bench::new(Topology::load(topology).unwrap(), workload)
    };
    bench.offload(bytes, |_| {}).unwrap().0.time
}

#[test]
fn adaptive_saves_a_late_rank_two_crossings_of_the_switch() {
    let [plain, adaptive] = [&Doubling as &dyn Algorithm, &Adaptive]
        .map(|one| time("openflow:8", planner(one, true), 100 * US, 8));
    assert!(adaptive + 5 * US / 2 < plain, "{adaptive} {plain}");
}

#[test]
#[ignore = "a benchmark, which takes a minute"]
fn the_default_is_the_fastest_over_three_sizes() {
    for topology in [
        "tree:8",
        "ring:5",
        "ring:8",
        "torus:3x3",
        "hypercube:3",
        "openflow:4",
        "openflow:8",
        "fattree:4",
    ] {
        let mean = |planner: Planner| {
            let times = [8, 4 << 10, 64 << 10]
                .map(|bytes| time(topology, planner.clone(), 0, bytes) as f64);
            times.iter().product::<f64>().cbrt()
        };
        let default = mean(Planner::default());
        for &algorithm in algorithm::ALL {
            let other = mean(planner(algorithm, true));
            assert!(
                default <= 1.06 * other,
                "{algorithm:?} on {topology}: {other} against {default}"
            );
        }
    }
}

#[test]
fn plans_on_full_cards_and_dead_links_use_only_links_that_work() {
    let (mut rng, mut second_tries) = (ChaCha8Rng::seed_from_u64(4), 0);
    for _ in 0..400 {
        let topology = &random_topology(&mut rng);
        let (mut room, fold) = (Allocator::new(topology), FoldScope::All);
        let mut hosts = Vec::from_iter(0..topology.hosts().len());
        for &host in hosts.iter().filter(|_| rng.random()) {
            let request = PlanRequest {
                topology,
                room: &room,
                hosts: &[host],
                fold,
            };
            let lone = Planner::default().plan(request).unwrap().schedule;
            while room.allocate(&lone, 1, WindowWidth::Wide).is_ok() {}
        }
        for (near, far) in topology.cable_ends().filter(|_| rng.random_ratio(1, 3)) {
            if let Peer::Port(near) = near {
                room.down.extend([near, far]);
            }
        }
        hosts.shuffle(&mut rng);
        hosts.truncate(rng.random_range(1..=hosts.len()));
        let request = PlanRequest {
            topology,
            room: &room,
            hosts: &hosts,
            fold,
        };
        let second_try = Planner::default().plan_around_full_cards(request);
        second_tries += usize::from(second_try.is_some());
        let first_tries = (algorithm::ALL.iter())
            .filter_map(|&one| planner(one, rng.random()).plan(request).ok());
        for Plan { schedule, .. } in first_tries.chain(second_try) {
            schedule.check(topology, fold).unwrap();
            assert!(
                schedule.ports().all(|port| room.is_up(port)),
                "{}",
                topology.description()
            );
        }
    }
    assert!(second_tries > 100, "{second_tries}");
}
