//! Each target on its seeds, and on a few mutations of them.

use netfold_fuzz::{card, control, frame, openflow, schedule, topology};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn mutate(run: fn(&[u8]), seeds: Vec<Vec<u8>>, mutations: usize) {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    run(&[]);
    seeds.iter().for_each(|seed| run(seed));
    for seed in seeds.iter().cycle().take(mutations) {
        let mut input = seed.clone();
        let [at, from] = [(); 2].map(|()| rng.random_range(0..seed.len()));
        match rng.random_range(0..6) {
            0 => input.truncate(at),
            1 => drop(input.splice(at..at, seed[from..].iter().copied().take(64))),
            2 => input[at] = rng.random(),
            3 => input[at] = seed[from],
            _ => input[at] ^= 1 << rng.random_range(0..8),
        }
        let outcome = std::panic::catch_unwind(|| run(&input));
        assert!(outcome.is_ok(), "the input was {}", input.escape_ascii());
    }
}

macro_rules! targets {
    ($($target:ident: $mutations:literal),+) => {$(
        #[test]
        fn $target() {
            mutate($target::run, $target::seeds(), $mutations);
        }
    )+};
}

targets!(card: 100, control: 300, frame: 20_000, openflow: 20_000, schedule: 3000, topology: 3000);
