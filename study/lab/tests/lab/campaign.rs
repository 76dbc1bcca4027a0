//! A slice of the fault campaign.

use netfold_lab::campaign::{Counts, run};

#[test]
fn no_wrong_answer_and_no_hang() {
    let mut all = Counts::default();
    for seed in 0..if super::is_thorough() { 50 } else { 28 } {
        let replay = format!("netfold campaign --seed {seed} --scenarios 1 --verbose");
        all += run(seed, drop).unwrap_or_else(|failure| panic!("{failure}: {replay}"));
    }
    let events = [
        all.totals.killed_jobs,
        all.totals.restarts,
        all.totals.cut_links,
        all.totals.moved_groups,
        all.recalled_groups,
        all.replaced_groups,
    ];
    assert!(all.evicted_groups > 0, "{all:?}");
    assert_eq!((all.cut_off_jobs, all.stalls), (0, 0));
    assert!(
        all.totals.collectives > 5000 && all.totals.harmed_frames > 10_000,
        "{all:?}"
    );
    assert!(events.iter().all(|&count| count >= 3), "{all:?}");
}

#[test]
fn a_seed_repeats_its_scenario() {
    for seed in 0..2 {
        assert_eq!(run(seed, drop), run(seed, drop));
    }
}
