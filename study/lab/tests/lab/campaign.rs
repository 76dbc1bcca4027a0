//! A slice of the fault campaign.

use netfold_lab::campaign::{Totals, play};

#[test]
fn no_wrong_answer_and_no_hang() {
    let mut all = Totals::default();
    let (scenarios, collectives) = if super::is_thorough() {
        (30, 3000)
    } else {
        (23, 2000)
    };
    for seed in 0..scenarios {
        let replay = format!("netfold campaign --seed {seed} --scenarios 1 --verbose");
        all += play(seed, drop).unwrap_or_else(|failure| panic!("{failure}: {replay}"));
    }
    let events = [
        all.killed_jobs,
        all.restarts,
        all.cut_links,
        all.moved_groups,
    ];
    assert!(
        all.collectives > collectives && all.harmed_frames > 10_000,
        "{all:?}"
    );
    assert!(events.iter().all(|&count| count >= 3), "{all:?}");
}

#[test]
fn a_seed_repeats_its_scenario() {
    for seed in 0..2 {
        assert_eq!(play(seed, drop), play(seed, drop));
    }
}

#[test]
fn a_group_that_crosses_a_card_which_is_late_for_a_restart_keeps_its_rules_there() {
    let totals = play(33, drop).unwrap();
    assert_eq!((totals.restarts, totals.moved_groups), (1, 1));
}
