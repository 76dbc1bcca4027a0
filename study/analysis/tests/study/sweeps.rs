//! The division of a sweep among tasks, and its figures.

use clap::Parser;
use netfold_study::sweep::{FigureOptions, Task, rows};
use netfold_study::{Report, StudyError};
use serde_json::{Value, json};

fn task(variables: &str) -> Result<(u64, u64), String> {
    let variables = variables.replace('@', "SLURM_ARRAY_TASK_");
    let find = |name: &str| {
        variables
            .split(' ')
            .find_map(|one| Some(one.strip_prefix(name)?.strip_prefix('=')?.into()))
    };
    Task::from_environment(find).map(|task| (task.index, task.count))
}

#[test]
fn a_task_finds_its_number_under_each_launcher() {
    for (variables, wanted) in [
        (
            "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1",
            (2, 3),
        ),
        ("PMI_RANK=0 PMI_SIZE=2", (0, 2)),
        ("SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8", (5, 8)),
        (
            "@ID=1 @MIN=1 @MAX=4 @COUNT=4 @STEP=1 SLURM_PROCID=0",
            (0, 4),
        ),
        (
            "@ID=30 @MIN=10 @MAX=40 @COUNT=4 @STEP=10 PMI_RANK=1 PMI_SIZE=2",
            (5, 8),
        ),
    ] {
        assert_eq!(task(variables), Ok(wanted), "{variables}");
    }
    for (variables, words) in [
        ("SLURM_PROCID=0", "start it with mpirun"),
        ("@ID=3 @MIN=1 @MAX=7 @COUNT=3 @STEP=1", "uneven"),
        ("PMI_RANK=0 PMI_SIZE=0", "beyond their count"),
    ] {
        assert!(task(variables).unwrap_err().contains(words), "{variables}");
    }
}

#[test]
fn the_shares_cover_each_row_once_and_weigh_about_the_same() {
    let weights = [1.0, 100.0].repeat(5);
    let shares = [0, 1].map(|index| Task { index, count: 2 }.share(&weights));
    assert_eq!(shares, [[1, 2, 5, 6, 9], [0, 3, 4, 7, 8]]);
}

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    figure: FigureOptions,
}

/// The figure, the series, x, the mean, the least and the most of each point.
fn points(document: &Value, arguments: &str) -> Vec<String> {
    let options =
        Arguments::parse_from(["report"].into_iter().chain(arguments.split_whitespace())).figure;
    let report = options.report(rows(document).unwrap()).unwrap();
    let point = |row: &serde_json::Map<_, _>| {
        let fields =
            ["figure", "series", "x", "mean", "least", "most"].map(|key| row[key].to_string());
        fields.join("|").replace('"', "")
    };
    report.tables[0].rows.iter().map(point).collect()
}

#[test]
fn a_figure_has_the_mean_and_the_range_of_the_seeds() {
    let row = |(ranks, rate, seed): (u64, u64, u64)| {
        json!({
            "topology": format!("tree:{ranks}"), "ranks": ranks, "link_bits_per_s": rate * 1_000_000_000, "seed": seed,
            "auto": true, "algorithm": if ranks > 2 { "tree" } else { "doubling" },
            "bytes": 8, "offload_us": ranks + 2 * seed + 40 / rate, "host_us": 10 * ranks,
        })
    };
    let all = [2, 4]
        .into_iter()
        .flat_map(|n| [(n, 10, 0), (n, 10, 1), (n, 40, 0), (n, 40, 1)]);
    let document = json!({"rows": Value::from_iter(all.map(row))});
    assert_eq!(
        points(&document, ""),
        [
            "|link rate 10 Gb/s|2|7.0|6.0|8.0",
            "|link rate 10 Gb/s|4|9.0|8.0|10.0",
            "|link rate 40 Gb/s|2|4.0|3.0|5.0",
            "|link rate 40 Gb/s|4|6.0|5.0|7.0",
            "|host MPI|2|20.0|20.0|20.0",
            "|host MPI|4|40.0|40.0|40.0",
        ]
    );
    let turned = points(&document, "--x Link-Rate --y speed-up --series n");
    assert_eq!(turned[2], "tree:4|4 ranks|10|4.5|4.0|5.0");
}

#[test]
fn the_json_of_an_earlier_release_gives_its_settings_to_its_rows() {
    let document = json!({
        "version": 1, "topology": "tree:8", "algorithm": "tree", "seed": 0, "loop": 5,
        "conditions": {"cable_us": 0.025}, "faults": {"loss": 0.01},
        "rows": [{"topology": "ring:4", "bytes": 8, "offload_us": 11.0, "host_us": 20.0}],
    });
    let row = &rows(&document).unwrap()[0];
    let found = ["topology", "loop", "cable_us", "loss", "engine", "jobs"].map(|key| &row[key]);
    assert_eq!(json!(found), json!(["ring:4", 5, 0.025, 0.01, "rtl", 1]));
    assert_eq!(
        points(&document, "--x loss")[0],
        "|netfold|1%|11.0|11.0|11.0"
    );
}

fn figure(arguments: &str, all: impl IntoIterator<Item = Value>) -> Result<Report, StudyError> {
    let words = ["report"].into_iter().chain(arguments.split_whitespace());
    let document = json!({"rows": Value::from_iter(all)});
    Arguments::parse_from(words)
        .figure
        .report(rows(&document).unwrap())
}

#[test]
fn rows_that_differ_only_in_their_results_are_refused() {
    let rows =
        |times: [u8; 2]| times.map(|time| json!({"bytes": 8, "offload_us": time, "host_us": 9}));
    assert!(figure("", rows([5, 5])).is_ok());
    assert!(
        figure("", rows([5, 6]))
            .unwrap_err()
            .0
            .contains("different results")
    );
}

#[test]
fn each_collective_keeps_its_baseline() {
    let row =
        |(name, bytes)| json!({"collective": name, "bytes": bytes, "offload_us": 5, "host_us": 9});
    let report = figure("", [("barrier", 0), ("bcast", 8)].map(row)).unwrap();
    assert_eq!(report.tables[0].rows[3]["series"], "host MPI, bcast");
}

#[test]
fn the_axes_suit_the_values_unless_they_are_named() {
    let axes = |arguments, losses: [f64; 3]| {
        let row = |loss| json!({"loss": loss, "offload_us": 5, "host_us": 9});
        figure(arguments, losses.map(row)).map(|report| {
            (
                report.axes.is_log.unwrap(),
                report.axes.categories.join(" "),
            )
        })
    };
    let (wide, from_zero) = ([1e-4, 1e-3, 1e-2], [1e-2, 0.0, 1e-4]);
    assert_eq!(axes("", wide).unwrap(), ([true, false], "".into()));
    assert_eq!(axes("--log Y", wide).unwrap(), ([false, true], "".into()));
    assert_eq!(
        axes("", from_zero).unwrap(),
        ([false; 2], "0% 0.01% 1%".into())
    );
    assert!(
        axes("--log x", from_zero)
            .unwrap_err()
            .0
            .contains("the x axis")
    );
}
