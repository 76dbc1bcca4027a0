//! `netfold run --timed`, and `netfold predict` on the same simulator.

use super::*;

const TIMED: &str = "--timed --compute none --timeout 2m";

fn timed(name: &str, mpi: &str, options: &str) -> Run {
    case(&format!("timed {name}"), mpi, &format!("{TIMED} {options}"))
}

fn netfold_json(arguments: &str) -> Value {
    let output = Command::new(NETFOLD)
        .args(arguments.split_whitespace())
        .arg("--json")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

impl Finished {
    fn numbers(&self) -> Vec<f64> {
        self.stdout
            .split_whitespace()
            .map(|word| word.parse().unwrap())
            .collect()
    }

    fn seconds(&self) -> f64 {
        self.report()["seconds"].as_f64().unwrap()
    }

    fn folds(&self) -> u64 {
        self.counters("/folds").iter().sum()
    }
}

#[track_caller]
fn assert_near(found: f64, expected: f64, share: f64) {
    assert!(
        (found / expected - 1.0).abs() <= share,
        "{found} is not {expected}"
    );
}

#[test]
fn a_loop_of_allreduces_reads_what_bench_gives() {
    for (mpi, topology) in MPIS.into_iter().zip(["tree:8", "attached:8"]) {
        let bench = netfold_json(&format!(
            "bench allreduce --topology {topology} --sizes 8,512,32768 --loop 100 --engine model"
        ));
        for (option, column) in [("--always", "offload_us"), ("--off", "host_us")] {
            let run = timed(
                "allreduces",
                mpi,
                &format!("-n 8 --topology {topology} {option}"),
            )
            .succeed();
            assert_eq!(run.folds() > 300, option == "--always");
            assert_eq!(
                (run.numbers().len(), &run.report()["engine"]),
                (6, &json!("rtl"))
            );
            for (line, row) in run
                .numbers()
                .chunks(2)
                .zip(bench["rows"].as_array().unwrap())
            {
                assert_near(line[1], row[column].as_f64().unwrap(), 0.05);
            }
        }
    }
}

#[test]
fn a_ping_pong_reads_what_the_conditions_give() {
    let round_trips = |options| timed("ping_pong", "openmpi", options).succeed().numbers();
    // A frame has 88 bytes of headers and framing, and a byte takes 0.8 ns on each of two links.
    let one_way =
        |bytes: f64, switch: f64| 2.0 * (2.25 + 2.0 + 0.025 + (bytes + 88.0) * 0.0008) + switch;
    for (options, switch) in [("-n 2", 0.6), ("-n 2 --off --switch 10us", 10.0)] {
        let times = round_trips(options);
        assert_near(times[1], 2.0 * one_way(8.0, switch), 0.01);
        assert_near(times[3], 2.0 * one_way(512.0, switch), 0.01);
    }
    let polled = timed("polled_ping_pong", "mpich", "-n 2").succeed();
    assert_near(polled.numbers()[1], 2.0 * one_way(8.0, 0.6), 0.05);
    // The ends of `ring:4` are on cards that are neighbours, which makes one more link and one more store and forward.
    let on_cards = round_trips("-n 4 --topology ring:4 --mpi-network fabric --engine model")[1];
    assert_near(on_cards, 2.0 * (one_way(8.0, 2.0 * 0.68) + 0.1), 0.01);
    assert!(round_trips("-n 8 --topology star:2 --engine model")[1] > 18.0);
}

#[test]
fn two_runs_are_the_same_byte_for_byte_and_wildcards_go_by_arrival() {
    for mpi in MPIS {
        let [first, second] = [(); 2].map(|()| timed("race", mpi, "-n 5 --loss 2%").succeed());
        assert_eq!(first.stdout.lines().count(), 20);
        assert_eq!(
            (&first.stdout, &first.stderr),
            (&second.stdout, &second.stderr)
        );
        assert_eq!(first.report(), second.report());
        assert!(first.folds() > 0 && first.stderr.contains("simulated seconds"));
    }
}

#[test]
fn every_form_of_call_waits_for_the_virtual_network() {
    for (mpi, option) in MPIS.into_iter().zip(["--always", "--off"]) {
        let options =
            format!("{TIMED} {option} --engine model --host-to-wire 500us --link-rate 1G");
        let run = case("emulated on_virtual_time", mpi, &options).succeed();
        assert_eq!(run.folds() > 0, option == "--always");
    }
}

#[test]
fn random_collectives_are_right_on_shared_hosts_under_faults_and_in_fallback() {
    let options = format!(
        "{TIMED} -n 7 --topology attached:3 --engine model {}",
        random::FAULTS
    );
    let run = random::check("mpich", &options, 1, 30_000);
    assert_eq!(run.report()["engine"], "model");
    assert!(run.stderr.contains("a model of 1 card") && run.counters("/repeats")[0] > 0);
    let program = compile("tests/programs/random.c", "openmpi");
    let mut run = Run::new(
        &format!("{TIMED} -n 5 --topology star:3 --off"),
        program,
        &["2", "30000"],
    );
    run.command.env("MPI_FOLDS", "1");
    let run = run.succeed();
    assert_eq!((run.offloaded(), run.folds()), (0, 0));
}

#[test]
fn irregular_collectives_own_ops_and_bad_arguments_behave_as_in_mpi() {
    for mpi in MPIS {
        timed("fallbacks", mpi, "-n 5").succeed();
        timed("bad_arguments", mpi, "-n 3").succeed();
    }
}

#[test]
fn a_replay_gives_the_times_of_a_timed_run_with_its_groups() {
    let run = timed("communicators", "openmpi", "-n 6 --always").succeed();
    // The world, each half, and the first two ranks.
    assert_eq!(
        run.report()["groups"]
            .as_object()
            .unwrap()
            .values()
            .filter_map(Value::as_u64)
            .sum::<u64>(),
        4
    );

    for (name, compute) in [
        ("work", "measured"),
        ("polls_while_working", "none"),
        ("communicators", "none"),
        ("allreduces", "none"),
    ] {
        let program = compile("tests/programs/timed.c", "openmpi");
        let cluster = "--topology attached:6 --engine model";
        for (row, option) in ["--off", ""].into_iter().enumerate() {
            let options = format!("--timed --compute {compute} -n 6 {cluster} {option}");
            let traced = [
                "profile",
                "--trace",
                "trace",
                "--",
                program.to_str().unwrap(),
                name,
            ];
            let run = Run::new(&options, NETFOLD, &traced).succeed();
            let trace = run.folder.path().join("trace");
            let report = netfold_json(&format!("predict {} {cluster}", trace.display()));
            let row = &report["tables"][0]["rows"][row];
            assert_eq!(report["engine"], "model");
            assert_near(row["seconds"].as_f64().unwrap(), run.seconds(), 0.01);
            assert_eq!(row["offloaded"], run.offloaded(), "{name} {option}");
        }
    }
}

#[test]
fn sleeping_takes_time_only_in_loops_that_wait() {
    let run = timed("sleeps", "mpich", "-n 2 --off --switch 1ms").succeed();
    assert_eq!(run.numbers(), [4.0]);
    assert_near(run.seconds(), 1.2e-3, 0.01);
    let run = timed("sleeps_on_the_clock", "mpich", "-n 2 --off").succeed();
    assert_near(run.seconds(), 0.01, 0.01);
}

#[test]
fn polls_are_counted_and_cost_no_more_than_a_wait() {
    let report = timed("polls_while_working", "openmpi", "-n 2")
        .succeed()
        .report();
    let probes = &report["functions"]["Iprobe"];
    assert_eq!(probes["calls"], 40_000);
    assert_near(probes["seconds"].as_f64().unwrap(), 20_000.0 * 1e-7, 0.001);
    let run = timed(
        "waited_and_polled_sums",
        "openmpi",
        "--engine model --timeline t.json",
    )
    .succeed();
    assert_near(run.numbers()[7], run.numbers()[1], 0.05);
    let timeline = fs::read(run.folder.path().join("t.json")).unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&timeline).unwrap()["engine"],
        "model"
    );
}

#[test]
fn ranks_share_memory_by_their_simulated_hosts() {
    for mpi in MPIS {
        assert_eq!(
            timed("shared", mpi, "-n 6 --topology star:3")
                .succeed()
                .numbers(),
            [2.0]
        );
    }
}

#[test]
fn messages_hold_frames_up_only_where_they_share_a_link() {
    let time = |options| {
        timed("behind_a_message", "openmpi", options)
            .succeed()
            .numbers()[0]
    };
    // A megabyte takes 890 µs on a link, and 190 µs of its sender's core.
    assert!(time("--topology attached:4") > 890.0);
    assert!(time("--topology tree:4 --mpi-network fabric") > 890.0);
    assert!((190.0..220.0).contains(&time("--topology tree:4")));
}

#[test]
fn work_takes_its_cpu_time_and_the_summary_and_the_timeline_say_who_waited() {
    let run = case("timed work", "mpich", "--timed --timeline t.json")
        .succeed()
        .saying("Barrier");
    let report = run.report();
    assert!(run.seconds() >= 0.05 && report["work_seconds"].as_f64() >= Some(0.05 / 4.0));
    let barrier = &report["functions"]["Barrier"];
    assert!(barrier["calls"] == 4 && barrier["seconds"].as_f64() > Some(0.03));
    let timeline: Value =
        serde_json::from_slice(&fs::read(run.folder.path().join("t.json")).unwrap()).unwrap();
    let events = timeline["traceEvents"].as_array().unwrap().iter();
    let waits =
        events.filter(|event| event["name"] == "MPI_Barrier" && event["dur"].as_f64() > Some(4e4));
    assert_eq!(waits.count(), 3);
    assert!(timed("work", "mpich", "").succeed().seconds() < 0.002);
}

#[test]
fn what_cannot_be_timed_is_named() {
    for (name, words) in [
        (
            "deadlock",
            "rank 0 waits in MPI_Recv for a message from rank 1; rank 1 waits in MPI_Barrier",
        ),
        ("different_calls", "not in the same call"),
        ("window", "cannot time MPI_Win_create"),
        ("threads", "while another thread of the rank is in MPI"),
    ] {
        timed(name, "openmpi", "-n 2")
            .finish()
            .with_status(125)
            .saying(words);
    }
    for (name, words) in [
        ("polls_for_ever", "may be deadlocked"),
        ("waits_for_a_file", "rank 0 has had its turn"),
    ] {
        let run = case(
            &format!("timed {name}"),
            "mpich",
            "-n 2 --timed --stall-after 200ms --timeout 4s",
        );
        run.finish().with_status(124).saying(words);
    }
    let aborted = timed("aborts", "mpich", "").finish().with_status(7);
    assert_eq!(aborted.saying("cut short").report()["finished"], false);
    let lossy = timed("allreduces", "mpich", "--loss 100%").finish();
    lossy.with_status(125).saying("links have lost or damaged");
    for option in [
        "--engine model",
        "--compute none",
        "--link-rate 1G",
        "--mpi-network fabric",
    ] {
        case("timed work", "mpich", option)
            .finish()
            .with_status(2)
            .saying("add --timed");
    }
}
