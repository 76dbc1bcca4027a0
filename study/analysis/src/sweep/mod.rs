//! The rows of `netfold bench`: their settings, a store that keeps them, their division among tasks, and their figures.

mod figure;
mod settings;
mod store;
mod task;

use serde_json::{Map, Value};

pub use self::figure::FigureOptions;
pub use self::settings::{SETTINGS, Setting, engine_note, title, varying};
pub use self::store::RowStore;
pub use self::task::Task;

/// The version of the JSON that `netfold bench` prints.
pub const VERSION: u32 = 1;

/// A row's settings and, once it is measured, its results, by their keys in JSON.
pub type Row = Map<String, Value>;

/// The rows of what `netfold bench --json` printed, each with all its settings. `None` for any other JSON.
pub fn rows(document: &Value) -> Option<Vec<Row>> {
    // Earlier releases gave the settings that no sweep could vary only at the top.
    let mut shared = Row::from_iter([
        ("engine".into(), "rtl".into()),
        ("driver_cost_us".into(), 0.0.into()),
        ("traffic".into(), 0.0.into()),
        ("jobs".into(), 1.into()),
    ]);
    let tops = [document, &document["conditions"], &document["faults"]];
    for Setting { key, .. } in SETTINGS {
        let found = tops.iter().find_map(|top| top.get(key));
        shared.extend(found.map(|value| (key.to_string(), value.clone())));
    }
    let complete = |row: &Value| {
        row.get("offload_us")?.as_f64()?;
        let mut all = shared.clone();
        all.extend(row.as_object()?.clone());
        Some(all)
    };
    document["rows"].as_array()?.iter().map(complete).collect()
}
