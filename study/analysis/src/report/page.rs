//! Reports as one HTML page, which needs no script and no other file.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Report, Table, format_field};

const STYLE: &str = "body { font: 16px/1.45 system-ui, sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em; color: #222; background: #fff }
h1 { font-size: 1.5em; margin-top: 1.6em; overflow-wrap: anywhere } h2 { font-size: 1.1em; margin-top: 1.8em }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; text-align: left; border-bottom: 1px solid #ddd } th { border-color: #888 }
.number { text-align: right } .warning { background: #fff3cd; padding: .5em .8em } svg { max-width: 100%; height: auto; margin-top: 1em }";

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
                    @for table in &report.tables { (section(report, table)) }
                }
            }
        }
    };
    page.into_string()
}

fn section(report: &Report, table: &Table) -> Markup {
    let columns = table.columns.iter();
    let columns = Vec::from_iter(columns.map(|(key, text)| (key, text, table.is_numeric(key))));
    html! {
        h2 { (table.title) }
        @for chart in report.charts(table) {
            @match chart.to_svg_with(&report.axes) {
                Ok(svg) => (PreEscaped(svg)),
                Err(cause) => p.warning { "A plot cannot be drawn: " (cause) },
            }
        }
        @if !table.is_plotted_only {
            .scroll { table {
                tr { @for &(_, heading, is_number) in &columns { th.number[is_number] { (heading) } } }
                @for row in &table.rows {
                    tr { @for &(key, _, is_number) in &columns { td.number[is_number] { (format_field(row, key)) } } }
                }
            } }
        }
    }
}
