//! Reports as one HTML page, which needs no script and no other file.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::{Map, Value};

use super::chart::{Chart, Point, Series};
use super::{Plot, Report, Shape, Table, format_field};

const STYLE: &str = "body { font: 16px/1.45 system-ui, sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em; color: #222; background: #fff }
h1 { font-size: 1.5em; margin-top: 1.6em; overflow-wrap: anywhere } h2 { font-size: 1.1em; margin-top: 1.8em }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; text-align: left; border-bottom: 1px solid #ddd } th { border-color: #888 }
.number { text-align: right } .warning { background: #fff3cd; padding: .5em .8em } svg { max-width: 100%; height: auto; margin-top: 1em }";

type Row = Map<String, Value>;

pub fn page(reports: &[Report]) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { "netfold" @if let [only] = reports { ": " (only.title) } }
                style { (PreEscaped(STYLE)) }
            }
            body {
                @for report in reports {
                    h1 { (report.title) }
                    @for warning in &report.warnings { p.warning { (warning) } }
                    @for note in &report.notes { p { (note) } }
                    @for table in &report.tables { (section(table)) }
                }
            }
        }
    };
    page.into_string()
}

fn section(table: &Table) -> Markup {
    let columns = table.columns.iter();
    let columns = Vec::from_iter(columns.map(|(key, text)| (key, text, table.is_numeric(key))));
    html! {
        h2 { (table.title) }
        @if !table.is_plotted_only {
            .scroll { table {
                tr { @for &(_, heading, is_number) in &columns { th.number[is_number] { (heading) } } }
                @for row in &table.rows {
                    tr { @for &(key, _, is_number) in &columns { td.number[is_number] { (format_field(row, key)) } } }
                }
            } }
        }
        @for plot in &table.plots {
            @for (title, rows) in grouped(table.rows.iter(), plot.panels.as_deref()) {
                @match chart(table, plot, title, rows).to_svg() {
                    Ok(svg) => (PreEscaped(svg)),
                    Err(cause) => p.warning { "A plot cannot be drawn: " (cause) },
                }
            }
        }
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

fn chart(table: &Table, plot: &Plot, title: String, rows: Vec<&Row>) -> Chart {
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
            x: number(&plot.x).unwrap_or(0.0),
            y: number(&plot.y)?,
            interval,
        })
    };
    let key = if plot.shape == Shape::Bars {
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
                is_grey: false,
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
