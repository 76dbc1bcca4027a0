//! `netfold bench`.

mod options;
mod progress;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use netfold_lab::{Bench, Breakdown, Hidden, Row};
use netfold_network::timed::micros;
use serde_json::json;

pub use self::options::Options;
use self::progress::Progress;
use crate::failure::{mistake, print};
use crate::options::Fabric;

const VERSION: u32 = 1;

pub fn bench(options: &Options) -> Result<ExitCode> {
    let bench = Bench {
        topology: options.fabric.load(None)?,
        workload: options.workload(),
        conditions: options.conditions(),
        faults: (&options.faults).into(),
        tuning: options.tuning(),
    };
    let (sizes, topology) = (options.sizes(), options.fabric.name(None));
    sizes
        .iter()
        .try_for_each(|&bytes| bench.check(bytes))
        .map_err(mistake)?;

    let mut rows = Vec::new();
    for (&bytes, number) in sizes.iter().zip(1..) {
        let mut progress = Progress::new(format!("{bytes} bytes, {number} of {}", sizes.len()));
        let row = bench.measure(bytes, |time| progress.tick(time));
        drop(progress);
        let row = row.with_context(|| format!("{bytes} bytes"))?;
        if !options.json {
            if rows.is_empty() {
                print(heading(&topology, &row))?;
            }
            print(line(&row))?;
        }
        rows.push(row);
    }
    if options.json {
        print(format!("{:#}", document(&bench, &options.fabric, &rows)))?;
    }
    ensure!(
        rows.iter().all(|row| row.verified),
        "a result was wrong: please report this"
    );
    Ok(ExitCode::SUCCESS)
}

fn heading(
    topology: &str,
    Row {
        collective, ranks, ..
    }: &Row,
) -> String {
    format!(
        "{collective} on {topology}, {ranks} ranks: simulated µs a call\n    \
         bytes   offload (     host      wire     MAC    card)     floor  host MPI  speed-up  \
         host algorithm"
    )
}

fn line(row: &Row) -> String {
    let Breakdown {
        host,
        wire,
        mac,
        card,
    } = row.breakdown;
    let [offload, floor, baseline] = [row.offload, row.floor, row.host].map(micros);
    let hidden = row.hidden.map(
        |Hidden {
             spare_core,
             one_core,
         }| {
            let [spare, one] = [spare_core, one_core].map(|share| 100.0 * share);
            format!(
                "\n{:9} computing hides {spare:.1}% with a spare core, and {one:.1}% on one core",
                ""
            )
        },
    );
    format!(
        "{:9} {offload:9.2} ({host:9.2} {wire:9.2} {mac:7.2} {card:7.2}) {floor:9.2} \
         {baseline:9.2} {:8.2}x  {}{}",
        row.bytes,
        row.speed_up(),
        row.host_algorithm,
        hidden.unwrap_or_default(),
    )
}

fn document(bench: &Bench, fabric: &Fabric, rows: &[Row]) -> serde_json::Value {
    let Bench {
        workload,
        faults,
        tuning,
        ..
    } = bench;
    json!({
        "version": VERSION,
        "engine": "rtl",
        "topology": fabric.name(None),
        "algorithm": fabric.algorithm(),
        "seed": faults.seed,
        "conditions": bench.conditions,
        "faults": {
            "loss": faults.loss,
            "duplicate": faults.duplicate,
            "reorder": faults.reorder,
            "corrupt": faults.corrupt,
        },
        "loop": workload.repeats,
        "skew_us": micros(workload.skew),
        "root": workload.root,
        "op": workload.op.name(),
        "datatype": workload.element.name(),
        "join_ahead": tuning.join_ahead,
        "payload": tuning.payload,
        "rows": rows,
    })
}
