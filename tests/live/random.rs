//! Seeded runs of `random.c`, which checks its own results.

use super::*;

pub const FAULTS: &str = "--loss 0.05 --duplicate 0.05 --reorder 0.05 --corrupt 0.05";
const LARGEST: usize = 4 << 20;

/// Makes a third of the program's calls, if tests are shortened.
pub fn check(mpi: &str, options: &str, seed: usize, largest: usize) -> Finished {
    check_one_in(one_call_in(), mpi, options, seed, largest)
}

pub fn one_call_in() -> usize {
    if is_shortened() { 3 } else { 1 }
}

pub fn check_one_in(
    share: usize,
    mpi: &str,
    options: &str,
    seed: usize,
    largest: usize,
) -> Finished {
    let program = compile("tests/programs/random.c", mpi);
    let options = format!("{options} --always --seed {seed}");
    let run = Run::new(
        &options,
        program,
        &[&seed.to_string(), &largest.to_string(), &share.to_string()],
    )
    .succeed();
    let numbers: Vec<u64> = run
        .stdout
        .split_whitespace()
        .map(|n| n.parse().unwrap())
        .collect();
    let column = |index| numbers.iter().skip(index).step_by(2).sum::<u64>();
    let (calls, rounds, folds) = (column(0), column(1), run.counters("/folds"));
    assert_eq!(run.offloaded(), calls, "{mpi} {options}");
    assert!(rounds > 500 / share as u64);
    assert!(folds.iter().sum::<u64>() >= rounds);
    run
}

/// The full jobs take many minutes, so they are shortened unless `NETFOLD_THOROUGH` is set.
fn is_shortened() -> bool {
    std::env::var_os("NETFOLD_THOROUGH").is_none()
}

/// The MPIs to run, each with a seed. A shortened test runs one MPI without faults, and the other with faults.
fn mpis_and_seeds(ranks: usize, is_faulty: bool) -> impl Iterator<Item = (&'static str, usize)> {
    let faulty = usize::from(is_faulty);
    let kept = MPIS[(ranks / 8 + ranks + faulty) % 2];
    let all = MPIS.into_iter().zip(ranks * 10 + 5 * faulty..);
    all.filter(move |&(mpi, _)| !is_shortened() || mpi == kept)
}

fn clean(ranks: usize) {
    for (mpi, seed) in mpis_and_seeds(ranks, false) {
        let calls = if ranks <= 3 { 1 } else { one_call_in() };
        let run = check_one_in(
            calls,
            mpi,
            &format!("-n {ranks} --transport raw"),
            seed,
            LARGEST,
        );
        assert!(
            run.counters("/folds")
                .iter()
                .all(|&folds| folds > 1000 / calls as u64)
        );
        assert!(run.counters("/drops/crc").iter().all(|&drops| drops == 0));
    }
}

fn largest_under_faults(ranks: usize, largest: usize) -> usize {
    if is_shortened() && ranks != 2 {
        100_000
    } else {
        largest
    }
}

fn faulty(ranks: usize) {
    for (mpi, seed) in mpis_and_seeds(ranks, true) {
        let run = check(
            mpi,
            &format!("-n {ranks} --transport raw {FAULTS}"),
            seed,
            largest_under_faults(ranks, LARGEST),
        );
        for counter in ["/drops/crc", "/drops/duplicate", "/repeats"] {
            assert!(run.counters(counter).iter().all(|&n| n > 0), "{counter}");
        }
        let least = if is_shortened() { 30 } else { 100 };
        for fault in ["lost", "duplicated", "reordered", "corrupted"] {
            assert!(
                run.report()["links"][fault].as_u64() > Some(least),
                "{fault}"
            );
        }
    }
}

macro_rules! on_ranks {
    ($($name:ident: $check:ident($ranks:literal),)+) => {$(
        #[test]
        fn $name() {
            $check($ranks);
        }
    )+};
}

on_ranks! {
    clean_on_1: clean(1),
    clean_on_2: clean(2),
    clean_on_3: clean(3),
    clean_on_8: clean(8),
    clean_on_16: clean(16),
    faulty_on_1: faulty(1),
    faulty_on_2: faulty(2),
    faulty_on_3: faulty(3),
    faulty_on_8: faulty(8),
}

#[test]
#[ignore = "takes over a minute; NETFOLD_THOROUGH runs it"]
fn faulty_on_16() {
    faulty(16);
}

#[test]
fn over_unix_sockets() {
    let run = check(
        "mpich",
        &format!("-n 5 --transport unix {FAULTS}"),
        1,
        100_000,
    );
    assert_eq!(run.report()["transport"], "unix");
}

#[test]
fn with_four_ranks_on_each_of_four_hosts() {
    for (mpi, seed) in mpis_and_seeds(4, false) {
        check(mpi, "-n 16 --topology star:4", seed, 1 << 20);
    }
    for (mpi, seed) in mpis_and_seeds(4, true) {
        check(
            mpi,
            &format!("-n 16 --topology star:4 {FAULTS}"),
            seed,
            largest_under_faults(16, 1 << 20),
        );
    }
}

#[test]
fn with_more_ranks_than_hosts() {
    check(
        "openmpi",
        &format!("-n 7 --topology star:2 {FAULTS}"),
        2,
        100_000,
    );
}

#[test]
fn on_a_ring_of_cards_in_hosts() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/ring.toml");
    let program = compile("tests/programs/random.c", "openmpi");
    let mut run = Run::new("--topology ring.toml --always", program, &["3", "100000"]);
    fs::copy(file, run.folder.path().join("ring.toml")).unwrap();
    run.command
        .env("NETFOLD_HOST", "left over from another job");
    assert!(run.succeed().counters("/folds").iter().sum::<u64>() > 1000);
}

#[test]
fn over_udp() {
    let run = check(
        "openmpi",
        &format!("-n 5 --transport udp {FAULTS}"),
        4,
        100_000,
    );
    assert_eq!(run.report()["transport"], "udp");
}
