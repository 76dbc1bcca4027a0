//! The cases of `arguments.c`, on both MPIs.

use super::*;

#[test]
fn a_bcast_takes_any_datatype() {
    for run in on_both("arguments datatypes", "") {
        let calls = json!({"offloaded": 24, "fallback": 4, "reasons": {"empty": 4}});
        assert_eq!(run.report()["calls"]["bcast"], calls);
        assert_eq!(run.counters("/folds"), [12]);
    }
}

#[test]
fn blocks_take_any_datatype() {
    for run in on_both("arguments strided_blocks", "--always") {
        assert_eq!(run.counters("/folds"), [5]);
    }
}

#[test]
fn ignored_arguments_are_never_read() {
    for run in on_both("arguments ignored", "--always") {
        assert_eq!(run.counters("/folds"), [7]);
    }
}

#[test]
fn calls_of_no_bytes_succeed_and_so_does_the_next() {
    for run in on_both("arguments nothing", "") {
        assert_eq!(run.reasons(), json!({"empty": 13 * 4}));
        assert_eq!(run.counters("/folds"), [1]);
    }
}

#[test]
fn sizes_have_64_bits() {
    for run in on_both("arguments huge", "-n 1 --max-size 4GiB --always") {
        assert_eq!(run.reasons(), json!({"too_large": 2, "above_max_size": 1}));
    }
}

#[test]
fn the_rest_goes_to_mpi_with_its_reason() {
    for run in on_both("arguments fallbacks", "") {
        let reasons = json!({
            "unsupported_op": 4, "unsupported_datatype": 4, "single_rank": 4,
            "intercommunicator": 4, "counts_at_root": 4, "invalid_argument": 8
        });
        assert_eq!(run.reasons(), reasons);
        assert_eq!(run.counters("/folds"), [0]);
        run.saying("4: the op is the program's own");
    }
}

#[test]
fn floats_have_the_same_bits_whoever_is_late() {
    for options in ["", "-n 8 --topology star:2 --always"] {
        for run in on_both("arguments bits", options) {
            assert_eq!(run.counters("/folds"), [5]);
        }
    }
}

#[test]
fn minima_respect_signs() {
    for run in on_both("arguments signs", "") {
        assert_eq!(run.counters("/folds"), [2]);
    }
}

#[test]
fn a_host_folds_as_the_cards_do_whatever_the_program_s_float_mode() {
    for run in on_both("arguments float_mode", "--topology star:2 --always") {
        assert_eq!(run.counters("/folds"), [1]);
    }
}
