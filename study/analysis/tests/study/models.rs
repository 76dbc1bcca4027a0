//! Model files, and measured networks.

use netfold_study::census::census;
use netfold_study::replay::replay;
use netfold_study::sensitivity::Sweep;
use netfold_study::stats::QUANTILE_LEVELS;
use netfold_study::{Measured, Report};
use serde_json::json;

use super::*;

#[test]
fn a_model_scales_its_steps() {
    let steps = r#"{do = "compute", time = "8us", scale = -1}, {do = "MPI_Allreduce", bytes = "1k", every = 5}"#;
    let time = |ranks| {
        replay(&model(ranks, 10, steps).unwrap(), &mut { LINKS }, 0)
            .unwrap()
            .time
    };
    assert_eq!([time(2), time(4)], [80_000 + 2 * 2024, 40_000 + 2 * 4048]);
}

#[test]
fn a_halo_goes_to_each_neighbour_on_the_grid() {
    // A grid of 3 by 4 has 17 pairs of neighbours.
    let program = model(12, 1, r#"{do = "halo", bytes = 0, dimensions = 2}"#).unwrap();
    let sends = (0..12).flat_map(|rank| program.events(rank, 0).unwrap());
    assert_eq!(
        sends
            .filter(|event| matches!(event, Ok(netfold_trace::Event::Send { .. })))
            .count(),
        34
    );
    assert_eq!(replay(&program, &mut { LINKS }, 0).unwrap().time, 1000);
    assert_eq!(census(&program).unwrap().tables[0].rows[0]["calls"], 12);
}

#[test]
fn a_mistake_in_a_model_is_named() {
    for (repeat, steps, words) in [
        (
            1,
            r#"{do = "compute"}"#,
            "line 4, step 1: compute needs a `time`",
        ),
        (1, r#"{do = "compute", time = 5}"#, "with a unit"),
        (
            1,
            r#"{do = "barrier"}, {do = "bcast"}"#,
            "step 2: a halo or a collective needs `bytes`",
        ),
        (
            1,
            r#"{do = "bcats", bytes = 8}"#,
            "choose from barrier, bcast",
        ),
        (1, r#"{do = "bcast", byte = 8}"#, "line 4"),
        (1, r#"{do = "halo", bytes = 8, scale = nan}"#, "once scaled"),
        (1, r#"{do = "barrier", every = 0}"#, "give at least 1"),
        (1, r#"{do = "barrier", every = 0}"#, "every = 0"),
        (0, r#"{do = "barrier"}"#, "line 3"),
        (1, "", "at least one step"),
        (1 << 40, r#"{do = "barrier"}"#, "repeat less"),
    ] {
        let error = model(4, repeat, steps).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn measured_times_are_drawn_with_their_tail() {
    let row = |call, bytes, usual: f64, tail: f64| json!({ "call": call, "ranks": 2, "bytes": bytes, "quantiles_us": QUANTILE_LEVELS.map(|level| if level < 0.99 { usual } else { tail }) });
    let (folder, mut report) = (TempDir::new().unwrap(), Report::new(String::new()));
    report
        .tables
        .push(netfold_study::report::Table::new("calls", "", &[]));
    for row in [
        row("latency", 0, 10.0, 10.0),
        row("latency", 1000, 11.0, 11.0),
        row("allreduce", 8, 20.0, 1020.0),
    ] {
        report.tables[0].push(row);
    }
    let path = folder.path().join("times.json");
    fs::write(&path, report.to_json()).unwrap();
    let mut network = Measured::read(&path).unwrap();
    assert_eq!(
        network.links(),
        LinkParams {
            latency: 10_000,
            ..LINKS
        }
    );
    let mut time = |ranks, repeat, steps| {
        replay(&model(ranks, repeat, steps).unwrap(), &mut network, 0).map(|o| o.time / repeat)
    };
    assert_eq!(
        time(2, 10, r#"{do = "halo", bytes = 3000}"#).unwrap(),
        13_000
    );
    // The tail has 1% of the calls, and half of the 0.5% before it.
    for (ranks, steps) in [(2, 1), (8, 3)] {
        let mean = time(ranks, 40_000, r#"{do = "allreduce", bytes = 8}"#).unwrap() / steps;
        assert!(mean.abs_diff(32_500) < 1500, "{mean}");
    }
    assert!(
        time(2, 1, r#"{do = "barrier"}"#)
            .unwrap_err()
            .0
            .contains("no times for it")
    );
}

#[test]
fn scores_rank_three_kinds_of_program() {
    let sweep = Sweep {
        base: LinkParams {
            latency: 10_000,
            ..LINKS
        },
        latencies: vec![20_000, 100_000],
        bandwidths: vec![4_000_000_000, 800_000_000],
        traffic: vec![0.25, 0.75],
        repeats: 5,
        seed: 0,
    };
    let [compute, bandwidth, latency] = [
        r#"{do = "compute", time = "10ms", spread = "5%"}, {do = "allreduce", bytes = 8}"#,
        r#"{do = "halo", bytes = "1MiB"}"#,
        r#"{do = "allreduce", bytes = 8}"#,
    ]
    .map(|steps| {
        let program = model(2, 100, steps).unwrap();
        let report = sweep
            .run(String::new(), |mut links, seed| {
                replay(&program, &mut links, seed).map(|o| o.time)
            })
            .unwrap();
        Vec::from_iter(
            report.tables[0]
                .rows
                .iter()
                .map(|row| ["low", "score", "high"].map(|key| row[key].as_f64().unwrap())),
        )
    });
    let is_above = |a: [f64; 3], b: [f64; 3]| a[0] > b[2];
    assert!(is_above(latency[0], bandwidth[0]) && is_above(bandwidth[0], compute[0]));
    assert!(is_above(bandwidth[1], latency[1]) && is_above(bandwidth[1], compute[1]));
    assert!(is_above(latency[2], bandwidth[2]) && is_above(bandwidth[2], compute[2]));
    // Twice and ten times the latency are changes of 1 and 9.
    assert!((latency[0][1] - 5.0).abs() < 0.01);
}

#[test]
fn a_score_counts_variation_alone() {
    let sweep = Sweep {
        base: LINKS,
        latencies: vec![0],
        bandwidths: vec![],
        traffic: vec![],
        repeats: 3,
        seed: 0,
    };
    let time = |links: LinkParams, pass| {
        Ok::<_, ()>(if links == LINKS {
            1000
        } else {
            500 + 500 * pass
        })
    };
    let score = sweep.run(String::new(), time).unwrap().tables[0].rows[0]["score"]
        .as_f64()
        .unwrap();
    assert!((score - 0.5).abs() < 1e-9);
}
