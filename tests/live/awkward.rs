//! The cases of `cases.c`, on four ranks of both MPIs.

use serde_json::json;

use super::*;

pub fn case(name: &str, mpi: &str, options: &str) -> Run {
    Run::new(
        &format!("-n 4 {options}"),
        compile("tests/programs/cases.c", mpi),
        &[name],
    )
}

fn on_both(name: &str) -> [Finished; 2] {
    MPIS.map(|mpi| case(name, mpi, "--timeout 2m").succeed())
}

#[test]
fn a_bcast_takes_any_datatype() {
    for run in on_both("datatypes") {
        let calls = json!({"offloaded": 24, "fallback": 4, "reasons": {"empty": 4}});
        assert_eq!(run.report()["calls"]["bcast"], calls);
        assert_eq!(run.counters("/folds"), [12]);
    }
}

#[test]
fn the_rest_goes_to_mpi_with_its_reason() {
    for run in on_both("fallbacks") {
        let calls = &run.report()["calls"];
        let reasons = json!({
            "unsupported_op": 4, "unsupported_datatype": 4, "single_rank": 4, "intercommunicator": 4
        });
        assert_eq!(calls["allreduce"]["reasons"], reasons);
        assert_eq!(
            calls["igatherv"]["reasons"],
            json!({"unsupported_collective": 4})
        );
        assert_eq!(calls["bcast"]["reasons"], json!({"invalid_argument": 8}));
        assert_eq!(run.counters("/folds"), [0]);
        run.saying("4: the op is not SUM, MIN or MAX");
    }
}

#[test]
fn communicators_past_the_room_fall_back_and_freed_room_is_used_again() {
    for run in on_both("crowd") {
        assert_eq!(
            run.report()["calls"]["allreduce"]["reasons"],
            json!({"no_room": 2 * 6 * 4})
        );
        assert_eq!(run.counters("/folds"), [2 * 64]);
    }
}

#[test]
fn all_fall_back_if_one_cannot_set_up() {
    for run in on_both("one_rank_cannot_set_up") {
        assert_eq!(
            run.report()["calls"]["allreduce"]["reasons"],
            json!({"setup_failed": 8})
        );
        run.saying("cannot offload");
    }
}

#[test]
fn mpi_progresses_while_a_rank_waits() {
    for run in on_both("progress") {
        assert_eq!(run.counters("/folds"), [2]);
    }
}

#[test]
fn floats_have_the_same_bits_whoever_is_late() {
    for run in on_both("bits") {
        assert_eq!(run.counters("/folds"), [5]);
    }
}

#[test]
fn a_collective_works_during_finalize() {
    for run in on_both("finalize") {
        assert_eq!(run.counters("/folds"), [1]);
    }
}

#[test]
fn ranks_in_different_calls_end_the_job() {
    for mpi in MPIS {
        let run = case("mismatch", mpi, "")
            .finish()
            .saying("not in the same call");
        assert_ne!(run.status, Some(0));
    }
}

#[test]
fn a_collective_works_while_its_communicator_is_freed() {
    for run in on_both("delete_callbacks") {
        assert_eq!(run.counters("/folds"), [70 + 63]);
    }
}

#[test]
fn a_pending_duplicate_holds_nothing_up() {
    for run in on_both("pending_dup") {
        assert_eq!(run.offloaded(), 4);
    }
}

/// Debian's MPICH cannot spawn.
#[test]
fn a_communicator_with_spawned_ranks_falls_back() {
    let run = case("spawn", "openmpi", "--timeout 2m").succeed();
    assert_eq!(
        run.report()["calls"]["allreduce"]["reasons"],
        json!({"other_job": 4})
    );
}

#[test]
fn a_file_that_mpich_left_is_removed() {
    case("litter", "mpich", "").succeed();
}

#[test]
fn mpi_io_works() {
    for run in on_both("files") {
        assert!(run.counters("/folds")[0] >= 1);
    }
}

#[test]
fn threads_use_communicators_in_opposite_orders() {
    for run in on_both("threads") {
        assert_eq!(run.counters("/folds"), [40]);
    }
}
