//! What a run did: the summary for people, and `--report` for programs.

use std::collections::BTreeMap;
use std::fmt::Display;

use netfold_controller::openflow::Counters;
use netfold_driver::Transport;
use netfold_wire::calls::{self, Call, Reason};
use netfold_wire::registers::Counter;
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
    #[serde(flatten)]
    timing: Option<Timing>,
    /// False if it is known that no rank started the plugin.
    #[serde(skip)]
    pub has_seen_mpi: bool,
}

/// What a timed run adds to the report. All times are simulated, and all but `seconds` are means over the ranks.
#[derive(Serialize)]
pub struct Timing {
    pub seconds: f64,
    /// Whether every rank has reached `MPI_Finalize`.
    pub finished: bool,
    pub compute: &'static str,
    pub mpi_network: &'static str,
    pub conditions: serde_json::Value,
    pub work_seconds: f64,
    /// The part of the functions' time that went to setting groups up.
    pub set_up_seconds: f64,
    /// By name, without `MPI_`.
    pub functions: BTreeMap<String, FunctionTime>,
}

#[derive(Serialize)]
pub struct FunctionTime {
    /// Summed over the ranks.
    pub calls: u64,
    pub seconds: f64,
}

impl Timing {
    fn summary(&self) -> Vec<String> {
        let line = |name: &str, calls: &dyn Display, seconds: f64| {
            let share = 100.0 * seconds / self.seconds.max(f64::MIN_POSITIVE);
            format!("{name:<21} {calls:>9} {seconds:>13.6} {share:>6.1}%")
        };
        let mut lines = vec![
            format!(
                "{:.6} simulated seconds from MPI_Init {}",
                self.seconds,
                if self.finished {
                    "to MPI_Finalize"
                } else {
                    "until the run was cut short"
                }
            ),
            format!(
                "{:<21} {:>9} {:>13} {:>7}",
                "time of a mean rank", "calls", "seconds", "share"
            ),
            line("work", &"", self.work_seconds),
        ];
        let mut functions =
            Vec::from_iter(self.functions.iter().filter(|(_, time)| time.seconds > 0.0));
        functions.sort_by(|a, b| b.1.seconds.total_cmp(&a.1.seconds));
        lines.extend(
            functions
                .iter()
                .map(|(name, time)| line(name, &time.calls, time.seconds)),
        );
        lines.extend(
            (self.set_up_seconds > 0.0).then(|| line("of which set-up", &"", self.set_up_seconds)),
        );
        lines
    }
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
            timing: None,
            has_seen_mpi: true,
        }
    }

    /// The report of a run on virtual time. `engine` is `rtl` or `model`.
    pub fn timed(engine: &'static str, tally: &[u64], timing: Timing) -> Self {
        let tally = tally.iter().flat_map(|count| count.to_ne_bytes()).collect();
        Self {
            engine,
            transport: "simulated",
            timing: Some(timing),
            ..Self::new(true, Transport::Unix, &[tally])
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

    /// Adds a cause of drops to the latest card.
    pub(crate) fn add_drops(&mut self, cause: &'static str, count: u32) {
        if let Some(card) = self.cards.last_mut() {
            card.drops.insert(cause, count.into());
        }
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

    /// How many calls were offloaded, and how many had data to move between ranks, for one collective or for all.
    pub fn share(&self, call: Option<Call>) -> (u64, u64) {
        let wanted =
            (self.calls.iter()).filter(|(name, _)| call.is_none_or(|call| call.name() == **name));
        wanted.fold((0, 0), |(offloaded, all), (_, counts)| {
            let idle =
                [Reason::Empty, Reason::SingleRank].map(|reason| counts.reasons.get(reason.name()));
            let fallback = counts.fallback - idle.into_iter().flatten().sum::<u64>();
            (
                offloaded + counts.offloaded,
                all + counts.offloaded + fallback,
            )
        })
    }

    pub fn summary(&self, job: &str) -> String {
        let sockets = match self.transport {
            "udp" => "UDP",
            "unix" => "Unix",
            other => other,
        };
        let cards = match self.engine {
            "model" => format!("a model of {}", pluralize(self.cards.len(), "card")),
            engine => pluralize(self.cards.len(), card_noun(engine == "rtl")),
        };
        let mut lines = match &self.timing {
            Some(timing) => [
                vec![format!("{job}, {cards}, on virtual time")],
                timing.summary(),
            ]
            .concat(),
            None => vec![format!("{job}, {cards}, {sockets} sockets")],
        };
        let mut used = Vec::from_iter(&self.calls);
        used.retain(|(_, calls)| calls.offloaded + calls.fallback > 0);
        let width = used.iter().map(|(name, _)| name.len()).fold(21, usize::max);
        if used.is_empty() {
            lines.push("no collective call was completed".into());
            let cause = "no rank was seen to call MPI_Init: a program must be linked dynamically with MPI, and not find it by dlsym";
            lines.extend((!self.has_seen_mpi).then(|| cause.into()));
        } else {
            lines.push(format!(
                "{:<width$} {:>9} {:>13}",
                "calls of all ranks", "offloaded", "not offloaded"
            ));
        }
        for (name, calls) in used {
            lines.push(format!(
                "{name:<width$} {:>9} {:>13}",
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
    let mut sums = [0; calls::COUNTS];
    for tally in tallies {
        for (sum, count) in sums.iter_mut().zip(tally.as_chunks().0) {
            *sum += u64::from_ne_bytes(*count);
        }
    }
    let rows = Call::ALL.iter().filter_map(|&call| {
        let reasons = Reason::ALL
            .iter()
            .map(|&r| (r.name(), sums[calls::index(call, Err(r))]));
        let reasons: Counts = reasons.filter(|&(_, count)| count > 0).collect();
        let (offloaded, fallback) = (sums[calls::index(call, Ok(()))], reasons.values().sum());
        let calls = CallCounts {
            offloaded,
            fallback,
            reasons,
        };
        (call <= Call::Allreduce || offloaded + fallback > 0).then_some((call.name(), calls))
    });
    rows.collect()
}
