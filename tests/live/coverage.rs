//! The cases of `coverage.c` and `sessions.c`, and `--min-offload`.

use super::*;

#[test]
fn chars_and_wide_numbers_are_reduced() {
    for name in ["coverage chars", "coverage wide_numbers"] {
        for run in on_both(name, "") {
            assert_eq!((run.offloaded(), run.counters("/folds")), (8, vec![2]));
        }
    }
}

#[test]
fn halves_are_reduced() {
    let run = case("coverage halves", "mpich", "").succeed();
    let folds = run.counters("/folds")[0];
    assert_eq!((run.offloaded(), run.reasons()), (4 * folds, json!({})));
    assert!(folds >= 3);
}

#[test]
fn an_op_that_does_not_commute_is_folded_in_rank_order() {
    for (mpi, options) in MPIS
        .into_iter()
        .zip(["-n 5 --topology star:3 --loss 2%", "-n 4"])
    {
        let run = case("coverage own_op", mpi, &format!("--always {options}")).succeed();
        assert_eq!(run.reasons(), json!({}));
        assert!(run.counters("/folds")[0] >= 18);
    }
}

#[test]
fn hosts_fold_only_what_gains() {
    let run = case("coverage own_op_by_size", "openmpi", "-n 8").succeed();
    assert_eq!(
        (run.offloaded(), run.reasons()),
        (8, json!({"no_gain": 8, "unsupported_op": 8}))
    );
}

#[test]
fn collectives_of_blocks_in_each_form() {
    for (mpi, options) in MPIS
        .into_iter()
        .zip(["-n 5", "-n 5 --topology star:3 --loss 2%"])
    {
        let run = case("coverage blocks", mpi, &format!("--always {options}")).succeed();
        assert_eq!(
            (run.offloaded(), run.reasons()),
            (140, json!({"counts_at_root": 10}))
        );
        assert!(run.counters("/folds")[0] >= 28);
    }
    let calls = &case("coverage blocks", "mpich", "-n 8").succeed().report()["calls"];
    assert_eq!(calls["scatterv"]["reasons"], json!({"counts_at_root": 8}));
    assert_eq!(calls["scatterv_init"]["offloaded"], 8);
}

#[test]
fn persistent_collectives_start_in_any_order() {
    for run in on_both("coverage persistent_loop", "--loss 2%") {
        assert_eq!((run.offloaded(), run.reasons()), (240, json!({})));
        assert!(run.counters("/folds")[0] >= 60);
    }
    // MPICH 4.0's `MPI_Waitany` completes one of its own persistent collectives twice.
    let run = case("coverage persistent_loop", "openmpi", "--off").succeed();
    assert_eq!(run.reasons(), json!({"switched_off": 240}));
}

#[test]
fn a_program_may_use_only_sessions() {
    let mut tried = 0;
    for mpi in MPIS {
        let program = compile("tests/programs/sessions.c", mpi);
        // That status says that this MPI is older than sessions.
        let run = Run::new("-n 4", &program, &[]).finish();
        if run.status != Some(77) {
            assert_eq!(run.with_status(0).offloaded(), 24);
            transparency::replays(&program, &[]);
            tried += 1;
        }
    }
    assert!(tried > 0);
}

#[test]
fn a_least_share_fails_a_run_that_misses_it() {
    let run = |shares: &str| {
        case(
            "coverage own_op_by_size",
            "openmpi",
            &format!("--min-offload {shares}"),
        )
        .finish()
    };
    run("33%,MPI_Allreduce=0.3").with_status(0);
    let missed = run("34% --min-offload bcast=1%").with_status(125);
    missed
        .saying("4 of 12 collective calls")
        .saying("no bcast call was made");
    run("90").with_status(2).saying("such as 90%");
    run("bcats=1")
        .with_status(2)
        .saying("choose from barrier, bcast");
}
