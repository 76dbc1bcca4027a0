//! The results of any study: tables, and what to plot of them.

mod axis;
pub mod chart;
mod options;
mod output;
mod page;
mod plots;

use std::fmt;
use std::path::Path;

use comfy_table::CellAlignment;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::options::{Files, Options};
pub use self::output::OutputFile;
pub use self::page::page;
use crate::StudyError;
pub use crate::deprecated::in_report::*;

const VERSION: u32 = 1;

/// The result of a study. `Display` gives the text form, without the warnings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    version: u32,
    pub title: String,
    /// What simulated the cards, if a study has any: `rtl` or `model`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine: Option<String>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    pub tables: Vec<Table>,
    /// For all its plots.
    #[serde(skip)]
    pub axes: chart::Axes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    /// The name by which programs find the table in the JSON.
    pub name: String,
    pub title: String,
    /// Each column's key in a row, and its heading. A row may have further keys, which are not shown.
    pub columns: Vec<(String, String)>,
    pub rows: Vec<Map<String, Value>>,
    pub plots: Vec<Plot>,
    /// The table is too long to read, so only its plots are shown.
    pub is_plotted_only: bool,
}

/// What to plot of a table. Each string is a key of the table's rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plot {
    pub shape: Shape,
    pub x: String,
    pub y: String,
    pub interval: Option<[String; 2]>,
    /// The key whose values each get a line.
    pub series: Option<String>,
    /// The key whose values each get a separate plot.
    pub panels: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Bars,
    Lines,
    /// Both axes are logarithmic.
    LogLines,
    /// Both axes are logarithmic, and each point is drawn as a stem.
    Histogram,
}

impl Plot {
    pub fn lines(x: &str, y: &str) -> Self {
        Self {
            shape: Shape::Lines,
            x: x.into(),
            y: y.into(),
            interval: None,
            series: None,
            panels: None,
        }
    }

    pub fn bars(label: &str, y: &str) -> Self {
        Self {
            shape: Shape::Bars,
            ..Self::lines(label, y)
        }
    }

    /// Adds error bars, whose ends are under the keys `low` and `high`.
    pub fn with_interval(mut self, low: &str, high: &str) -> Self {
        self.interval = Some([low.into(), high.into()]);
        self
    }
}

impl Table {
    pub fn new(name: &str, title: &str, columns: &[(&str, &str)]) -> Self {
        Self {
            name: name.into(),
            title: title.into(),
            columns: columns
                .iter()
                .map(|&(key, heading)| (key.into(), heading.into()))
                .collect(),
            rows: Vec::new(),
            plots: Vec::new(),
            is_plotted_only: false,
        }
    }

    pub fn push(&mut self, row: Value) {
        let Value::Object(row) = row else {
            panic!("a row is an object")
        };
        self.rows.push(row);
    }

    fn is_numeric(&self, key: &str) -> bool {
        self.rows
            .iter()
            .any(|row| row.get(key).is_some_and(Value::is_number))
    }
}

/// Formats a number with four significant digits, and at most six decimals.
pub fn format_number(value: f64) -> String {
    let decimals = if value == 0.0 {
        0.0
    } else {
        (3.0 - value.abs().log10().floor()).clamp(0.0, 6.0)
    };
    format!("{value:.0$}", decimals as usize)
}

/// Formats a number with at most so many decimals, and no zeros at its end.
pub(crate) fn short_number(value: f64, decimals: usize) -> String {
    let text = format!("{:.1$}", value + 0.0, decimals.max(1));
    text.trim_end_matches('0').trim_end_matches('.').into()
}

/// Reads the JSON of a study or of a sweep, and checks its version.
pub fn read_json(path: &Path) -> Result<Value, StudyError> {
    let fail = |cause: &str| StudyError::at(path, cause);
    let text = crate::read(path, 64)?;
    if text.trim().is_empty() {
        return Err(fail(
            "the file is empty: give what a study's --json or --report wrote",
        ));
    }
    // Parsing takes up to 700 bytes for an object or a list, and 100 for any other value.
    let count = |marks: &[u8]| text.bytes().filter(|byte| marks.contains(byte)).count();
    if count(b"{[") > 500_000 || count(b",") > 3_000_000 {
        return Err(fail(
            "a study's JSON may have 500,000 objects and lists, and 3 million values, at most",
        ));
    }
    let value: Value = serde_json::from_str(&text).map_err(|cause| not_a_study(path, cause))?;
    match value["version"].as_u64() {
        Some(other) if other != u64::from(VERSION) => Err(fail(&format!(
            "it has version {other}, and this netfold reads version {VERSION}"
        ))),
        _ => Ok(value),
    }
}

fn not_a_study(path: &Path, cause: serde_json::Error) -> StudyError {
    StudyError::at(
        path,
        format!("it is not the JSON of a study or of `bench`: {cause}"),
    )
}

fn format_field(row: &Map<String, Value>, key: &str) -> String {
    match row.get(key) {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(value) => value
            .as_f64()
            .filter(|_| value.is_f64())
            .map_or_else(|| value.to_string(), format_number),
    }
}

impl Report {
    pub fn new(title: String) -> Self {
        Self {
            version: VERSION,
            engine: None,
            title,
            warnings: Vec::new(),
            notes: Vec::new(),
            tables: Vec::new(),
            axes: chart::Axes::default(),
        }
    }

    pub fn read(path: &Path) -> Result<Self, StudyError> {
        Self::from_json(read_json(path)?, path)
    }

    /// `path` is where [`read_json`] found the JSON.
    pub fn from_json(json: Value, path: &Path) -> Result<Self, StudyError> {
        serde_json::from_value(json).map_err(|cause| not_a_study(path, cause))
    }

    /// Adds a warning, unless the report already has it.
    pub fn warn(&mut self, warning: Option<String>) {
        let new = warning.filter(|warning| !self.warnings.contains(warning));
        self.warnings.extend(new);
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("its keys are strings")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.title)?;
        self.notes
            .iter()
            .try_for_each(|note| write!(f, "\n{note}"))?;
        for table in self.tables.iter().filter(|table| !table.is_plotted_only) {
            let mut text = comfy_table::Table::new();
            text.load_style(comfy_table::presets::NOTHING)
                .set_header(table.columns.iter().map(|column| &column.1));
            text.add_rows(table.rows.iter().map(|row| {
                Vec::from_iter(
                    table
                        .columns
                        .iter()
                        .map(|column| format_field(row, &column.0)),
                )
            }));
            for (column, (key, _)) in text.column_iter_mut().zip(&table.columns) {
                column.set_padding((2, 0));
                if table.is_numeric(key) {
                    column.set_cell_alignment(CellAlignment::Right);
                }
            }
            write!(f, "\n\n{}\n{}", table.title, text.trim_fmt())?;
        }
        Ok(())
    }
}
