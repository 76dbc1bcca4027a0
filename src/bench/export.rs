//! Rows as JSON, as CSV and as a plot.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use netfold_lab::Series;
use netfold_lab::bench::Workload;
use netfold_network::CardEngine;
use netfold_planning::conditions::micros;
use serde::Serialize;
use serde_json::{Value, json};

use super::sweep::{ChosenRow, Experiment, Setting};
use super::table::Table;

const JSON_VERSION: u32 = 1;

type Rows<'a> = [(&'a Setting, ChosenRow)];

#[derive(Serialize)]
struct FlatRow<'a> {
    #[serde(flatten)]
    setting: &'a Setting,
    #[serde(flatten)]
    row: &'a ChosenRow,
}

pub fn json(experiment: &Experiment, rows: &Rows, unfit: &[&Setting]) -> Value {
    let Experiment { setting, bench, .. } = experiment;
    let (workload, faults, tuning) = (&bench.workload, &bench.faults, &bench.tuning);
    let mut conditions = json!(bench.conditions);
    conditions["driver_cost_us"] = micros(experiment.simulator.driver_cost).into();
    json!({
        "version": JSON_VERSION,
        "engine": experiment.simulator.engine.name(),
        "topology": setting.topology,
        "algorithm": setting.algorithm,
        "seed": setting.seed,
        "conditions": conditions,
        "faults": {
            "loss": faults.loss,
            "duplicate": faults.duplicate,
            "reorder": faults.reorder,
            "corrupt": faults.corrupt,
        },
        "loop": workload.repeats,
        "skew_us": micros(workload.skew),
        "root": if workload.root == Workload::ROTATE { json!("rotate") } else { json!(workload.root) },
        "op": workload.op.name(),
        "datatype": workload.element.name(),
        "join_ahead": tuning.join_ahead,
        "payload": tuning.payload,
        "rows": Vec::from_iter(rows.iter().map(|(setting, row)| FlatRow { setting, row })),
        "unfit": unfit,
    })
}

pub fn csv(rows: &Rows, engine: CardEngine) -> Result<String> {
    const COLUMNS: &str = "collective,topology,algorithm,multicast,late_us,seed,ranks,bytes,window,\
        offload_us,host_us,host_algorithm,floor_us,verified,folds,resent,chosen,engine";
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS.split(','))?;
    for (setting, row) in rows {
        let mut fields = serde_json::to_value(FlatRow { setting, row })?;
        fields["engine"] = engine.name().into();
        writer.write_record(COLUMNS.split(',').map(|column| match &fields[column] {
            // A spreadsheet would take such a path for a formula.
            Value::String(path) if path.starts_with(['=', '+', '-', '@', '\t', '\r']) => {
                format!("./{path}")
            }
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Draws the rows as SVG. Each point is the mean over the seeds.
pub fn plot(table: &Table, rows: &Rows) -> Result<String> {
    // Each series has a label, whether it is the baseline, and the times at each size.
    let mut samples: Vec<(String, bool, BTreeMap<usize, Vec<f64>>)> = Vec::new();
    for is_baseline in [false, true] {
        for (setting, ChosenRow { row, .. }) in rows {
            let label = table.label(setting, is_baseline);
            let known = samples.iter().position(|known| known.0 == label);
            let index = known.unwrap_or_else(|| {
                samples.push((label, is_baseline, BTreeMap::new()));
                samples.len() - 1
            });
            let times = samples[index].2.entry(row.bytes).or_default();
            times.push(micros(if is_baseline { row.host } else { row.offload }));
        }
    }
    let mean =
        |(bytes, times): (usize, Vec<f64>)| (bytes, times.iter().sum::<f64>() / times.len() as f64);
    let series = samples
        .into_iter()
        .map(|(label, is_baseline, sizes)| Series {
            label,
            is_baseline,
            times: sizes.into_iter().map(mean).collect(),
        });
    netfold_lab::plot(
        &table.title(rows[0].0, &rows[0].1.row),
        &Vec::from_iter(series),
    )
    .map_err(|cause| anyhow!(cause))
}
