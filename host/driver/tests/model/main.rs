//! An exhaustive check of the window and repair: the real engine, against a model of cells.
//!
//! Members enter their calls arbitrarily late, and every frame may be lost, duplicated, reordered
//! or delayed without limit. Only the program and the number of time-outs are bounded. The test for
//! a hang, which is made in every state, has as many time-outs as it needs.
//!
//! Left out are corruption, ranks that are not in the same call, scans, rules that ask a cell, and
//! the lengths of time-outs. `--nocapture` prints the size of each search.

mod cell;
mod group;
mod member;
mod search;

use std::time::Duration;

use group::{Group, Returning};
use member::Collective::{self, Allreduce, Barrier, Bcast, Reduce};
use search::Goal::{
    DeferredFrame, EarlyResult, JoiningAhead, Overtaking, Repair, RepairAfterReturn, ReturnByCopy,
    SlotReuse,
};
use search::{NO_HANG, check, failures};

const PAIR: Group = Group {
    returning: Returning::Settled,
    cells: &[&[0, 1]],
    window: 2,
    windows_kept: 2,
    program: &[Allreduce { rounds: 5 }],
    timeouts: 1,
    timeout: Duration::from_millis(1),
    batches: false,
};
const STAR: Group = Group {
    cells: &[&[0, 1, 2]],
    ..PAIR
};
const TREE: Group = Group {
    cells: &[&[0, 1], &[3, 2]],
    ..PAIR
};

const BCAST: Collective = Bcast { root: 0, rounds: 1 };
const MIXED: &[Collective] = &[Barrier, Allreduce { rounds: 3 }, BCAST, Barrier];
/// The third Bcast joins the fourth's round ahead. The fourth joins a round that the root must then fill.
const RUN: &[Collective] = &[BCAST, BCAST, BCAST, BCAST, Allreduce { rounds: 1 }];
/// With a window of four, the fifth Bcast joins as far ahead as it may.
const DEEP: Group = Group {
    window: 4,
    program: &[BCAST, BCAST, BCAST, BCAST, BCAST, Barrier],
    ..PAIR
};

#[test]
fn a_pair_with_a_window_of_one() {
    check(
        Group {
            window: 1,
            program: MIXED,
            timeouts: 3,
            ..PAIR
        },
        &[Repair, SlotReuse],
    );
}

#[test]
fn a_pair_in_a_long_allreduce() {
    check(
        Group {
            program: &[Allreduce { rounds: 6 }],
            ..PAIR
        },
        &[Repair, Overtaking, SlotReuse],
    );
}

#[test]
fn a_pair_that_joins_ahead() {
    check(
        Group {
            program: RUN,
            timeouts: 2,
            batches: true,
            ..PAIR
        },
        &[Repair, JoiningAhead, EarlyResult, SlotReuse],
    );
}

#[test]
fn a_pair_whose_root_changes_after_joining_ahead() {
    let program = &[
        BCAST,
        BCAST,
        BCAST,
        Bcast { root: 0, rounds: 2 },
        Bcast { root: 1, rounds: 1 },
        Barrier,
    ];
    check(Group { program, ..PAIR }, &[Repair, SlotReuse]);
}

#[test]
fn a_pair_that_joins_three_rounds_ahead() {
    check(
        Group {
            timeouts: 0,
            ..DEEP
        },
        &[JoiningAhead, EarlyResult, SlotReuse],
    );
}

#[test]
fn an_impatient_pair_that_receives_in_batches() {
    let group = Group {
        program: &[Allreduce { rounds: 3 }, Barrier],
        timeout: Duration::ZERO,
        batches: true,
        ..PAIR
    };
    check(group, &[Repair, Overtaking]);
}

#[test]
fn three_that_join_ahead() {
    check(
        Group {
            program: RUN,
            ..STAR
        },
        &[Repair, JoiningAhead, EarlyResult, SlotReuse],
    );
}

#[test]
fn three_with_two_time_outs() {
    check(
        Group {
            window: 1,
            program: MIXED,
            timeouts: 2,
            ..STAR
        },
        &[Repair, SlotReuse],
    );
}

#[test]
fn a_tree_with_a_window_of_one() {
    check(
        Group {
            window: 1,
            program: MIXED,
            ..TREE
        },
        &[Repair, SlotReuse],
    );
}

#[test]
fn a_tree_in_a_long_allreduce() {
    check(
        Group {
            timeouts: 0,
            ..TREE
        },
        &[SlotReuse],
    );
}

#[test]
#[ignore = "takes half a minute; NETFOLD_THOROUGH runs it"]
fn a_tree_that_joins_ahead() {
    check(
        Group {
            program: RUN,
            ..TREE
        },
        &[Repair, JoiningAhead, EarlyResult, SlotReuse],
    );
}

#[test]
fn a_tree_with_a_window_of_two_and_a_time_out() {
    check(
        Group {
            program: &[Allreduce { rounds: 3 }, Barrier],
            ..TREE
        },
        &[Repair],
    );
}

#[test]
fn a_root_that_returns_early_and_overwrites_its_buffer() {
    let group = Group {
        returning: Returning::Early,
        program: &[BCAST, BCAST],
        timeouts: 2,
        ..PAIR
    };
    check(group, &[Repair, RepairAfterReturn]);
}

#[test]
fn a_pair_that_returns_early_and_joins_ahead() {
    let group = Group {
        returning: Returning::Early,
        program: RUN,
        ..PAIR
    };
    check(group, &[Repair, JoiningAhead, EarlyResult, SlotReuse]);
}

#[test]
fn a_run_of_reduces_whose_root_joins_ahead() {
    const REDUCE: Collective = Reduce { root: 1, rounds: 1 };
    let group = Group {
        returning: Returning::Early,
        program: &[
            REDUCE,
            REDUCE,
            REDUCE,
            REDUCE,
            Reduce { root: 0, rounds: 1 },
        ],
        ..PAIR
    };
    check(group, &[Repair, JoiningAhead, EarlyResult, SlotReuse]);
}

#[test]
#[ignore = "takes half a minute; NETFOLD_THOROUGH runs it"]
fn roots_that_take_turns_with_direct_copies() {
    let group = Group {
        returning: Returning::WithCopies,
        program: &[
            BCAST,
            Bcast { root: 1, rounds: 1 },
            Bcast { root: 0, rounds: 2 },
            Barrier,
        ],
        ..PAIR
    };
    check(group, &[Repair, ReturnByCopy, SlotReuse]);
}

#[test]
fn a_tree_with_direct_copies() {
    let group = Group {
        returning: Returning::WithCopies,
        window: 1,
        program: &[
            BCAST,
            Reduce { root: 2, rounds: 1 },
            Bcast { root: 1, rounds: 1 },
        ],
        ..TREE
    };
    check(group, &[Repair, ReturnByCopy, SlotReuse]);
}

/// With a window of eight, one empty frame may wait for the next.
#[test]
fn a_member_that_defers_its_frames() {
    let group = Group {
        returning: Returning::WithCopies,
        window: 8,
        program: &[BCAST, BCAST, BCAST],
        ..PAIR
    };
    check(group, &[Repair, DeferredFrame]);
}

#[test]
fn one_window_of_slots_can_hang() {
    for window in [1, 2] {
        let failures = failures(
            Group {
                window,
                windows_kept: 1,
                ..PAIR
            },
            &[],
        );
        assert!(failures.keys().eq([&NO_HANG]), "{failures:?}");
    }
}

#[test]
#[ignore = "a large search"]
fn a_pair_in_a_long_allreduce_with_two_time_outs() {
    check(
        Group {
            timeouts: 2,
            ..PAIR
        },
        &[Repair, SlotReuse],
    );
}

#[test]
#[ignore = "a large search"]
fn a_pair_that_joins_three_rounds_ahead_with_a_time_out() {
    check(DEEP, &[Repair, JoiningAhead, EarlyResult, SlotReuse]);
}

#[test]
#[ignore = "a large search"]
fn three_in_a_long_allreduce() {
    check(STAR, &[Repair, SlotReuse]);
}
