//! Makes charts of a table's plots.

use serde_json::{Map, Value};

use super::chart::{Chart, Point, Series};
use super::{Plot, Report, Shape, Table, format_field};

type Row = Map<String, Value>;

impl Report {
    /// A chart for each panel of each of a table's plots, to be drawn with [`Self::axes`].
    pub fn charts<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = Chart> + 'a {
        table.plots.iter().flat_map(move |plot| {
            let panels = grouped(table.rows.iter(), plot.panels.as_deref()).into_iter();
            panels.map(move |(title, rows)| chart(table, plot, &self.axes.categories, title, rows))
        })
    }
}

/// Groups rows by their value under `key`, in the order in which the values first appear.
fn grouped<'a>(
    rows: impl Iterator<Item = &'a Row>,
    key: Option<&str>,
) -> Vec<(String, Vec<&'a Row>)> {
    let mut groups: Vec<(String, Vec<_>)> = Vec::new();
    for row in rows {
        let value = key.map(|key| format_field(row, key)).unwrap_or_default();
        match groups.iter_mut().rfind(|group| group.0 == value) {
            Some(group) => group.1.push(row),
            None => groups.push((value, vec![row])),
        }
    }
    groups
}

fn chart(
    table: &Table,
    plot: &Plot,
    categories: &[String],
    title: String,
    rows: Vec<&Row>,
) -> Chart {
    let heading = |key: &str| {
        let column = table.columns.iter().find(|column| column.0 == key);
        column.map_or(key, |column| &column.1).to_owned()
    };
    let point = |row: &&Row| {
        let number = |key: &String| row.get(key)?.as_f64();
        let interval = plot
            .interval
            .as_ref()
            .and_then(|[low, high]| number(low).zip(number(high)));
        Some(Point {
            x: (categories
                .iter()
                .position(|label| *label == format_field(row, &plot.x)))
            .map_or_else(|| number(&plot.x).unwrap_or(0.0), |place| place as f64),
            y: number(&plot.y)?,
            interval,
        })
    };
    let key = if plot.shape == Shape::Bars && categories.is_empty() {
        Some(&plot.x)
    } else {
        plot.series.as_ref()
    };
    let series = grouped(rows.into_iter(), key.map(String::as_str))
        .into_iter()
        .map(|(label, rows)| {
            let mut points = Vec::from_iter(rows.iter().filter_map(point));
            points.sort_by(|a, b| a.x.total_cmp(&b.x));
            let unit = key
                .filter(|key| table.is_numeric(key))
                .map(|key| format!("{} ", heading(key)));
            Series {
                label: unit.unwrap_or_default() + &label,
                points,
                is_grey: rows
                    .iter()
                    .all(|row| row.get("is_baseline") == Some(&true.into())),
            }
        });
    Chart {
        shape: plot.shape,
        title,
        x: heading(&plot.x),
        y: heading(&plot.y),
        series: series.collect(),
    }
}
