//! The cases of `cases.c`, on both MPIs.

use super::*;

#[test]
fn all_fall_back_if_one_cannot_set_up() {
    let line = "[ \"$NETFOLD_HOST\" = h1 ] && NETFOLD_INTERFACE=absent; exec \"$0\" one_sum";
    for mpi in MPIS {
        let cases = compile("tests/programs/cases.c", mpi);
        let run = Run::new("-n 4", "sh", &["-c", line, cases.to_str().unwrap()]).succeed();
        assert_eq!(run.reasons(), json!({"setup_failed": 4}));
        run.saying("cannot offload");
    }
}

#[test]
fn mpi_progresses_while_a_rank_waits() {
    for topology in ["star:4", "star:2"] {
        for run in on_both("cases progress", &format!("--topology {topology} --always")) {
            assert_eq!(run.counters("/folds"), [2]);
        }
    }
}

#[test]
fn a_late_rank_is_named_and_then_all_leave() {
    for run in on_both(
        "cases late",
        "--stall-after 500ms --give-up-after 100ms --loss 0.2",
    ) {
        assert_eq!(run.counters("/folds"), [1]);
        assert_eq!(
            run.stderr.matches("rank 3: host h3 is late").count(),
            1,
            "{}",
            run.stderr
        );
    }
}

#[test]
fn frames_that_never_arrive_are_reported_with_their_link() {
    for mpi in MPIS {
        let options = "--topology star:2 --always --loss 1 --stall-after 1s --give-up-after 2s";
        let run = case("cases one_sum", mpi, options).finish().saying("giving up after")
            .saying("ranks 2, 3: host h1 is sending, but its frames do not reach card c0 (its link is to c0:1)");
        assert!(![Some(0), Some(124)].contains(&run.status));
    }
}

#[test]
fn the_round_number_wraps() {
    for run in on_both("cases wrap", "--duplicate 0.3 --reorder 0.3") {
        assert_eq!(run.counters("/folds"), [300]);
    }
}

#[test]
fn a_jumbo_frame_is_dropped_whole_and_counted() {
    for run in on_both("cases jumbo", "--transport unix") {
        let counts = ["/drops/oversize", "/switched", "/folds"].map(|name| run.counters(name)[0]);
        assert_eq!(counts, [1, 0, 301]);
    }
}

#[test]
fn ranks_in_different_calls_end_the_job() {
    for (mpi, topology) in MPIS
        .into_iter()
        .flat_map(|mpi| [(mpi, "star:4"), (mpi, "star:2")])
    {
        let run = case(
            "cases mismatch",
            mpi,
            &format!("--topology {topology} --always"),
        )
        .finish();
        assert_ne!(run.saying("not in the same call").status, Some(0));
    }
}

#[test]
fn a_file_that_mpich_left_is_removed() {
    case("cases litter", "mpich", "").succeed();
}

#[test]
fn mpi_io_works() {
    for run in on_both("cases files", "") {
        assert!(run.counters("/folds")[0] >= 1);
    }
}
