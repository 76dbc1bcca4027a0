//! The benchmark under `mpirun`, with faults injected into its clocks and its calls.

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

fn bench(folder: &TempDir, ranks: &str, arguments: &str) -> Output {
    let injector = folder.path().join("plant.so");
    let built = Command::new("mpicc")
        .args(["-O2", "-shared", "-fPIC", "tests/plant.c", "-o"])
        .arg(&injector)
        .status();
    assert!(built.unwrap().success());
    let open_mpi = [
        "ALLOW_RUN_AS_ROOT",
        "ALLOW_RUN_AS_ROOT_CONFIRM",
        "MCA_rmaps_base_oversubscribe",
        "MCA_mpi_yield_when_idle",
    ];
    (Command::new("mpirun")
        .args(["-n", ranks, "env"])
        .arg(format!("LD_PRELOAD={}", injector.display())))
    .arg(env!("CARGO_BIN_EXE_netfold-mpibench"))
    .args(arguments.split(' '))
    .envs(open_mpi.map(|name| (format!("OMPI_{name}"), "1")))
    .envs([
        ("OMPI_MCA_pml", "ob1"),
        ("OMPI_MCA_btl", "self,vader"),
        ("OMPI_MCA_oob_tcp_if_include", "lo"),
    ])
    .current_dir(folder)
    .output()
    .unwrap()
}

fn printed(output: Output) -> String {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn true_time_and_a_tail_are_recovered() {
    let folder = TempDir::new().unwrap();
    let json = printed(bench(
        &folder,
        "3",
        "bcast latency --sizes 8 -i 500 --json --samples samples.csv",
    ));

    let (mut count, mut worst, mut widest) = (0, 0, 0);
    for line in fs::read_to_string(folder.path().join("samples.csv"))
        .unwrap()
        .lines()
        .skip(1)
    {
        let fields = Vec::from_iter(
            line.split(',')
                .skip(2)
                .map(|field| field.parse::<i128>().unwrap()),
        );
        let [rank, _, own, corrected, _, bound] = fields[..] else {
            panic!("{line}")
        };
        let truth = (own - rank * 1_000_000_000_000) * 2000 / (2000 + rank);
        assert!(
            (corrected - truth).abs() <= bound,
            "{line}: the true time is {truth}"
        );
        (count, worst, widest) = (
            count + 1,
            worst.max((corrected - truth).abs()),
            widest.max(bound),
        );
    }
    assert_eq!(count, 3000);
    println!("the clocks erred by {worst} ns at most, within a stated {widest} ns");

    let report: Value = serde_json::from_str(&json).unwrap();
    let at = |level| {
        let index = netfold_study::stats::QUANTILE_LEVELS
            .iter()
            .position(|&known| known == level)
            .unwrap();
        report["tables"][0]["rows"][0]["quantiles_us"][index]
            .as_f64()
            .unwrap()
    };
    println!(
        "a tail of 200 ms in 1% of the calls: {} µs at 98.5%, {} µs at 99.5%",
        at(0.985),
        at(0.995)
    );
    assert!(at(0.985) < 200_000.0 && at(0.995) >= 200_000.0);
}

#[test]
fn every_call_has_the_columns_of_the_osu_benchmarks() {
    let folder = TempDir::new().unwrap();
    let text = printed(bench(
        &folder,
        "4",
        "--sizes 8,8k -i 3 --all-pairs --contention 64k --html page.html --report times.json",
    ));
    for (heading, count) in [
        (
            "# Size       Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations",
            11,
        ),
        ("# Size       Avg Latency(us)  P50 Tail Lat(us)", 1),
        ("# Size      Bandwidth (MB/s)", 1),
        ("\n8192 ", 12),
    ] {
        assert_eq!(text.matches(heading).count(), count, "{text}");
    }
    assert_eq!(
        fs::read_to_string(folder.path().join("page.html"))
            .unwrap()
            .matches("<svg")
            .count(),
        14
    );
    assert!(netfold_study::Measured::read(&folder.path().join("times.json")).is_ok());
}

#[test]
fn a_mistake_is_named_once() {
    for (ranks, arguments, words) in [
        ("1", "barrier", "two ranks or more"),
        ("2", "bcats", "choose from"),
        ("2", "reduce --sizes 6", "multiples of 4"),
        ("2", "barrier --html no/page.html", "cannot write it"),
    ] {
        let output = bench(&TempDir::new().unwrap(), ranks, arguments);
        assert_eq!(
            (
                output.status.code(),
                String::from_utf8_lossy(&output.stderr)
                    .matches(words)
                    .count()
            ),
            (Some(2), 1)
        );
    }
}
