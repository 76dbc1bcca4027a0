//! What netfold's own parts cost, one setting at a time.

mod control;
mod data;

use anyhow::Result;
use netfold_lab::costs::{LARGE, MEMBERS, SMALL, Setting, TOPOLOGY};
use netfold_study::Report;
use netfold_study::report::{Plot, Table};
use serde_json::json;

/// Takes each measured figure `repeat` times. This enters a namespace, so call it before any thread starts.
pub fn report(repeat: u32) -> Result<Report> {
    let best = netfold_launch::transport::enter(None)?;
    let mut report = Report::new("What netfold's parts cost".into());
    report.notes.extend([
            "A measured figure is wall time on this machine, as a median with its 5th and 95th percentiles. It includes the simulated cards' own wall time.".into(),
            "A simulated one is virtual time under the reference conditions, with 1 µs for a register access. Neither is from a board.".into(),
        ]);
    report.tables.extend(control::tables(repeat)?);
    report
        .tables
        .extend([simulated()?, data::table(best, repeat)?]);
    Ok(report)
}

fn simulated() -> Result<Table> {
    let title = format!(
        "An Allreduce of {SMALL} B and one of {} KiB, by {MEMBERS} hosts of {TOPOLOGY}",
        LARGE >> 10
    );
    let mut table = Table::new(
        "settings",
        &title,
        &[
            ("setting", "Setting"),
            ("value", "Value"),
            ("source", "Source"),
            ("latency_us", "Latency, µs"),
            ("gigabits", "Bandwidth, Gb/s"),
            ("small_cpu", "CPU %, small"),
            ("large_cpu", "CPU %, large"),
        ],
    );
    let defaults = Setting::default();
    let windows = [1, 2, 4, 8, 16, 32]
        .map(|window| ("window", window.into(), Setting { window, ..defaults }));
    let payloads = [128, 256, 512, 1024, 1440].map(|bytes| {
        let payload = Some(bytes);
        (
            "payload",
            bytes,
            Setting {
                payload,
                ..defaults
            },
        )
    });
    let groups = [1, 2, 4, 8].map(|groups| ("groups", groups, Setting { groups, ..defaults }));
    for (name, value, setting) in windows.into_iter().chain(payloads).chain(groups) {
        let (small, large) = (setting.simulate(SMALL)?, setting.simulate(LARGE)?);
        table.push(json!({
            "setting": name, "value": value, "source": "simulated", "latency_us": small.time,
            "gigabits": 8e-3 * LARGE as f64 / large.time, "small_cpu": 100.0 * small.cpu, "large_cpu": 100.0 * large.cpu,
        }));
    }
    table.plots.push(Plot {
        panels: Some("setting".into()),
        ..Plot::lines("value", "gigabits")
    });
    Ok(table)
}
