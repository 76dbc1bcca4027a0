//! The cases of `early.c`, on both MPIs.

use super::*;

/// Runs a case on lossy links, with every call offloaded and folded by the cards.
fn under_loss(name: &str, topology: &str) {
    let options = format!("--always --loss 10% --topology {topology}");
    for run in on_both(&format!("early {name}"), &options) {
        assert_eq!(run.reasons(), json!({}));
        assert!(run.counters("/folds").iter().sum::<u64>() >= run.offloaded() / 4);
    }
}

#[test]
fn a_buffer_may_be_overwritten_at_once() {
    under_loss("overwrite", "star:4");
    under_loss("overwrite", "star:2");
}

#[test]
fn a_rank_that_has_returned_may_sleep() {
    under_loss("sleeping", "ring:4");
}

#[test]
fn a_root_may_block_in_a_receive() {
    under_loss("blocked", "star:4");
}

#[test]
fn a_leader_repairs_while_it_waits_for_its_host_s_ranks() {
    under_loss("next_call", "star:2");
}

#[test]
fn a_root_may_free_the_communicator() {
    under_loss("freed", "star:4");
}

#[test]
fn a_root_may_finalize() {
    under_loss("finalize", "star:4");
}

#[test]
fn a_root_that_is_far_ahead_uses_bounded_memory() {
    let run = case("early far_ahead", "openmpi", "-n 2 --always").succeed();
    assert_eq!(run.counters("/folds"), [1050 * 14]);
}

#[test]
fn a_direct_copy_passes_a_late_rank() {
    for options in [
        "--transport raw",
        "--transport unix",
        "--topology openflow:4 --algorithm tree",
    ] {
        let run = case(
            "early late_bystander",
            "openmpi",
            &format!("--timeout 1m {options}"),
        )
        .succeed();
        assert!(
            run.counters("/forwarded").iter().sum::<u64>() >= 2,
            "{options}"
        );
    }
}
