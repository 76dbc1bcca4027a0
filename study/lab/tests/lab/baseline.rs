//! The host algorithms do their job, and are as fast as a fair baseline should be.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use netfold_lab::Collective;
use netfold_lab::baseline::{Algorithm, Baseline, Composition, Phase, RankPosition, Step};
use netfold_lab::bench::Workload;
use netfold_planning::conditions::{Conditions, Picos, micros};
use netfold_planning::estimate::floor;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const CASES: usize = 33;

/// For each byte, the ranks whose inputs are in it. With no bytes, the ranks that this rank has heard from.
type InputMasks = Vec<u32>;

fn execute(algorithm: &Composition, ranks: usize, bytes: usize) -> Vec<InputMasks> {
    let places = |span: Range<usize>| match bytes {
        0 => vec![0],
        _ => span.map(|at| at % bytes).collect(),
    };
    let steps = |rank| algorithm.steps(ranks, rank).peekable();
    let mut scripts = Vec::from_iter((0..ranks).map(steps));
    let mut held = Vec::from_iter((0..ranks).map(|rank| vec![1 << rank; bytes.max(1)]));
    let mut in_flight: HashMap<_, VecDeque<Vec<(usize, u32)>>> = HashMap::new();
    let mut idle = 0;
    for rank in (0..ranks).cycle() {
        let waits = |step: &Step| match step {
            Step::Take(from, _) | Step::Fold(from, _) => {
                in_flight.get(&(*from, rank)).is_none_or(VecDeque::is_empty)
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
                in_flight
                    .entry((rank, to))
                    .or_default()
                    .push_back(message.collect());
            }
            Step::Take(from, span) | Step::Fold(from, span) => {
                let message = in_flight
                    .get_mut(&(from, rank))
                    .unwrap()
                    .pop_front()
                    .unwrap();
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
    assert!(in_flight.values().all(VecDeque::is_empty));
    held
}

/// `bytes` is all blocks, in a collective of blocks.
fn algorithms(collective: Collective, ranks: usize, bytes: usize) -> Vec<Algorithm> {
    let size = if collective.has_blocks() {
        bytes / ranks
    } else {
        bytes
    };
    let mut all = Algorithm::at_every_radix(collective, ranks, bytes);
    let shipped = Algorithm::choices(collective, ranks, size);
    all.retain(|algorithm| !shipped.contains(algorithm));
    [shipped, all].concat()
}

fn plain(collective: Collective, ranks: usize, bytes: usize) -> Vec<Composition> {
    let all = algorithms(collective, ranks, bytes).into_iter();
    all.map(|algorithm| Composition::plain(collective, algorithm, bytes))
        .collect()
}

/// Every composition of a recipe: each algorithm for each part.
fn composed(
    collective: Collective,
    recipe: &[(Collective, usize)],
    ranks: usize,
) -> Vec<Composition> {
    let mut all = vec![Vec::<Phase>::new()];
    for &(part, bytes) in recipe {
        let compositions = plain(part, ranks, bytes);
        let longer = |start: &Vec<Phase>| {
            Vec::from_iter(
                compositions
                    .iter()
                    .map(|way| [&start[..], &way.phases].concat()),
            )
        };
        all = all.iter().flat_map(longer).collect();
    }
    all.into_iter()
        .map(|phases| Composition { collective, phases })
        .collect()
}

fn with_baseline<T>(
    collectives: &[Collective],
    ranks: usize,
    bytes: usize,
    job: impl FnOnce(Baseline) -> T,
) -> T {
    let workload = &Workload {
        collectives: collectives.into(),
        ..Workload::once(collectives[0])
    };
    job(Baseline {
        conditions: &Conditions::default(),
        workload,
        ranks,
        bytes,
        seed: 0,
    })
}

fn best(collectives: &[Collective], ranks: usize, bytes: usize) -> Picos {
    with_baseline(collectives, ranks, bytes, |baseline| baseline.best(|| {}).0)
}

/// The search skips most candidates. This test tries them all.
#[test]
fn no_algorithm_or_composition_beats_the_baseline() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for &collective in Collective::ALL.iter().cycle().take(CASES) {
        let ranks = rng.random_range(2..=24);
        let size = 2f64
            .powf(rng.random_range(0.0..if collective.has_blocks() { 14.0 } else { 18.0 }))
            as usize;
        let bytes = collective.message(size, ranks);
        let mut compositions = plain(collective, ranks, bytes);
        for recipe in Composition::recipes(collective, ranks, bytes) {
            compositions.extend(composed(collective, &recipe, ranks));
        }
        with_baseline(&[collective], ranks, size, |baseline| {
            let (least, best) = baseline.best(|| {});
            assert_eq!(
                baseline.time_composed(&best, Picos::MAX, || {}),
                Some(least)
            );
            for way in compositions.chunks(1) {
                let time = baseline.time_composed(way, least, || {});
                assert_eq!(
                    time, None,
                    "{size} B on {ranks} ranks: {} beats {}, at {least}",
                    way[0], best[0]
                );
            }
        });
    }
}

/// As a user would try it, with `bench reduce_scatter+allgather`.
#[test]
fn two_collectives_in_a_row_do_not_beat_the_one_that_they_make() {
    use Collective::*;
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let random = |_| {
        (
            rng.random_range(2..=70),
            2f64.powf(rng.random_range(0.0..14.0)) as usize,
        )
    };
    for (ranks, block) in [(20, 6400), (8, 8192), (64, 1024)]
        .into_iter()
        .chain((0..CASES / 4).map(random))
    {
        for (whole, parts) in [
            (Allreduce, [ReduceScatter, Allgather]),
            (Bcast, [Scatter, Allgather]),
            (Reduce, [ReduceScatter, Gather]),
            (Allreduce, [Reduce, Bcast]),
        ] {
            let size = if parts[0].has_blocks() {
                block
            } else {
                block * ranks
            };
            let (one, two) = (
                best(&[whole], ranks, block * ranks),
                best(&parts, ranks, size),
            );
            assert!(
                one <= two,
                "{parts:?} of {size} B on {ranks} ranks: {two} against {one}"
            );
        }
    }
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
            let mut compositions = plain(collective, ranks, bytes);
            for recipe in Composition::recipes(collective, ranks, bytes) {
                // The other recipes move blocks about, or pad them, in ways that spans do not describe.
                let pads = |part| collective == Gather && part == Reduce;
                if (recipe.iter())
                    .all(|&(part, size)| size == bytes && part != Alltoall && !pads(part))
                {
                    compositions
                        .extend(composed(collective, &recipe, ranks).into_iter().step_by(97));
                }
            }
            for algorithm in compositions {
                for (rank, held) in execute(&algorithm, ranks, bytes).iter().enumerate() {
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
        for algorithm in algorithms(Collective::Alltoall, ranks, ranks) {
            execute(
                &Composition::plain(Collective::Alltoall, algorithm, ranks),
                ranks,
                ranks,
            );
            let pos = RankPosition {
                ranks,
                rank: 0,
                bytes: ranks,
            };
            let sends = algorithm
                .steps(Collective::Alltoall, pos)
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
        (Collective::Bcast, 4, [13.8, 20.8, 104.4, 950.2]),
        (Collective::Bcast, 8, [22.8, 34.6, 118.4, 1029.9]),
        (Collective::Bcast, 64, [41.4, 62.4, 156.2, 1778.6]),
        (Collective::Bcast, 1024, [69.0, 104.1, 304.5, 1907.6]),
        (Collective::Allreduce, 4, [18.6, 27.7, 104.4, 1358.0]),
        (Collective::Allreduce, 8, [27.9, 41.5, 118.4, 1581.3]),
        (Collective::Allreduce, 64, [55.8, 83.0, 156.2, 1778.6]),
        (Collective::Allreduce, 1024, [93.0, 138.3, 310.9, 1907.6]),
    ] {
        for (bytes, closed_form) in SIZES.into_iter().zip(closed_forms) {
            let (time, best) =
                with_baseline(&[collective], ranks, bytes, |baseline| baseline.best(|| {}));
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
