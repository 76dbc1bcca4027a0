//! The cases of `nonblocking.c`, on both MPIs, with a rank on each host and with two.

use super::*;

/// How many full frames the long sum in `nonblocking.c` fills.
const FRAMES: u64 = 278;

fn check(name: &str, folds: u64, reasons: &Value) {
    for topology in ["star:4", "star:2"] {
        for run in on_both(
            &format!("nonblocking {name}"),
            &format!("--topology {topology} --always"),
        ) {
            assert_eq!(
                (run.counters("/folds")[0], &run.reasons()),
                (folds, reasons)
            );
        }
    }
}

#[test]
fn a_call_advances_while_the_rank_computes() {
    check("computing", FRAMES, &json!({}));
}

#[test]
fn a_call_advances_while_the_rank_blocks_in_another() {
    check("blocked", FRAMES, &json!({}));
}

#[test]
fn a_first_call_waits_for_no_one() {
    check("first_call", 3 + FRAMES, &json!({"not_set_up": 4}));
}

#[test]
fn an_ordinary_request_may_complete_first() {
    check("message_first", 1, &json!({}));
}

#[test]
fn a_call_outlives_its_communicator() {
    check("freed_while_pending", FRAMES, &json!({}));
}

#[test]
fn threads_mix_blocking_and_nonblocking_calls() {
    check("threads", 300, &json!({}));
}

#[test]
fn idle_communicators_leave_room_for_nonblocking_calls() {
    check("among_idle", 80 + 2 * FRAMES, &json!({}));
}
