//! `profile`, `emulate` and the commands that read what they record.

use super::*;

fn start(verb: &str, options: &str, source: &str, mpi: &str, arguments: &[&str]) -> Run {
    Run::of(verb, &[NETFOLD], options, &compile(source, mpi), arguments)
}

/// Runs netfold in a run's folder.
fn after(run: &Finished, words: &str) -> Output {
    Command::new(NETFOLD)
        .args(words.split(' '))
        .current_dir(&run.folder)
        .output()
        .unwrap()
}

fn json_after(run: &Finished, words: &str) -> Value {
    let output = after(run, &format!("{words} --json"));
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
        assert_eq!(
            json_after(&profile, "predict t --runs 1 --latency 1ms")["warnings"],
            json!([])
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
            counted(&json_after(&run, "census t"), "MPI_Isend"),
            json!([800, 0, 128])
        );
        // A sweep is a halo and the two steps of an Allreduce, of which the cards save one.
        let prediction = json_after(&run, "predict t --latency 100ms --set-up 0 --runs 1");
        assert_eq!(
            column(&prediction, 0, "seconds")
                .iter()
                .map(|s| s.round())
                .collect::<Vec<_>>(),
            [30.0, 20.0]
        );
        assert_eq!(column(&prediction, 0, "offloaded"), [0.0, 400.0]);
        assert!(
            after(&run, "report report.json --html again.html")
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
        // Open MPI's own MINLOC fails this program, so the cards do its calls.
        let program = compile("tests/programs/bindings.f90", mpi);
        let run = Run::new(
            "-n 4",
            NETFOLD,
            &["profile", "-o", "t", program.to_str().unwrap()],
        )
        .succeed();
        let calls = counted(&json_after(&run, "census t"), "MPI_Allreduce")[0].as_u64();
        assert!(
            calls > Some(0) && calls == run.report()["calls"]["allreduce"]["offloaded"].as_u64()
        );
        assert_eq!(
            json_after(&run, "predict t --runs 1")["warnings"],
            json!([])
        );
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
    let prediction = json_after(&run, "predict t --runs 1");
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
        counted(&json_after(&run, "census t"), "MPI_Allreduce"),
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
        row["offload_us"].as_f64().unwrap() + 1.0,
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
