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
    calls: BTreeMap<&'static str, CallCounts>,
    cards: Vec<CardCounters>,
    switches: Vec<SwitchCounters>,
    /// How many groups were set up, by algorithm.
    pub groups: Counts,
    /// How many frames each kind of link fault hit.
    pub links: Counts,
}

#[derive(Serialize)]
struct CallCounts {
    offloaded: u64,
    fallback: u64,
    reasons: Counts,
}

#[derive(Serialize)]
struct CardCounters {
    name: String,
    #[serde(flatten)]
    work: Counts,
    drops: Counts,
}

#[derive(Serialize)]
struct SwitchCounters {
    name: String,
    #[serde(flatten)]
    counters: Counters,
}

impl Report {
    /// Each of `tallies` holds the call counters of one or more ranks, as native-endian `u64`s.
    pub fn new(simulated: bool, transport: Transport, tallies: &[Vec<u8>]) -> Self {
        Self {
            version: VERSION,
            engine: if simulated { "rtl" } else { "board" },
            transport: transport.name(),
            calls: sum_calls(tallies),
            cards: Vec::new(),
            switches: Vec::new(),
            groups: Counts::new(),
            links: Counts::new(),
        }
    }

    pub fn add_card(&mut self, name: &str, counters: impl IntoIterator<Item = (Counter, u32)>) {
        let (mut work, mut drops) = (Counts::new(), Counts::new());
        for (counter, value) in counters {
            match counter.is_drop() {
                true => drops.insert(counter.name(), value.into()),
                false => work.insert(counter.name(), value.into()),
            };
        }
        let name = name.into();
        self.cards.push(CardCounters { name, work, drops });
    }

    pub fn add_switch(&mut self, name: &str, counters: Counters) {
        let name = name.into();
        self.switches.push(SwitchCounters { name, counters });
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
        let cards = pluralize(self.cards.len(), card_noun(self.engine == "rtl"));
        let mut lines = vec![format!("{job}, {cards}, {sockets} sockets")];
        let mut used = Vec::from_iter(&self.calls);
        used.retain(|(_, calls)| calls.offloaded + calls.fallback > 0);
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
            for (cause, count) in &card.drops {
                *drops.entry(cause).or_default() += count;
            }
        }
        let drops = list_nonzero(drops).unwrap_or("none".into());
        let folds = pluralize(folds as usize, "fold");
        lines.push(format!("cards: {folds}; frames dropped: {drops}"));
        if !self.switches.is_empty() {
            let received: u64 = self.switches.iter().map(|s| s.counters.received).sum();
            let sent: u64 = self.switches.iter().map(|s| s.counters.sent).sum();
            lines.push(format!("Open vSwitch: {received} frames in, {sent} out"));
        }
        lines.extend(list_nonzero(self.groups.clone()).map(|groups| format!("groups: {groups}")));
        lines.extend(list_nonzero(self.links.clone()).map(|faults| format!("links: {faults}")));
        lines.join("\n  ")
    }
}

pub fn card_noun(simulated: bool) -> &'static str {
    if simulated { "simulated card" } else { "card" }
}

/// `count` and `noun`, in the plural unless `count` is 1.
pub fn pluralize(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Lists the counts above zero, as in "3 crc, 1 stale". Returns `None` if there are none.
pub fn list_nonzero<'a>(counts: impl IntoIterator<Item = (&'a str, u64)>) -> Option<String> {
    let nonzero = counts.into_iter().filter(|&(_, count)| count > 0);
    let parts = Vec::from_iter(nonzero.map(|(name, count)| format!("{count} {name}")));
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// Sums the ranks' call counters. The collectives up to Allreduce are listed even if they were never called.
fn sum_calls(tallies: &[Vec<u8>]) -> BTreeMap<&'static str, CallCounts> {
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
        let calls = CallCounts {
            offloaded,
            fallback,
            reasons,
        };
        (call <= Call::Allreduce || offloaded + fallback > 0).then_some((call.name(), calls))
    });
    rows.collect()
}
