//! The settings of a row, and their names in tables and figures.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::Row;
use crate::report::short_number;

#[derive(PartialEq)]
pub struct Setting {
    /// The key in JSON and CSV.
    pub key: &'static str,
    /// The option of `netfold bench` that sets it.
    pub option: &'static str,
    unit: &'static str,
    /// Whether the baseline's time can depend on it.
    pub(super) affects_baseline: bool,
}

const fn both(key: &'static str, option: &'static str, unit: &'static str) -> Setting {
    Setting {
        key,
        option,
        unit,
        affects_baseline: true,
    }
}

const fn cards(key: &'static str, option: &'static str, unit: &'static str) -> Setting {
    Setting {
        affects_baseline: false,
        ..both(key, option, unit)
    }
}

/// All that a row's results depend on, in the order of a table's columns.
pub const SETTINGS: &[Setting] = &[
    both("collective", "collective", ""),
    both("topology", "topology", ""),
    both("ranks", "n", ""),
    cards("algorithm", "algorithm", ""),
    cards("multicast", "multicast", ""),
    cards("engine", "engine", ""),
    both("link_bits_per_s", "link-rate", "Gb/s"),
    both("framing_bytes", "framing", "B"),
    both("cable_us", "cable", "µs"),
    cards("clock_hz", "clock", "MHz"),
    cards("mac_us", "mac", "µs"),
    cards("port_buffer_bytes", "port-buffer", "B"),
    both("switch_us", "switch", "µs"),
    both("call_cost_us", "call-cost", "µs"),
    both("frame_cost_us", "frame-cost", "µs"),
    cards("driver_cost_us", "driver-cost", "µs"),
    both("host_to_wire_us", "host-to-wire", "µs"),
    cards("loss", "loss", "%"),
    cards("duplicate", "duplicate", "%"),
    cards("reorder", "reorder", "%"),
    cards("corrupt", "corrupt", "%"),
    cards("traffic", "traffic", "%"),
    cards("jobs", "jobs", ""),
    both("loop", "loop", ""),
    both("skew_us", "skew", "µs"),
    both("root", "root", ""),
    cards("op", "op", ""),
    both("datatype", "datatype", ""),
    cards("join_ahead", "join-ahead", ""),
    cards("payload", "payload", "B"),
    both("late_us", "late", "µs"),
    both("seed", "seed", ""),
    both("bytes", "sizes", ""),
];

impl Setting {
    pub(super) fn value<'a>(&self, row: &'a Row) -> &'a Value {
        row.get(self.key).unwrap_or(&Value::Null)
    }

    /// The value in the unit that [`Self::heading`] names. `None` if it is not a number.
    pub(super) fn number(&self, row: &Row) -> Option<f64> {
        let number = self.value(row).as_f64()?;
        Some(match self.unit {
            "Gb/s" => number / 1e9,
            "MHz" => number / 1e6,
            "%" => number * 100.0,
            _ => number,
        })
    }

    /// The label of an axis.
    pub(super) fn heading(&self) -> String {
        match (self.key, self.unit) {
            ("ranks" | "bytes", _) => self.key.into(),
            (_, "") => self.option.replace('-', " "),
            (_, unit) => format!("{}, {unit}", self.option.replace('-', " ")),
        }
    }

    /// A row's value with its unit, such as `40 Gb/s`.
    pub(super) fn short_label(&self, row: &Row) -> String {
        match (self.value(row), self.number(row)) {
            (Value::String(text), _) => text.clone(),
            (Value::Bool(on), _) => (if *on { "on" } else { "off" }).into(),
            (whole, _) if whole.is_u64() && self.unit.is_empty() => whole.to_string(),
            (_, Some(number)) if self.unit == "%" => format!("{}%", short_number(number, 9)),
            (_, Some(number)) => format!("{} {}", short_number(number, 9), self.unit)
                .trim_end()
                .into(),
            _ => "auto".into(),
        }
    }

    /// Names a row's value, such as `link rate 40 Gb/s`.
    pub fn label(&self, row: &Row) -> String {
        let value = self.short_label(row);
        match self.key {
            "collective" | "topology" | "algorithm" => value,
            "ranks" | "bytes" => format!("{value} {}", self.key),
            "late_us" if self.number(row) == Some(0.0) => "in time".into(),
            "late_us" => format!("{value} late"),
            _ => format!("{} {value}", self.option.replace('-', " ")),
        }
    }

    pub(super) fn varies(&self, rows: &[Row]) -> bool {
        rows.iter()
            .any(|row| self.value(row) != self.value(&rows[0]))
    }
}

/// The settings that tell the rows apart. The ranks are left out where the topology already gives their number.
pub fn varying(rows: &[Row]) -> Vec<&'static Setting> {
    let mut ranks = HashMap::new();
    let topology_gives_ranks = (rows.iter()).all(|row| {
        *ranks.entry(row.get("topology")).or_insert(row.get("ranks")) == row.get("ranks")
    });
    let is_needed = |setting: &&Setting| {
        setting.varies(rows) && !(setting.key == "ranks" && topology_gives_ranks)
    };
    SETTINGS.iter().filter(is_needed).collect()
}

/// Names the collective, and the main settings that all rows share. There must be a row.
pub fn title(rows: &[Row]) -> String {
    let mut title = String::new();
    for setting in SETTINGS.iter().filter(|setting| !setting.varies(rows)) {
        let (label, number) = (
            setting.label(&rows[0]),
            setting.number(&rows[0]).unwrap_or(0.0),
        );
        title += &match setting.key {
            "collective" => label,
            "topology" => format!(" on {label}"),
            "ranks" => format!(", {label}"),
            "algorithm" => format!(", by {label}"),
            "multicast" if setting.value(&rows[0]) == false => format!(", {label}"),
            "late_us" if number > 0.0 => format!(", the last rank {label}"),
            "traffic" | "skew_us" | "loss" if number > 0.0 => format!(", {label}"),
            "jobs" if number > 1.0 => format!(", {number} jobs"),
            _ => continue,
        };
    }
    let subject = if SETTINGS[0].varies(rows) {
        "collectives"
    } else {
        ""
    };
    format!("{subject}{title}")
}

/// What to add to the word "simulated", if a model of the cards produced any of the rows.
pub fn engine_note(rows: &[Row]) -> &'static str {
    let engines =
        HashSet::<_>::from_iter(rows.iter().filter_map(|row| row.get("engine")?.as_str()));
    match (engines.contains("model"), engines.len()) {
        (false, _) => "",
        (true, 1) => ", on a model of the cards",
        (true, _) => ", partly on a model of the cards",
    }
}
