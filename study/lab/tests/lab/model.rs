//! The model of a card gives the RTL's times, results and counters on random programs.

use std::collections::VecDeque;

use netfold_driver::CallSpec;
use netfold_lab::Collective;
use netfold_lab::programs::{AlgorithmCache, Cluster, Ending, Outcome, Ranks, simulate};
use netfold_network::{CardEngine, Recorder};
use netfold_planning::conditions::Picos;
use netfold_planning::{Topology, algorithm};
use netfold_trace::action::{Action, Answer, ByteBuf, WORLD, Wanted};
use netfold_wire::Op;
use netfold_wire::codec::Element;
use netfold_wire::registers::Counter;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const CALLS: u64 = 8;

struct Scripted {
    actions: Vec<VecDeque<Action>>,
    /// Each rank's results.
    results: Vec<Vec<ByteBuf>>,
}

impl Ranks for Scripted {
    fn next(&mut self, rank: usize, _: Picos) -> Option<Action> {
        self.actions[rank].pop_front()
    }

    fn answer(&mut self, rank: usize, _: Picos, answer: Answer) {
        match answer {
            Answer::Chosen(outcome) => outcome.unwrap(),
            Answer::Completed(mut done) => self.results[rank].append(&mut done[0].data),
            _ => unreachable!(),
        }
    }
}

/// Collectives of random kinds and sizes on random bytes, with uneven work between them.
fn random_program(ranks: usize, rng: &mut ChaCha8Rng) -> Scripted {
    let mut actions = vec![VecDeque::from([Action::Function("Any".into())]); ranks];
    let most_work = *[1, 3000, 30_000].choose(rng).unwrap();
    for request in 0..CALLS {
        let block = 16 * rng.random_range(0.0..7.0f64).exp2() as usize;
        let (bytes, root, kind) = (
            block * ranks,
            rng.random_range(0..ranks),
            rng.random_range(0..4),
        );
        let (op, element) = (
            *[Op::Sum, Op::Prod, Op::Min, Op::Maxloc]
                .choose(rng)
                .unwrap(),
            *Element::ALL.choose(rng).unwrap(),
        );
        let op = if element.allows(op) { op } else { Op::Sum };
        for (rank, actions) in actions.iter_mut().enumerate() {
            let (collective, spec) = match kind {
                0 => (
                    Collective::Allreduce,
                    CallSpec::fold(op, element, bytes, 0..bytes),
                ),
                1 => (
                    Collective::Bcast,
                    CallSpec::broadcast(root, bytes, (rank != root).then_some(0..bytes)),
                ),
                2 => (
                    Collective::Allgather,
                    CallSpec::gather(bytes, rank * block..(rank + 1) * block, true),
                ),
                _ => (
                    Collective::Reduce,
                    CallSpec::fold(op, element, bytes, 0..bytes * usize::from(rank == root))
                        .to_root(root),
                ),
            };
            let input = Vec::from_iter(spec.gives.clone().map(|_| rng.random::<u8>()));
            let (work, requests) = (rng.random_range(0..most_work), vec![request]);
            actions.extend([
                Action::Call {
                    function: 0,
                    work,
                    polling: 0,
                },
                Action::Choose {
                    comm: WORLD,
                    collective,
                    spec,
                    blocks: true,
                },
                Action::Offload(request, input.into()),
                Action::Wait {
                    requests,
                    wanted: Wanted::All,
                    blocks: true,
                },
            ]);
        }
    }
    actions
        .iter_mut()
        .for_each(|actions| actions.push_back(Action::End));
    Scripted {
        actions,
        results: vec![Vec::new(); ranks],
    }
}

fn run(seed: u64, engine: CardEngine) -> (Outcome, Vec<Vec<ByteBuf>>) {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let names = [
        "star:4",
        "tree:7",
        "ring:5",
        "hypercube:2",
        "openflow:5",
        "attached:9",
        "attached:6:flooding",
    ];
    let topology = Topology::load(names[seed as usize % names.len()]).unwrap();
    let ranks = topology.hosts().len();
    let mut cluster = Cluster::new(topology, ranks);
    // The RTL's registers take time, which the first call must not meet.
    (
        cluster.policy.always,
        cluster.simulator.engine,
        cluster.set_up,
    ) = (true, engine, 30_000_000);
    cluster.conditions.link_rate = *[10, 10, 25].choose(rng).unwrap() * 1_000_000_000;
    cluster.planner.algorithm = (seed % 7 == 3).then(|| *algorithm::ALL.choose(rng).unwrap());
    let mut program = random_program(ranks, rng);
    let outcome = simulate(
        &cluster,
        &mut program,
        &mut AlgorithmCache::default(),
        &Recorder::default(),
    );
    (outcome.unwrap(), program.results)
}

#[test]
fn the_model_is_within_two_percent_of_the_rtl_with_equal_results_and_counters() {
    let seeds = if super::is_thorough() { 700 } else { 28 };
    for seed in 0..seeds {
        let [(rtl, rtl_results), (model, results)] =
            CardEngine::ALL.map(|engine| run(seed, engine));
        assert_eq!([&rtl.ending, &model.ending], [&Ending::Finished; 2]);
        assert!(
            results == rtl_results && results[0].len() == CALLS as usize,
            "seed {seed}"
        );
        assert_eq!(model.cards, rtl.cards, "seed {seed}");
        let counters = model.cards.iter().flatten();
        let folds = counters
            .filter(|counter| counter.0 == Counter::Folds)
            .map(|counter| u64::from(counter.1));
        assert!(folds.sum::<u64>() >= CALLS);
        let [rtl, model] =
            [rtl, model].map(|outcome| (outcome.times.total - outcome.times.set_up) as f64);
        assert!(
            (model / rtl - 1.0).abs() < 0.02,
            "seed {seed}: {model} against {rtl}"
        );
    }
}
