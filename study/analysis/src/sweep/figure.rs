//! Turns a sweep's rows into a report with a figure.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::Row;
use super::settings::{SETTINGS, Setting, engine_note, title, varying};
use crate::report::{Plot, Shape, Table};
use crate::stats::Sample;
use crate::units::normalize_name;
use crate::{Report, StudyError};

/// A result that a figure can show: its key, and the label of its axis.
type Quantity = (&'static str, &'static str);

const TIME: Quantity = ("offload_us", "simulated µs a call");
const QUANTITIES: [Quantity; 8] = [
    TIME,
    ("speed_up", "simulated speed-up over host MPI"),
    ("host_us", "simulated µs a call of host MPI"),
    ("floor_us", "simulated µs of the floor"),
    ("resent", "frames sent again, simulated"),
    ("overflowed", "frames that ports dropped, simulated"),
    ("folds", "folds, simulated"),
    ("window", "window, simulated"),
];
const BASELINE: &str = "host MPI";

#[derive(clap::Args, Default, PartialEq)]
#[command(
    next_help_heading = "Figures of bench's rows. A setting is named by its option or its key"
)]
pub struct FigureOptions {
    /// The setting along the x axis [default: the size if it varies, or else the first number that does]
    #[arg(long, short, value_name = "SETTING", value_parser = setting)]
    x: Option<&'static Setting>,
    /// time, speed-up, host_us, floor_us, resent, overflowed, folds or window [default: time, with the baseline's]
    #[arg(long, short, value_name = "RESULT", value_parser = quantity)]
    y: Option<Quantity>,
    /// The settings that make a series. Any others that vary make separate figures [default: all but the seed]
    #[arg(long, value_name = "SETTING", value_delimiter = ',', value_parser = setting)]
    series: Vec<&'static Setting>,
    /// Which axes are logarithmic [default: those whose values span a wide range]
    #[arg(long, value_name = "x|y|both|none", value_parser = log_axes)]
    log: Option<[bool; 2]>,
}

fn log_axes(text: &str) -> Result<[bool; 2], String> {
    let choices = [
        ("x", [true, false]),
        ("y", [false, true]),
        ("both", [true; 2]),
        ("none", [false; 2]),
    ];
    crate::units::choose(text, &choices, |choice| choice.0).map(|choice| choice.1)
}

fn setting(text: &str) -> Result<&'static Setting, String> {
    let name = normalize_name(text.trim().trim_start_matches('-'));
    let name = match &*name {
        "size" => "sizes",
        "seeds" => "seed",
        "schedule" => "algorithm",
        other => other,
    };
    let found = SETTINGS
        .iter()
        .find(|s| s.key == name || normalize_name(s.option) == name);
    found.ok_or_else(|| {
        format!(
            "choose from {}",
            Vec::from_iter(SETTINGS.iter().map(|s| s.option)).join(", ")
        )
    })
}

fn quantity(text: &str) -> Result<Quantity, String> {
    let name = match &*normalize_name(text) {
        "time" => TIME.0,
        "speedup" => "speed_up",
        _ => text,
    };
    crate::units::choose(name, &QUANTITIES, |quantity| quantity.0).map_err(|choices| {
        choices
            .replace(TIME.0, "time")
            .replace("speed_up", "speed-up")
    })
}

/// One point of a figure: its figure's label, its series' label, and the label of its place on the x axis.
type PointKey = (String, String, String);

/// The values that make up each point, in the order in which the points first come.
#[derive(Default)]
struct Points<'a> {
    indices: HashMap<PointKey, usize>,
    all: Vec<(PointKey, &'a Row, HashMap<String, f64>)>,
}

impl<'a> Points<'a> {
    /// Brings the points of each figure together, and within it those of each series. No point may be added afterwards.
    fn sort(&mut self) {
        let (mut figures, mut series) = (HashMap::new(), HashMap::new());
        let rank = |ranks: &mut HashMap<String, usize>, label: &String| {
            let next = ranks.len();
            *ranks.entry(label.clone()).or_insert(next)
        };
        self.all.sort_by_cached_key(|(key, ..)| {
            (rank(&mut figures, &key.0), rank(&mut series, &key.1))
        });
    }

    /// A seed counts once, however many rows give its value.
    fn add(&mut self, key: PointKey, row: &'a Row, value: f64) -> Result<(), StudyError> {
        let index = *self.indices.entry(key.clone()).or_insert(self.all.len());
        if index == self.all.len() {
            self.all.push((key, row, HashMap::new()));
        }
        let seed = row.get("seed").map(Value::to_string).unwrap_or_default();
        let ((_, series, place), _, values) = &mut self.all[index];
        match values.insert(seed, value) {
            Some(other) if other != value => Err(StudyError(format!(
                "two rows of {series} at {place} have the same settings and different results: \
                to compare versions of a schedule or a topology, give their files different names"
            ))),
            _ => Ok(()),
        }
    }
}

impl FigureOptions {
    /// The mean and the range over the seeds at each point, as a table and its plot.
    pub fn report(&self, mut rows: Vec<Row>) -> Result<Report, StudyError> {
        if rows.is_empty() {
            return Err(StudyError("the sweep has no rows".into()));
        }
        let note = engine_note(&rows);
        let x = self.x.unwrap_or_else(|| default_x(&rows));
        if self.series.contains(&x) {
            return Err(StudyError(format!(
                "--series {0}: it is the x axis, so give another --x",
                x.option
            )));
        }
        merge_names(&mut rows, x);
        let mut report = Report::new(format!("{}: simulated{note}", title(&rows)));
        let mut others = varying(&rows);
        others.retain(|&setting| {
            setting != x && setting.key != "seed" && !self.series.contains(&setting)
        });
        let (series, panels) = match self.series.is_empty() {
            true => (others, Vec::new()),
            false => (self.series.clone(), others),
        };
        let y = self.y.unwrap_or(TIME);
        let mut table = Table::new(
            "figure",
            "Means over the seeds",
            &[
                ("figure", "Figure"),
                ("series", "Series"),
                ("x", &x.heading()),
                ("mean", &format!("{}{note}", y.1)),
                ("least", "Least"),
                ("most", "Most"),
                ("seeds", "Seeds"),
            ],
        );
        table
            .columns
            .retain(|column| column.0 != "figure" || !panels.is_empty());
        let mut points = points(&rows, x, y, &series, &panels)?;
        points.sort();
        let numbers = Option::<Vec<_>>::from_iter(rows.iter().map(|row| x.number(row)));
        let numbers = numbers.filter(|_| x.varies(&rows));
        // On a linear axis such values would crowd at 0, and a logarithmic one has no 0.
        let is_stepped = numbers.as_ref().is_some_and(|all| {
            self.log.is_none()
                && all.contains(&0.0)
                && span(all.iter().copied().filter(|&x| x > 0.0)) >= 50.0
        });
        if numbers.is_none() || is_stepped {
            let mut order = Vec::from_iter(&rows);
            order.sort_by(|a, b| {
                x.number(a)
                    .unwrap_or(0.0)
                    .total_cmp(&x.number(b).unwrap_or(0.0))
            });
            let mut seen = HashSet::new();
            let labels = order.into_iter().map(|row| x.short_label(row));
            report.axes.categories = labels.filter(|label| seen.insert(label.clone())).collect();
        }
        for ((figure, series, _), row, values) in &points.all {
            let sample = Sample::new(values.values().copied());
            let x = match x.number(row).filter(|_| report.axes.categories.is_empty()) {
                Some(number) if number.fract() == 0.0 && number.abs() < 1e15 => {
                    json!(number as i64)
                }
                Some(number) => json!(number),
                None => json!(x.short_label(row)),
            };
            table.push(json!({
                "figure": figure, "series": series, "x": x,
                "is_baseline": series.starts_with(BASELINE),
                "mean": sample.mean(), "least": sample.quantile(0.0), "most": sample.quantile(1.0), "seeds": sample.count(),
            }));
        }
        let spans =
            ["x", "least"].map(|key| span(table.rows.iter().filter_map(|row| row[key].as_f64())));
        let is_log = self.log.unwrap_or([
            spans[0] >= 4.0 && x.key != "seed",
            spans[1] >= 10.0 && numbers.is_some(),
        ]);
        if let Some(axis) = (0..2).find(|&axis| is_log[axis] && spans[axis] == 0.0) {
            let axis = ["x", "y"][axis];
            return Err(StudyError(format!(
                "--log: the {axis} axis has a value that is not a number above 0"
            )));
        }
        report.axes.is_log = Some(is_log);
        report.axes.reference = (y.0 == "speed_up").then_some(1.0);
        table.plots.push(Plot {
            shape: if numbers.is_some() {
                Shape::Lines
            } else {
                Shape::Bars
            },
            series: Some("series".into()),
            panels: Some("figure".into()),
            ..Plot::lines("x", "mean").with_interval("least", "most")
        });
        if points.all.iter().any(|point| point.2.len() > 1) {
            report.notes.push("A point is the mean over its seeds, and its whisker reaches from the least to the most.".into());
        }
        let is_wrong = |row: &Row| row.get("verified") == Some(&false.into());
        report.warn(
            rows.iter()
                .any(is_wrong)
                .then(|| "a row has a wrong result".into()),
        );
        report.tables.push(table);
        Ok(report)
    }
}

fn default_x(rows: &[Row]) -> &'static Setting {
    let sizes = &SETTINGS[SETTINGS.len() - 1];
    let is_axis = |s: &&Setting| {
        s.key != "seed" && s.varies(rows) && rows.iter().all(|row| s.number(row).is_some())
    };
    [sizes]
        .into_iter()
        .chain(SETTINGS)
        .find(is_axis)
        .unwrap_or(sizes)
}

/// Gives one name to what is one series along the x axis: whatever `auto` chose, and along the ranks, a topology's sizes.
fn merge_names(rows: &mut [Row], x: &Setting) {
    let text = |row: &Row, key| {
        row.get(key)
            .and_then(Value::as_str)
            .unwrap_or_default()
            .to_owned()
    };
    let is_auto = |row: &Row| row.get("auto") == Some(&true.into());
    let chosen = HashSet::<_>::from_iter(
        rows.iter()
            .filter(|row| is_auto(row))
            .map(|row| text(row, "algorithm")),
    );
    for row in rows
        .iter_mut()
        .filter(|row| chosen.len() > 1 && is_auto(row))
    {
        row.insert("algorithm".into(), "auto".into());
    }
    let shape = |row: &Row| {
        let name = text(row, "topology");
        let is_size = |part: &&str| part.starts_with(|c: char| c.is_ascii_digit());
        let parts = name
            .split(':')
            .enumerate()
            .filter(|(index, part)| *index != 1 || !is_size(part));
        Vec::from_iter(parts.map(|part| part.1)).join(":")
    };
    let count = |name: &dyn Fn(&Row) -> String| {
        HashSet::<_>::from_iter(rows.iter().map(|row| (name(row), row.get("ranks")))).len()
    };
    if x.key == "ranks" && count(&shape) == count(&|row| text(row, "topology")) {
        for row in rows {
            let shape = shape(row);
            row.insert("topology".into(), shape.into());
        }
    }
}

fn points<'a>(
    rows: &'a [Row],
    x: &Setting,
    y: Quantity,
    series: &[&Setting],
    panels: &[&Setting],
) -> Result<Points<'a>, StudyError> {
    let labels = |settings: &[&Setting], row| Vec::from_iter(settings.iter().map(|s| s.label(row)));
    let key = |row, series: Vec<String>| {
        (
            labels(panels, row).join(", "),
            series.join(", "),
            x.label(row),
        )
    };
    let number = |row: &Row, key| {
        let found = row.get(key).and_then(Value::as_f64);
        found.ok_or_else(|| StudyError(format!("a row has no `{key}`")))
    };
    let mut points = Points::default();
    for row in rows {
        let value = match y.0 {
            "speed_up" => number(row, "host_us")? / number(row, TIME.0)?,
            other => number(row, other)?,
        };
        let name = Some(labels(series, row)).filter(|labels| !labels.is_empty());
        points.add(key(row, name.unwrap_or(vec!["netfold".into()])), row, value)?;
    }
    if y != TIME {
        return Ok(points);
    }
    // One series serves for all of the baseline's only if they have the same points.
    let mut series = Vec::from_iter(series.iter().copied().filter(|s| s.affects_baseline));
    let mut lines = HashMap::<_, HashMap<_, _>>::new();
    for row in rows {
        let point = (key(row, Vec::new()), row.get("seed"));
        lines
            .entry(labels(&series, row))
            .or_default()
            .insert(point, row.get("host_us"));
    }
    if lines
        .values()
        .all(|line| Some(line) == lines.values().next())
    {
        series.clear();
    }
    for row in rows {
        let name = [vec![BASELINE.into()], labels(&series, row)].concat();
        points.add(key(row, name), row, number(row, "host_us")?)?;
    }
    Ok(points)
}

/// The greatest value over the least, or 0 unless all are above 0.
fn span(values: impl Iterator<Item = f64>) -> f64 {
    match values.fold((f64::MAX, 0.0), |(least, most), value| {
        (value.min(least), value.max(most))
    }) {
        (least, most) if least > 0.0 => most / least,
        _ => 0.0,
    }
}
