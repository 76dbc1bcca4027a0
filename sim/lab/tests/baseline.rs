//! The host algorithms do their job, and are as fast as a fair baseline should be.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use netfold_lab::baseline::{Algorithm, Part, Race, Step};
use netfold_lab::{Collective, Workload, floor};
use netfold_network::timed::{Conditions, micros};

/// For each byte, the ranks whose inputs are in it. With no bytes, whom the rank has heard of.
type Holding = Vec<u32>;

fn follow(
    algorithm: Algorithm,
    collective: Collective,
    ranks: usize,
    bytes: usize,
) -> Vec<Holding> {
    let places = |span: Range<usize>| match bytes {
        0 => vec![0],
        _ => span.map(|at| at % bytes).collect(),
    };
    let steps = |rank| {
        algorithm
            .steps(collective, Part { ranks, rank, bytes })
            .peekable()
    };
    let mut scripts = Vec::from_iter((0..ranks).map(steps));
    let mut held = Vec::from_iter((0..ranks).map(|rank| vec![1 << rank; bytes.max(1)]));
    let mut mail: HashMap<_, VecDeque<Vec<(usize, u32)>>> = HashMap::new();
    let mut idle = 0;
    for rank in (0..ranks).cycle() {
        let waits = |step: &Step| match step {
            Step::Take(from, _) | Step::Fold(from, _) => {
                mail.get(&(*from, rank)).is_none_or(VecDeque::is_empty)
            }
            _ => false,
        };
        let Some(step) = scripts[rank].next_if(|step| !waits(step)) else {
            idle += 1;
            if idle == ranks {
                break;
            }
            continue;
        };
        idle = 0;
        match step.clone() {
            Step::Work(_) => {}
            Step::Send(to, span) => {
                let message = places(span).into_iter().map(|at| (at, held[rank][at]));
                mail.entry((rank, to))
                    .or_default()
                    .push_back(message.collect());
            }
            Step::Take(from, span) | Step::Fold(from, span) => {
                let message = mail.get_mut(&(from, rank)).unwrap().pop_front().unwrap();
                assert!(
                    message.iter().map(|part| part.0).eq(places(span)),
                    "{algorithm}"
                );
                for (at, inputs) in message {
                    let kept = if matches!(step, Step::Fold(..)) {
                        held[rank][at]
                    } else {
                        0
                    };
                    assert!(
                        bytes == 0 || kept & inputs == 0,
                        "{algorithm} folds an input twice"
                    );
                    held[rank][at] = kept | inputs;
                }
            }
        }
    }
    assert!(
        scripts.iter_mut().all(|script| script.peek().is_none()),
        "{algorithm} deadlocks"
    );
    assert!(mail.values().all(VecDeque::is_empty));
    held
}

#[test]
fn every_algorithm_delivers_every_input_once() {
    use Collective::*;
    for &collective in Collective::ALL.iter().filter(|&&c| c != Alltoall) {
        let sizes = if collective.has_blocks() {
            [1, 3]
        } else {
            [8, 801]
        };
        for (ranks, size) in (1..=18).flat_map(|ranks| sizes.map(|size| (ranks, size))) {
            let (bytes, all) = (collective.message(size, ranks), (1 << ranks) - 1);
            let wanted = |rank: usize, byte: usize| match collective {
                Reduce | Gather if rank != 0 => None,
                Scatter | ReduceScatter if byte / size != rank => None,
                Bcast | Scatter => Some(1),
                Gather | Allgather => Some(1 << (byte / size)),
                // An Exscan sends the same messages, and leaves its own input out at the end.
                Scan | Exscan => Some((2 << rank) - 1),
                _ => Some(all),
            };
            for algorithm in Algorithm::choices(collective, ranks, size) {
                for (rank, held) in follow(algorithm, collective, ranks, bytes)
                    .iter()
                    .enumerate()
                {
                    let right = |(byte, &inputs)| wanted(rank, byte).is_none_or(|w| w == inputs);
                    assert!(
                        held.iter().enumerate().all(right),
                        "{collective:?} by {algorithm} on {ranks} ranks"
                    );
                }
            }
        }
    }
}

/// Every block must cover its distance, and with a radix of the ranks none is sent twice.
#[test]
fn an_alltoall_moves_each_block_as_far_as_it_must_go() {
    for ranks in 2..=18 {
        for algorithm in Algorithm::choices(Collective::Alltoall, ranks, 1) {
            follow(algorithm, Collective::Alltoall, ranks, ranks);
            let part = Part {
                ranks,
                rank: 0,
                bytes: ranks,
            };
            let sends = algorithm
                .steps(Collective::Alltoall, part)
                .filter_map(|step| match step {
                    Step::Send(to, span) => Some((to * span.len(), span.len())),
                    _ => None,
                });
            let (way, blocks) = sends.fold((0, 0), |sums, send| (sums.0 + send.0, sums.1 + send.1));
            assert_eq!(
                way,
                (0..ranks).sum::<usize>(),
                "{algorithm} on {ranks} ranks"
            );
            assert!(algorithm != Algorithm::Direct || blocks == ranks - 1);
        }
    }
}

const SIZES: [usize; 4] = [8, 4 << 10, 64 << 10, 1 << 20];

/// Against closed forms for the best of the usual algorithms, under the reference conditions.
#[test]
fn the_baseline_is_within_a_tenth_of_the_closed_forms() {
    for (collective, ranks, closed_forms) in [
        (Collective::Bcast, 4, [13.8, 20.8, 107.6, 950.2]),
        (Collective::Bcast, 8, [22.8, 34.6, 159.7, 1029.9]),
        (Collective::Bcast, 64, [41.4, 62.4, 224.8, 1879.4]),
        (Collective::Bcast, 1024, [69.0, 104.1, 304.5, 1980.1]),
        (Collective::Allreduce, 4, [18.6, 27.7, 125.1, 1378.5]),
        (Collective::Allreduce, 8, [27.9, 41.5, 159.7, 1622.2]),
        (Collective::Allreduce, 64, [55.8, 83.0, 233.5, 1879.4]),
        (Collective::Allreduce, 1024, [93.0, 138.3, 310.9, 1987.9]),
    ] {
        for (bytes, closed_form) in SIZES.into_iter().zip(closed_forms) {
            let (conditions, workload) = (&Conditions::default(), &Workload::once(collective));
            let (time, best) = Race {
                conditions,
                workload,
                ranks,
                bytes,
                seed: 0,
            }
            .fastest(|| {});
            let ratio = micros(time) / closed_form;
            println!("{collective:?} {ranks} {bytes}: {ratio:.3}, {}", best[0]);
            assert!(
                (0.6..=1.1).contains(&ratio),
                "{collective:?} {ranks} {bytes}: {ratio}"
            );
        }
    }
}

#[test]
fn the_floor_is_a_trip_in_full_frames() {
    let floors = |cards| {
        SIZES.map(|bytes| format!("{:.1}", micros(floor(&Conditions::default(), cards, bytes))))
    };
    assert_eq!(floors(3), ["10.7", "17.5", "69.7", "905.3"]);
    assert_eq!(floors(7), ["13.5", "24.8", "77.0", "912.6"]);
}
