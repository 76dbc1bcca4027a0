//! Schedules as JSON, as `docs/algorithms.md` describes them.

mod names;

use std::path::Path;

use netfold_wire::control::FoldScope;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, Value};

use self::names::Names;
use super::{Entry, Forward, Input, Schedule, ScheduleError, Sender};
use crate::{Allocator, Topology, text};

pub const VERSION: u32 = 1;
const MAX_MIB: u64 = 64;
/// The check takes a time that grows with the square of this.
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
    members: Vec<MemberEntry>,
    cells: Vec<CellEntry>,
    forwards: Option<Vec<ForwardEntry>>,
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
    ports: Vec<Value>,
}

/// The text of each entry, which tells where it is.
#[derive(Deserialize)]
struct Places<'a> {
    #[serde(rename = "version")]
    _version: u32,
    #[serde(borrow)]
    members: Vec<&'a RawValue>,
    cells: Vec<&'a RawValue>,
    forwards: Option<Vec<&'a RawValue>>,
}

impl Places<'_> {
    /// `None` for a forward that the file does not have.
    fn line(&self, whole: &str, entry: Entry) -> Option<usize> {
        let raw = match entry {
            Entry::Sender(Sender::Member(index)) => self.members[index],
            Entry::Sender(Sender::Cell(index)) => self.cells[index],
            Entry::Forward(index) => self.forwards.as_ref()?[index],
        };
        Some(text::line_at(
            whole,
            raw.get().as_ptr().addr() - whole.as_ptr().addr(),
        ))
    }
}

impl Schedule {
    /// Reads a file, and [checks](Self::check) it.
    pub fn load(path: &Path, topology: &Topology) -> Result<Self, ScheduleError> {
        let fail = |cause: String| ScheduleError::new(format!("{}: {cause}", path.display()));
        let text = text::read(path, "schedule", MAX_MIB).map_err(fail)?;
        Self::from_json(&text, topology).map_err(|flaw| fail(flaw.message))
    }

    /// [Checks](Self::check) it too. Without `forwards`, it is routed as on empty cards.
    pub fn from_json(text: &str, topology: &Topology) -> Result<Self, ScheduleError> {
        let (text, syntax) = (
            text.trim_start_matches('\u{feff}'),
            |error: serde_json::Error| ScheduleError::new(error.to_string()),
        );
        if text.trim().is_empty() {
            return Err(ScheduleError::new(
                "line 1: the file is empty: start from what `netfold plan --json` prints".into(),
            ));
        }
        match serde_json::from_str::<Versioned>(text)
            .map_err(syntax)?
            .version
        {
            Some(VERSION) => {}
            Some(other) => {
                return Err(ScheduleError::new(format!(
                    "the file has version {other}, and this netfold reads version {VERSION}"
                )));
            }
            None => return Err(ScheduleError::new(format!("add \"version\": {VERSION}"))),
        }
        let document: Document = serde_json::from_str(text).map_err(syntax)?;
        if document.members.is_empty() {
            return Err(ScheduleError::new(
                "there is no member: add one for each host of the group".into(),
            ));
        }
        if document.cells.len() > MAX_CELLS {
            return Err(ScheduleError::new(format!(
                "a schedule has at most {MAX_CELLS} cells, and this has {}",
                document.cells.len()
            )));
        }
        let places: Places = serde_json::from_str(text).map_err(syntax)?;
        Self::from_document(&document, topology).map_err(|flaw| {
            match flaw.entry.and_then(|entry| places.line(text, entry)) {
                Some(line) => ScheduleError::new(format!("line {line}: {flaw}")),
                None => flaw,
            }
        })
    }

    fn from_document(document: &Document, topology: &Topology) -> Result<Self, ScheduleError> {
        let mut schedule = Names::new(document, topology)?.resolve(document)?;
        if document.forwards.is_none() {
            schedule.route(topology, &Allocator::new(topology))?;
        }
        schedule.check(topology, FoldScope::All).map(|()| schedule)
    }

    pub fn to_json(&self, topology: &Topology) -> String {
        let input = |input: &Input| InputEntry {
            sender: self.name(input.sender),
            or: input.or.iter().map(|&sender| self.name(sender)).collect(),
            fold: Some(input.fold),
            answer: input.answer.map(|sender| self.name(sender)),
        };
        let members = self
            .members
            .iter()
            .enumerate()
            .map(|(index, member)| MemberEntry {
                name: self.name(Sender::Member(index)),
                host: topology.hosts()[member.host].name.clone(),
                result: self.name(Sender::Cell(member.result)),
            });
        let cells = self
            .cells
            .iter()
            .enumerate()
            .map(|(index, cell)| CellEntry {
                name: self.name(Sender::Cell(index)),
                card: topology.name(cell.card).into(),
                inputs: cell.inputs.iter().map(input).collect(),
            });
        let forwards = self.forwards.iter().map(
            |Forward {
                 node,
                 sender,
                 ports,
             }| ForwardEntry {
                card: topology.is_card(*node).then(|| topology.name(*node).into()),
                switch: (!topology.is_card(*node)).then(|| topology.name(*node).into()),
                sender: self.name(*sender),
                ports: ports.iter().map(|&port| port.into()).collect(),
            },
        );
        let document = Document {
            version: VERSION,
            members: members.collect(),
            cells: cells.collect(),
            forwards: Some(forwards.collect()),
        };
        serde_json::to_string_pretty(&document).expect("it has only lists, numbers and text")
    }
}
