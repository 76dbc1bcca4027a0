//! What a run did: the summary for people, and `--report` for programs.

use std::collections::BTreeMap;

use netfold_controller::openflow::Counters;
use netfold_driver::Transport;
use netfold_wire::registers::Counter;
use netfold_wire::tally::{self, Call, Reason};
use serde::Serialize;

const VERSION: u32 = 1;

type Counts = BTreeMap<&'static str, u64>;

#[derive(Serialize)]
pub struct Report {
    version: u32,
    engine: &'static str,
    transport: &'static str,
    calls: BTreeMap<&'static str, Calls>,
    cards: Vec<Card>,
    switches: Vec<Switch>,
    /// How many were set up, by algorithm.
    pub groups: Counts,
    pub links: Counts,
}

#[derive(Serialize)]
struct Calls {
    offloaded: u64,
    fallback: u64,
    reasons: Counts,
}

#[derive(Serialize)]
struct Card {
    name: String,
    #[serde(flatten)]
    work: Counts,
    drops: Counts,
}

#[derive(Serialize)]
struct Switch {
    name: String,
    #[serde(flatten)]
    counters: Counters,
}

impl Report {
    /// Each of `tallies` is the bytes of some ranks' counts.
    pub fn new(simulated: bool, transport: Transport, tallies: &[Vec<u8>]) -> Self {
        Self {
            version: VERSION,
            engine: if simulated { "rtl" } else { "board" },
            transport: transport.name(),
            calls: calls(tallies),
            cards: Vec::new(),
            switches: Vec::new(),
            groups: Counts::new(),
            links: Counts::new(),
        }
    }

    pub fn add_card(&mut self, name: &str, counters: impl IntoIterator<Item = (Counter, u32)>) {
        let (mut work, mut drops) = (Counts::new(), Counts::new());
        for (counter, value) in counters {
            let counts = if counter.is_drop() {
                &mut drops
            } else {
                &mut work
            };
            counts.insert(counter.name(), value.into());
        }
        self.cards.push(Card {
            name: name.into(),
            work,
            drops,
        });
    }

    pub fn add_switch(&mut self, name: &str, counters: Counters) {
        let name = name.into();
        self.switches.push(Switch { name, counters });
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("it has only lists, numbers and text")
    }

    pub fn offloaded(&self) -> u64 {
        self.calls.values().map(|calls| calls.offloaded).sum()
    }

    pub fn summary(&self, job: &str) -> String {
        let sockets = match self.transport {
            "udp" => "UDP",
            "unix" => "Unix",
            other => other,
        };
        let kind = if self.engine == "rtl" {
            "simulated card"
        } else {
            "card"
        };
        let mut lines = vec![format!(
            "{job}, {}, {sockets} sockets",
            counted(self.cards.len(), kind)
        )];
        let used = Vec::from_iter(
            self.calls
                .iter()
                .filter(|(_, c)| c.offloaded + c.fallback > 0),
        );
        if used.is_empty() {
            lines.push("no collective call was completed".into());
        } else {
            lines.push(format!(
                "{:<21} {:>9} {:>13}",
                "calls of all ranks", "offloaded", "not offloaded"
            ));
        }
        for (name, calls) in used {
            lines.push(format!(
                "{name:<21} {:>9} {:>13}",
                calls.offloaded, calls.fallback
            ));
            for reason in Reason::ALL {
                if let Some(count) = calls.reasons.get(reason.name()) {
                    lines.push(format!("    {count}: {}", reason.explanation()));
                }
            }
        }

        let (mut folds, mut drops) = (0, Counts::new());
        for card in &self.cards {
            folds += card.work["folds"];
            card.drops
                .iter()
                .for_each(|(cause, count)| *drops.entry(cause).or_default() += count);
        }
        let drops = listed(&drops).unwrap_or("none".into());
        lines.push(format!(
            "cards: {}; frames dropped: {drops}",
            counted(folds as usize, "fold")
        ));
        if !self.switches.is_empty() {
            let total = |count: fn(&Counters) -> u64| {
                self.switches
                    .iter()
                    .map(|s| count(&s.counters))
                    .sum::<u64>()
            };
            let (received, sent) = (total(|c| c.received), total(|c| c.sent));
            lines.push(format!("Open vSwitch: {received} frames in, {sent} out"));
        }
        lines.extend(listed(&self.groups).map(|groups| format!("groups: {groups}")));
        lines.extend(listed(&self.links).map(|faults| format!("links: {faults}")));
        lines.join("\n  ")
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn listed(counts: &Counts) -> Option<String> {
    let nonzero = counts.iter().filter(|(_, count)| **count > 0);
    let parts = Vec::from_iter(nonzero.map(|(name, count)| format!("{count} {name}")));
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// Sums the counts. The collectives that the cards do are listed even if none was called.
fn calls(tallies: &[Vec<u8>]) -> BTreeMap<&'static str, Calls> {
    let mut sums = [0; tally::COUNTS];
    for tally in tallies {
        for (sum, count) in sums.iter_mut().zip(tally.as_chunks().0) {
            *sum += u64::from_ne_bytes(*count);
        }
    }
    let rows = Call::ALL.iter().filter_map(|&call| {
        let reasons = Reason::ALL
            .iter()
            .map(|&r| (r.name(), sums[tally::index(call, Err(r))]));
        let reasons: Counts = reasons.filter(|&(_, count)| count > 0).collect();
        let (offloaded, fallback) = (sums[tally::index(call, Ok(()))], reasons.values().sum());
        let listed = call <= Call::Allreduce || offloaded + fallback > 0;
        listed.then_some((
            call.name(),
            Calls {
                offloaded,
                fallback,
                reasons,
            },
        ))
    });
    rows.collect()
}
