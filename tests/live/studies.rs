//! `profile`, `emulate` and the commands that read what they record.

use super::*;

fn start(verb: &str, options: &str, source: &str, mpi: &str, arguments: &[&str]) -> Run {
    Run::of(verb, &[NETFOLD], options, &compile(source, mpi), arguments)
}

/// Runs netfold in a run's folder.
fn netfold_in(run: &Finished, words: &str) -> Output {
    Command::new(NETFOLD)
        .args(words.split(' '))
        .current_dir(&run.folder)
        .output()
        .unwrap()
}

fn json_in(run: &Finished, words: &str) -> Value {
    let output = netfold_in(run, &format!("{words} --json"));
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

fn column(report: &Value, table: usize, key: &str) -> Vec<f64> {
    let rows = report["tables"][table]["rows"].as_array().unwrap();
    rows.iter().map(|row| row[key].as_f64().unwrap()).collect()
}

fn counted(report: &Value, function: &str) -> Value {
    let rows = report["tables"][0]["rows"].as_array().unwrap();
    let row = rows.iter().find(|row| row["function"] == function).unwrap();
    json!([row["calls"], row["offloadable"], row["most_bytes"]])
}

#[test]
fn nothing_arrives_before_the_emulated_network_lets_it() {
    for mpi in MPIS {
        let run = |options| {
            start(
                "emulate",
                options,
                "tests/programs/emulated.c",
                mpi,
                &["everything"],
            )
            .finish()
        };
        run("-n 3 --latency 10ms --bandwidth 100Mb/s").with_status(0);
        run("-n 3").with_status(1);
    }
}

#[test]
fn a_faster_network_than_the_machines_is_said_to_be_out_of_reach() {
    let run = start(
        "emulate",
        "--latency 1ns --bandwidth 10Tb/s",
        "examples/pi.c",
        MPIS[0],
        &[],
    )
    .succeed();
    run.saying("--latency: it can only slow a network")
        .saying("--bandwidth: it can only slow a network");
}

#[test]
fn every_form_of_call_is_traced_and_replayed() {
    for mpi in MPIS {
        let profile = start(
            "profile",
            "-n 3 -o t",
            "tests/programs/emulated.c",
            mpi,
            &["untimed"],
        )
        .succeed();
        assert_eq!(counted(&profile.report(), "MPI_Ssend"), json!([16, 0, 8]));
        let warnings = json_in(&profile, "predict t --runs 1 --latency 1ms")["warnings"].take();
        assert!(
            matches!(&warnings.as_array().unwrap()[..], [one] if one.to_string().contains("synchronous"))
        );
    }
}

#[test]
fn a_census_counts_what_a_program_calls_and_a_replay_takes_its_latencies() {
    for mpi in MPIS {
        let run = start(
            "profile",
            "-n 4 --trace t --html page.html",
            "examples/jacobi.c",
            mpi,
            &["16", "100"],
        )
        .succeed();
        assert!(run.stdout.starts_with("the last sweep") && run.stderr.contains("MPI_Waitall"));
        assert_eq!(
            counted(&run.report(), "MPI_Allreduce"),
            json!([400, 400, 8])
        );
        assert_eq!(
            counted(&json_in(&run, "census t"), "MPI_Isend"),
            json!([800, 0, 128])
        );
        // A sweep is a halo and the two steps of an Allreduce, of which the cards save one.
        let prediction = json_in(&run, "predict t --latency 100ms --set-up 0 --runs 1");
        assert_eq!(
            column(&prediction, 0, "seconds")
                .iter()
                .map(|s| s.round())
                .collect::<Vec<_>>(),
            [30.0, 20.0]
        );
        assert_eq!(column(&prediction, 0, "offloaded"), [0.0, 400.0]);
        assert!(
            netfold_in(&run, "report report.json --html again.html")
                .status
                .success()
        );
        let page = |name| fs::read(run.folder.path().join(name)).unwrap();
        assert!(page("page.html") == page("again.html"));
    }
}

#[test]
fn fortran_is_traced() {
    for mpi in MPIS {
        let run = start(
            "profile",
            "-n 3 -o t",
            "tests/programs/bindings.f90",
            mpi,
            &[],
        )
        .succeed();
        assert_eq!(counted(&run.report(), "MPI_Allreduce")[0], 9);
        assert_eq!(json_in(&run, "predict t --runs 1")["warnings"], json!([]));
    }
}

#[test]
fn a_trace_is_read_up_to_a_crash() {
    let run = start(
        "profile",
        "-o t",
        "tests/programs/emulated.c",
        MPIS[0],
        &["crash"],
    )
    .finish();
    let run = run.with_status(134).saying("is cut short on rank 0");
    assert_eq!(counted(&run.report(), "MPI_Allreduce")[0], 60);
    let prediction = json_in(&run, "predict t --runs 1");
    assert!(
        prediction["warnings"][0]
            .as_str()
            .unwrap()
            .contains("cut short")
            && column(&prediction, 0, "seconds")[0] > 0.0
    );
}

#[test]
fn a_program_is_traced_under_a_launcher_and_beside_the_plugin() {
    let program = compile("examples/jacobi.c", MPIS[0]);
    let run = Run::new(
        "-n 3",
        NETFOLD,
        &["profile", "-o", "t", program.to_str().unwrap(), "16", "10"],
    )
    .succeed();
    assert_eq!(run.report()["calls"]["allreduce"]["offloaded"], 30);
    assert_eq!(
        counted(&json_in(&run, "census t"), "MPI_Allreduce"),
        json!([30, 30, 8])
    );
}

#[test]
fn a_program_without_mpi_leaves_no_trace() {
    let run = Run::of("profile", &[NETFOLD], "-o t", "true".as_ref(), &[]).finish();
    assert!(
        !run.with_status(125)
            .saying("no rank was seen to call MPI_Init")
            .folder
            .path()
            .join("t")
            .exists()
    );
}

#[test]
fn a_program_is_scored_from_emulated_runs() {
    let arguments = ["blocking", "8", "5"];
    let run = start(
        "sensitivity",
        "--latency 30ms --repeat 3",
        "tests/programs/links.c",
        MPIS[0],
        &arguments,
    )
    .succeed();
    assert!(
        column(&run.report(), 1, "least")[1] >= 0.3 && run.stdout.starts_with("The sensitivity of")
    );
    assert_eq!(run.report()["tables"].as_array().unwrap().len(), 2);
}

#[test]
fn a_prediction_of_one_call_is_the_benchmarks_time() {
    let folder = TempDir::new().unwrap();
    let netfold = |words: &str| {
        let output = Command::new(NETFOLD)
            .args(words.split(' '))
            .current_dir(&folder)
            .output()
            .unwrap();
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    };
    let model = "version = 1\nranks = 8\n[[step]]\ndo = 'allreduce'\nbytes = '2KiB'";
    fs::write(folder.path().join("one.toml"), model).unwrap();
    let row = &netfold("bench allreduce --sizes 2KiB --topology ring:8 --json")["rows"][0];
    let seconds = column(
        &netfold("predict one.toml --topology ring:8 --set-up 1us --json"),
        0,
        "seconds",
    );
    let expected = [
        row["host_us"].as_f64().unwrap(),
        row["offload_us"].as_f64().unwrap() + 8.0,
    ];
    assert!(
        seconds
            .iter()
            .zip(expected)
            .all(|(s, us)| (1e6 * s - us).abs() < 0.002),
        "{seconds:?}"
    );

    let lossy = netfold("predict one.toml --loss 5% --runs 50 --json");
    assert!(column(&lossy, 0, "low")[1] < column(&lossy, 0, "high")[1]);
}

#[test]
fn one_command_gives_the_costs() {
    let output = Command::new(NETFOLD)
        .args(["costs", "--repeat", "1", "--json"])
        .output()
        .unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let rows = |table: usize| report["tables"][table]["rows"].as_array().unwrap();
    assert_eq!([0, 1, 2, 3].map(|table| rows(table).len()), [30, 6, 15, 6]);
    assert!(
        [0, 2, 3]
            .iter()
            .flat_map(|&table| rows(table))
            .all(|row| row["source"] == "measured" || row["source"] == "simulated")
    );
    // Wider windows and larger frames move more, and groups that share links move less.
    let rates = column(&report, 2, "gigabits");
    assert!(
        rates[..6].is_sorted() && rates[6..11].is_sorted() && rates[11] > 2.0 * rates[14],
        "{rates:?}"
    );
}

#[test]
fn communicators_keep_their_identity_however_they_come_and_go() {
    for mpi in MPIS {
        let options = "--timeout 1m --latency 10ms";
        start(
            "emulate",
            options,
            "tests/programs/emulated.c",
            mpi,
            &["identities"],
        )
        .succeed();
    }
}

#[test]
fn a_replay_matches_receives_as_posted_and_counts_only_the_blocks_that_travel() {
    for mpi in MPIS {
        let run = start(
            "profile",
            "-o t",
            "tests/programs/emulated.c",
            mpi,
            &["overtaking"],
        )
        .succeed();
        let prediction = json_in(&run, "predict t --runs 1 --latency 1s");
        assert_eq!(column(&prediction, 0, "seconds")[0].round(), 3.0);
        let run = start(
            "profile",
            "-o t",
            "tests/programs/emulated.c",
            mpi,
            &["uneven"],
        )
        .succeed();
        assert_eq!(counted(&run.report(), "MPI_Alltoallv")[2], 10);
        assert_eq!(counted(&run.report(), "MPI_Allgatherv")[2], 90);
    }
}

#[test]
fn both_cases_of_a_prediction_have_the_same_network() {
    let run = start("profile", "-o t", "examples/allreduce_loop.c", MPIS[0], &[]).succeed();
    fs::write(
        run.folder.path().join("big.toml"),
        "version = 1\nranks = 2\nstep = [{ do = 'allreduce', bytes = 500000 }]",
    )
    .unwrap();
    for options in [
        "t --latency 10us --bandwidth 1Gb/s --traffic 50%",
        "big.toml --latency 10us",
    ] {
        let speed_up = column(
            &json_in(&run, &format!("predict {options} --set-up 0 --runs 1")),
            0,
            "speed_up",
        )[1];
        assert!((0.7..1.3).contains(&speed_up), "{options}: {speed_up}");
    }
}
