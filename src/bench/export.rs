//! Rows as JSON, as CSV and as a plot.

use anyhow::{Context, Result, anyhow};
use netfold_lab::sweep::Experiment;
use netfold_study::sweep::{FigureOptions, Row, SETTINGS, VERSION};
use serde_json::{Value, json};

/// The top level has the settings of the first experiment.
pub fn json(first: &Experiment, rows: &[Row], unfit: &[Row]) -> Value {
    const SHARED: &str =
        "engine,topology,algorithm,seed,loop,skew_us,root,op,datatype,join_ahead,payload";
    let mut document = json!({
        "version": VERSION, "conditions": first.conditions(), "faults": first.faults(), "rows": rows, "unfit": unfit,
    });
    let settings = first.settings();
    SHARED
        .split(',')
        .for_each(|key| document[key] = settings[key].clone());
    document
}

pub fn csv(rows: &[Row]) -> Result<String> {
    const FIRST: &str = "collective,topology,algorithm,multicast,late_us,seed,ranks,bytes,window,\
        offload_us,host_us,host_algorithm,floor_us,verified,folds,resent,chosen,engine,overflowed,auto";
    let settings = SETTINGS.iter().map(|setting| setting.key);
    let others = settings.filter(|&key| FIRST.split(',').all(|first| first != key));
    let columns = Vec::from_iter(FIRST.split(',').chain(others));
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(&columns)?;
    for row in rows {
        writer.write_record(columns.iter().map(|&column| match row.get(column) {
            // A spreadsheet would take such a path for a formula.
            Some(Value::String(path)) if path.starts_with(['=', '+', '-', '@', '\t', '\r']) => {
                format!("./{path}")
            }
            Some(Value::String(text)) => text.clone(),
            None | Some(Value::Null) => String::new(),
            Some(other) => other.to_string(),
        }))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// The figure that `netfold report` draws by default, with the report's title.
pub fn plot(rows: Vec<Row>) -> Result<String> {
    let report = FigureOptions::default().report(rows)?;
    let mut chart = report
        .charts(&report.tables[0])
        .next()
        .context("there is no row")?;
    chart.title.clone_from(&report.title);
    chart
        .to_svg_with(&report.axes)
        .map_err(|cause| anyhow!(cause))
}
