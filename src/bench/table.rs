//! The text table of `netfold bench`. A setting that all rows share is in the heading, and any other has a column.

use netfold_study::sweep::{Row, Setting, engine_note, title, varying};
use serde_json::Value;

pub struct Table {
    title: String,
    /// The settings that vary, each with the width of its column.
    columns: Vec<(&'static Setting, usize)>,
}

impl Table {
    /// `rows` has the settings of every row.
    pub fn new(rows: &[Row]) -> Self {
        let column = |setting: &'static Setting| {
            let widths = rows.iter().map(|row| setting.label(row).chars().count());
            (setting, widths.max().unwrap_or(0))
        };
        let settings = varying(rows)
            .into_iter()
            .filter(|setting| setting.key != "bytes");
        Self {
            title: format!("{}: simulated µs a call{}", title(rows), engine_note(rows)),
            columns: settings.map(column).collect(),
        }
    }

    fn settings(&self, text: impl Fn(&Setting) -> String) -> String {
        let column = |&(setting, width): &(_, usize)| format!("{:width$}  ", text(setting));
        self.columns.iter().map(column).collect()
    }

    pub fn heading(&self) -> String {
        format!(
            "{}\n{}    bytes   offload (     host      wire     MAC    card)     floor  host MPI  speed-up  chosen   host algorithm",
            self.title,
            self.settings(|_| String::new())
        )
    }

    pub fn line(&self, row: &Row) -> String {
        let field = |key| row.get(key).unwrap_or(&Value::Null);
        let number = |value: &Value| value.as_f64().unwrap_or(f64::NAN);
        let [bytes, offload, floor, baseline] = ["bytes", "offload_us", "floor_us", "host_us"]
            .map(field)
            .map(number);
        let [host, wire, mac, card] =
            ["host", "wire", "mac", "card"].map(|part| number(&field("breakdown_us")[part]));
        let [chosen, algorithm] =
            ["chosen", "host_algorithm"].map(|key| field(key).as_str().unwrap_or_default());
        let hidden = row.get("hidden").map(|hidden| {
            let [spare, one] = ["spare_core", "one_core"].map(|key| 100.0 * number(&hidden[key]));
            format!(
                "\n{:9} computing hides {spare:.1}% with a spare core, and {one:.1}% on one core",
                ""
            )
        });
        format!(
            "{}{bytes:9} {offload:9.2} ({host:9.2} {wire:9.2} {mac:7.2} {card:7.2}) {floor:9.2} \
             {baseline:9.2} {:8.2}x  {chosen:7}  {algorithm}{}",
            self.settings(|setting| setting.label(row)),
            baseline / offload,
            hidden.unwrap_or_default(),
        )
    }
}
