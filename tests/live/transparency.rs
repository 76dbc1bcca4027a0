//! The cases of `transparency.c`, under the plugin and under the meter.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;

const SOURCE: &str = "tests/programs/transparency.c";

/// Traces a program on four ranks, and replays the trace on the simulator and call by call.
pub fn replays(program: &Path, arguments: &[&str]) -> Finished {
    let run = Run::of(
        "profile",
        &[NETFOLD],
        "-n 4 --trace T --timeout 2m",
        program,
        arguments,
    )
    .succeed();
    for options in [["--engine", "model"], ["--latency", "5us"]] {
        build(
            Command::new(NETFOLD)
                .args(["predict", "T"])
                .args(options)
                .current_dir(&run.folder),
        );
    }
    run
}

fn emulate(name: &str, mpi: &str) {
    let options = "-n 4 --latency 50us --timeout 2m";
    Run::of(
        "emulate",
        &[NETFOLD],
        options,
        &compile(SOURCE, mpi),
        &[name],
    )
    .succeed()
    .saying("s from MPI_Init to MPI_Finalize");
}

/// Runs a case under the plugin, the emulator and the tracer, on both MPIs.
fn everywhere(name: &str) -> [Finished; 2] {
    for mpi in MPIS {
        emulate(name, mpi);
        replays(&compile(SOURCE, mpi), &[name]);
    }
    on_both(&format!("transparency {name}"), "--always")
}

#[test]
fn no_function_appears_that_the_library_lacks() {
    on_both("transparency symbols", "-n 1");
    on_both("transparency symbols", "-n 1 --timed");
    MPIS.into_iter().for_each(|mpi| emulate("symbols", mpi));
}

#[test]
fn every_wait_that_dlsym_finds_completes_a_request() {
    for name in ["waits_by_dlsym", "waits_by_dlsym_with_threads"] {
        for run in on_both(&format!("transparency {name}"), "-n 2 --always") {
            assert_eq!(run.offloaded(), 16);
        }
    }
}

#[test]
fn a_persistent_request_completes_or_its_stall_is_named() {
    let run = case("transparency persistent_by_dlsym", "openmpi", "").succeed();
    assert_eq!((run.offloaded(), run.counters("/folds")), (4, vec![1]));

    for (name, mpi, words) in [
        ("persistent_by_dlsym", "mpich", "no Wait or Test"),
        ("all_by_dlsym", "openmpi", "no Start has"),
    ] {
        let mut run = case(
            &format!("transparency {name}"),
            mpi,
            "-n 2 --always --stall-after 200ms --timeout 1m",
        );
        let mut child = run.command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(words)));
        kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
        lines.for_each(drop);
        assert_eq!(child.wait().unwrap().code(), Some(130));
    }
}

#[test]
fn callbacks_may_make_calls() {
    for run in everywhere("nested") {
        assert_eq!(run.report()["calls"]["allreduce"]["offloaded"], 24);
    }
}

#[test]
fn every_constructor_makes_a_communicator_that_works() {
    for run in everywhere("constructors") {
        let allreduce = &run.report()["calls"]["allreduce"];
        assert!(allreduce["fallback"] == 0 && allreduce["offloaded"].as_u64() >= Some(52));
    }
}

#[test]
fn the_program_keeps_its_file_descriptors() {
    for (mpi, run) in MPIS
        .into_iter()
        .zip(on_both("transparency descriptors", ""))
    {
        let short = run.reasons()["few_descriptors"].as_u64().unwrap();
        assert!(run.offloaded() >= 8 && run.offloaded() + short == 4 * 42);
        emulate("descriptors", mpi);
    }
}

#[test]
fn a_mistake_gets_the_error_of_mpi_once() {
    for run in everywhere("mistakes") {
        assert_eq!(run.offloaded(), 80);
        assert!(run.reasons()["invalid_argument"].as_u64() >= Some(12));
    }
}

#[test]
fn persistent_collectives_and_own_ops_replay() {
    for (name, mpi) in [
        ("persistent_loop", "openmpi"),
        ("blocks", "mpich"),
        ("own_op", "mpich"),
    ] {
        let program = compile("tests/programs/coverage.c", mpi);
        replays(&program, &[name]);
        Run::of(
            "emulate",
            &[NETFOLD],
            "-n 4 --latency 5us",
            &program,
            &[name],
        )
        .succeed();
    }
}
