//! `netfold status`.

use std::process::ExitCode;

use anyhow::Result;
use netfold_launch::failure::print;
use netfold_launch::report::counted;
use netfold_wire::control::{CardStatus, Status};
use netfold_wire::registers::Counter;
use netfold_wire::tables::{RULES, SLOTS};

use super::Connection;

const VERSION: u32 = 1;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    connection: Connection,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let status = options.connection.status()?;
    if !options.json {
        return print(describe(&status));
    }
    let mut document = serde_json::to_value(&status)?;
    document["version"] = VERSION.into();
    print(format!("{document:#}"))
}

fn describe(status: &Status) -> String {
    let kind = if status.simulated {
        "simulated card"
    } else {
        "card"
    };
    let mut lines = Vec::new();
    for CardStatus {
        name,
        free_slots,
        free_rules,
        counters,
        error,
    } in &status.cards
    {
        lines.push(format!(
            "{kind} {name}: {free_slots} of {SLOTS} slots and {free_rules} of {RULES} rules free"
        ));
        if let Some(error) = error {
            lines.push(format!("  cannot be read: {error}"));
            continue;
        }
        for (label, drops) in [("counted", false), ("dropped", true)] {
            let names = Counter::ALL
                .iter()
                .filter(|c| c.is_drop() == drops)
                .map(|c| c.name());
            let nonzero = names.filter_map(|name| {
                counters
                    .get(name)
                    .filter(|&&n| n > 0)
                    .map(|n| format!("{n} {name}"))
            });
            let list = Some(Vec::from_iter(nonzero).join(", ")).filter(|list| !list.is_empty());
            lines.push(format!(
                "  {label}: {}",
                list.as_deref().unwrap_or("nothing")
            ));
        }
    }
    lines.extend(
        status
            .down
            .iter()
            .map(|[a, b]| format!("the link {a} - {b} is down")),
    );
    lines.push(counted(status.groups.len(), "group"));
    lines.extend(status.groups.iter().map(|group| {
        format!(
            "  {}, window {}: {}",
            group.algorithm,
            group.window,
            group.hosts.join(" ")
        )
    }));
    lines.join("\n")
}
