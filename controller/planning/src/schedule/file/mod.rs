//! Schedules as JSON, as `docs/algorithms.md` describes them.

mod names;

use std::path::Path;

use netfold_wire::control::FoldScope;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use self::names::Names;
use super::{Cell, Entry, Forward, Input, MAX_STRIPES, Member, Schedule, ScheduleError, Sender};
use crate::{Allocator, Topology, text};

/// Version 2 has stripes. A schedule without them is written as version 1.
pub const VERSION: u32 = 2;
const MAX_MIB: u64 = 64;
/// Parsing takes up to 100 bytes for a value.
const MAX_VALUES: usize = 8_000_000;
/// The time of [`Schedule::check`] grows with the square of the number of cells.
const MAX_CELLS: usize = 16_384;

#[derive(Deserialize)]
#[serde(expecting = "an object such as {\"version\": 1, \"members\": [...], \"cells\": [...]}")]
struct Versioned {
    version: Option<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    stripes: Option<usize>,
    members: Vec<MemberEntry>,
    cells: Vec<CellEntry>,
    forwards: Option<Vec<ForwardEntry>>,
}

impl Document {
    fn stripes(&self) -> usize {
        self.stripes.unwrap_or(1)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an object with `name`, `host` and `result`"
)]
struct MemberEntry {
    name: String,
    host: String,
    result: String,
}

#[derive(Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an object with `name`, `card` and `inputs`"
)]
struct CellEntry {
    name: String,
    card: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    stripe: Option<usize>,
    inputs: Vec<InputEntry>,
}

#[derive(Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an object such as {\"sender\": \"a\"}"
)]
struct InputEntry {
    sender: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    or: Vec<String>,
    fold: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an object with `card` or `switch`, `sender` and `ports`"
)]
struct ForwardEntry {
    #[serde(skip_serializing_if = "Option::is_none")]
    card: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    switch: Option<String>,
    sender: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    stripe: Option<usize>,
    ports: Vec<Box<RawValue>>,
}

/// Each entry as a slice of the file's text, from which its line number is found.
#[derive(Deserialize)]
struct RawEntries<'a> {
    #[serde(borrow)]
    members: Vec<&'a RawValue>,
    cells: Vec<&'a RawValue>,
    forwards: Option<Vec<&'a RawValue>>,
}

impl RawEntries<'_> {
    /// The line of an entry. `None` for a forward that the file does not have.
    fn line(&self, whole: &str, entry: Entry) -> Option<usize> {
        let raw = match entry {
            Entry::Sender(Sender::Member(index)) => self.members[index % self.members.len()],
            Entry::Sender(Sender::Cell(index)) => self.cells[index],
            Entry::Forward(index) => self.forwards.as_ref()?[index],
        };
        let offset = raw.get().as_ptr().addr() - whole.as_ptr().addr();
        Some(text::line_at(whole, offset))
    }
}

fn parse(text: &str) -> Result<(Document, RawEntries<'_>), String> {
    let syntax = |error: serde_json::Error| error.to_string();
    if text.trim().is_empty() {
        return Err(
            "line 1: the file is empty: start from what `netfold plan --json` prints".into(),
        );
    }
    if text.bytes().filter(|&byte| byte == b',').count() > MAX_VALUES {
        return Err(format!(
            "a schedule file may have {MAX_VALUES} values at most"
        ));
    }
    let Versioned { version } = serde_json::from_str(text).map_err(syntax)?;
    let version = version.ok_or_else(|| format!("add \"version\": {VERSION}"))?;
    text::check_version(version, VERSION)?;
    let document: Document = serde_json::from_str(text).map_err(syntax)?;
    if document.stripes.is_some() && version < 2 {
        return Err("stripes need \"version\": 2".into());
    }
    if !(1..=MAX_STRIPES).contains(&document.stripes()) {
        return Err(format!("give 1 to {MAX_STRIPES} `stripes`"));
    }
    if document.members.is_empty() {
        return Err("there is no member: add one for each host of the group".into());
    }
    if document.cells.len() > MAX_CELLS {
        return Err(format!(
            "a schedule has at most {MAX_CELLS} cells, and this has {}",
            document.cells.len()
        ));
    }
    Ok((document, serde_json::from_str(text).map_err(syntax)?))
}

impl Schedule {
    /// Reads a file, and [checks](Self::check) it.
    pub fn load(path: &Path, topology: &Topology) -> Result<Self, ScheduleError> {
        let fail = |cause: String| ScheduleError::new(format!("{}: {cause}", path.display()));
        let text = text::read(path, "schedule", MAX_MIB).map_err(fail)?;
        Self::from_json(&text, topology).map_err(|error| fail(error.message))
    }

    /// Parses and [checks](Self::check) a schedule. One without `forwards` is routed as on empty cards.
    pub fn from_json(text: &str, topology: &Topology) -> Result<Self, ScheduleError> {
        let text = text.trim_start_matches('\u{feff}');
        let (document, raw_entries) = parse(text).map_err(ScheduleError::new)?;
        Self::from_document(&document, topology).map_err(|error| {
            match error.entry.and_then(|entry| raw_entries.line(text, entry)) {
                Some(line) => ScheduleError::new(format!("line {line}: {error}")),
                None => error,
            }
        })
    }

    fn from_document(document: &Document, topology: &Topology) -> Result<Self, ScheduleError> {
        let mut schedule = Names::new(document, topology)?.resolve(document)?;
        let has_cell = |stripe: &usize| {
            document
                .cells
                .iter()
                .any(|cell| cell.stripe == Some(*stripe))
        };
        if let Some(empty) = (1..document.stripes()).find(|stripe| !has_cell(stripe)) {
            return Err(ScheduleError::new(format!(
                "stripe {empty} has no cell: give one \"stripe\": {empty}, or give fewer `stripes`"
            )));
        }
        if document.forwards.is_none() {
            schedule.route(topology, &Allocator::new(topology))?;
        }
        schedule.check_with_stripes(topology, FoldScope::All, document.stripes())?;
        let stripes = schedule.sender_stripes();
        let given = document.forwards.iter().flatten().map(|entry| entry.stripe);
        for (index, (forward, given)) in schedule.forwards.iter().zip(given).enumerate() {
            if let Some(given) = given.filter(|&given| {
                document.stripes() > 1 && Some(given) != stripes[schedule.index(forward.sender)]
            }) {
                let what = format!(
                    "`{}` is not of stripe {given}: a cell's forward needs no `stripe`",
                    schedule.name(forward.sender)
                );
                return Err(ScheduleError::new(what).at(Entry::Forward(index)));
            }
        }
        let stripes = stripes.into_iter().skip(schedule.members.len());
        for (cell, (entry, found)) in document.cells.iter().zip(stripes).enumerate() {
            if let Some(given) = entry
                .stripe
                .filter(|&given| document.stripes() > 1 && Some(given) != found)
            {
                let what =
                    format!("has \"stripe\": {given}, but its inputs are not of that stripe alone");
                return Err(schedule.cell_error(cell, what));
            }
        }
        Ok(schedule)
    }

    pub fn to_json(&self, topology: &Topology) -> String {
        let (count, stripes) = (self.stripes(), self.sender_stripes());
        let stripe = |sender| stripes[self.index(sender)];
        let input = |input: &Input| InputEntry {
            sender: self.name(input.sender),
            or: input.or.iter().map(|&sender| self.name(sender)).collect(),
            fold: Some(input.fold),
            answer: input.answer.map(|sender| self.name(sender)),
        };
        let member = |(index, member): (usize, &Member)| MemberEntry {
            name: self.name(Sender::Member(index)),
            host: topology.hosts()[member.host].name.clone(),
            result: self.name(Sender::Cell(member.result)),
        };
        let cell = |(index, cell): (usize, &Cell)| CellEntry {
            name: self.name(Sender::Cell(index)),
            card: topology.name(cell.card).into(),
            stripe: stripe(Sender::Cell(index)),
            inputs: cell.inputs.iter().map(input).collect(),
        };
        let forward = |forward: &Forward| {
            let (name, is_card) = (topology.name(forward.node), topology.is_card(forward.node));
            ForwardEntry {
                card: is_card.then(|| name.into()),
                switch: (!is_card).then(|| name.into()),
                sender: self.name(forward.sender),
                stripe: stripe(forward.sender).filter(|_| forward.sender.cell().is_none()),
                ports: forward
                    .egress()
                    .flat_map(|port| to_raw_value(&topology.port_number(port)))
                    .collect(),
            }
        };
        let document = Document {
            version: if count > 1 { VERSION } else { 1 },
            stripes: (count > 1).then_some(count),
            members: self.members[..self.size()]
                .iter()
                .enumerate()
                .map(member)
                .collect(),
            cells: self.cells.iter().enumerate().map(cell).collect(),
            forwards: Some(self.forwards.iter().map(forward).collect()),
        };
        serde_json::to_string_pretty(&document).expect("it has only lists, numbers and text")
    }
}
