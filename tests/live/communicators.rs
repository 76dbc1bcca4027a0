//! The cases of `communicators.c`, on both MPIs.

use super::*;

#[test]
fn communicators_past_the_room_fall_back_and_freed_room_is_used_again() {
    for run in on_both("communicators crowd", "") {
        // MPI_COMM_WORLD's group is evicted for the 64th communicator only at that communicator's eighth call.
        assert_eq!(run.reasons(), json!({"no_room": (2 * 6 * 16 + 7) * 4}));
        assert_eq!(run.counters("/folds"), [2 * 64 * 16 - 7]);
    }
}

#[test]
fn communicators_that_are_seldom_used_give_way_to_busy_ones() {
    for run in on_both("communicators idle", "") {
        // At worst a busy communicator gets a group at its eighth call, when it has made more calls than the idle ones.
        let busy = run.report()["calls"]["reduce"]["offloaded"]
            .as_u64()
            .unwrap();
        assert!(busy >= 4 * 7 * 33, "{}", run.stderr);
        assert!(run.counters("/folds")[0] >= 3 * busy / 4);
    }
}

#[test]
fn only_members_take_part_in_a_set_up() {
    for run in on_both("communicators members_only", "") {
        assert_eq!(run.counters("/folds"), [40]);
    }
}

#[test]
fn a_handle_that_comes_back_starts_afresh() {
    for run in on_both("communicators reused_handle", "--always") {
        assert_eq!(run.counters("/folds"), [90]);
    }
}

#[test]
fn a_host_s_ranks_send_one_frame_between_them() {
    for run in on_both("communicators one_host", "--topology star:2 --always") {
        assert_eq!(run.reasons(), json!({"single_host": 4}));
        assert_eq!(
            [run.counters("/stored"), run.counters("/folds")],
            [[2], [1]]
        );
    }
}

#[test]
fn a_collective_works_during_finalize() {
    for run in on_both("communicators finalize", "") {
        assert_eq!(run.counters("/folds"), [1]);
    }
}

#[test]
fn a_collective_works_while_its_communicator_is_freed() {
    for run in on_both("communicators delete_callbacks", "") {
        assert_eq!(run.counters("/folds"), [70 + 63]);
    }
}

#[test]
fn a_pending_duplicate_holds_nothing_up() {
    for run in on_both("communicators pending_dup", "") {
        assert_eq!(run.offloaded(), 4);
    }
}

/// Debian's MPICH cannot spawn.
#[test]
fn a_communicator_with_spawned_ranks_falls_back() {
    let run = case("communicators spawn", "openmpi", "--timeout 2m").succeed();
    assert_eq!(run.reasons(), json!({"other_job": 4}));
}

#[test]
fn threads_use_communicators_in_opposite_orders() {
    for options in ["", "--topology star:2 --always"] {
        for run in on_both("communicators threads", options) {
            assert_eq!(run.counters("/folds"), [40]);
        }
    }
}

fn groups_made(run: &Finished) -> u64 {
    let report = run.report();
    let counts = report["groups"].as_object().unwrap().values();
    counts.map(|count| count.as_u64().unwrap()).sum()
}

#[test]
fn a_freed_group_serves_the_next_communicator_of_its_ranks() {
    for topology in ["star:4", "star:2"] {
        for run in on_both(
            "communicators inner_loop",
            &format!("--always --topology {topology}"),
        ) {
            assert_eq!(
                (run.counters("/folds"), groups_made(&run)),
                (vec![3 * 225], 4)
            );
        }
    }
}

#[test]
fn communicators_without_calls_get_few_groups() {
    for run in on_both("communicators unused", "") {
        assert_eq!(groups_made(&run), 5);
    }
    let run = case("communicators unused_after_nonblocking", "openmpi", "").succeed();
    assert_eq!(groups_made(&run), 5 + 16);
}

#[test]
fn a_group_folds_in_the_world_s_order() {
    let run = case("communicators reversed_sum", "mpich", "").succeed();
    assert_eq!(run.counters("/folds"), [1]);
}

#[test]
fn a_reused_group_is_kept_as_a_new_one_is() {
    let run = case("communicators reused_among_idle", "openmpi", "").succeed();
    assert_eq!(run.report()["calls"]["ibarrier"]["offloaded"], 3 * 4);
}

#[test]
fn a_squeezed_group_is_set_up_again() {
    let run = case("communicators squeezed", "openmpi", "").succeed();
    let bcasts = &run.report()["calls"]["bcast"];
    assert!(bcasts["fallback"].as_u64() > Some(0), "{bcasts}");
    assert!(bcasts["offloaded"].as_u64() > Some(4 * 10), "{bcasts}");
}

#[test]
fn freed_groups_give_their_room_up() {
    for run in on_both("communicators after_freed", "--always") {
        assert_eq!(run.reasons(), json!({}));
        assert!(run.counters("/folds")[0] > 280);
    }
}
