//! `netfold status`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use netfold_launch::failure::print;
use netfold_launch::report::{card_noun, list_nonzero, pluralize};
use netfold_wire::jobs::{Account, Survey};
use netfold_wire::registers::{Counter, OVERRUN};
use netfold_wire::tables::{RULES, SLOTS};

use super::Connection;

const JSON_VERSION: u32 = 1;
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    connection: Connection,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let survey = options.connection.connect(TIMEOUT)?.survey()?;
    if !options.json {
        return print(describe(&survey));
    }
    let mut document = serde_json::to_value(&survey.status)?;
    for (index, account) in survey.accounts.iter().enumerate() {
        for (key, value) in serde_json::to_value(account)?
            .as_object()
            .into_iter()
            .flatten()
        {
            document["groups"][index][key] = value.clone();
        }
    }
    document["version"] = JSON_VERSION.into();
    print(format!("{document:#}"))
}

fn describe(survey @ Survey { status, .. }: &Survey) -> String {
    let kind = card_noun(status.simulated);
    let mut lines = Vec::new();
    for card in &status.cards {
        let (name, free_slots, free_rules) = (&card.name, card.free_slots, card.free_rules);
        lines.push(format!(
            "{kind} {name}: {free_slots} of {SLOTS} slots and {free_rules} of {RULES} rules free"
        ));
        if let Some(error) = &card.error {
            lines.push(format!("  cannot be read: {error}"));
            continue;
        }
        for (label, drops) in [("counted", false), ("dropped", true)] {
            let counters = Counter::ALL.iter().filter(|c| c.is_drop() == drops);
            let names = counters.map(|c| c.name()).chain(drops.then_some(OVERRUN));
            let counts = names.filter_map(|name| Some((name, *card.counters.get(name)?)));
            let list = list_nonzero(counts.map(|(name, count)| (name, count.into())));
            lines.push(format!("  {label}: {}", list.unwrap_or("nothing".into())));
        }
    }
    for [a, b] in &status.down {
        lines.push(format!("the link {a} - {b} is down"));
    }
    lines.push(pluralize(status.groups.len(), "group"));
    for (group, account) in survey.groups() {
        let (algorithm, hosts) = (&group.algorithm, group.hosts.join(" "));
        lines.push(format!("  {algorithm}, window {}: {hosts}", group.window));
        let Account {
            user,
            job,
            program,
            age_seconds,
            calls,
            bytes,
        } = account;
        lines.push(match job.is_empty() {
            true => "    its job has not said whose it is".into(),
            false => format!(
                "    {user}'s job {job}, {program}: {age_seconds} s old, {}, {bytes} bytes",
                pluralize(*calls as usize, "call")
            ),
        });
    }
    lines.join("\n")
}
