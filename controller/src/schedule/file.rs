//! Schedules as JSON, as `docs/algorithms.md` describes them.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use netfold_wire::control::Fold;
use serde::{Deserialize, Serialize};

use super::{Cell, Flaw, Forward, Input, Member, Schedule, Sender};
use crate::{Room, Topology};

pub const VERSION: u32 = 1;
const MAX_BYTES: u64 = 64 << 20;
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
    ports: Vec<u16>,
}

impl Schedule {
    /// Reads a file, and [checks](Self::check) it.
    pub fn load(path: &Path, topology: &Topology) -> Result<Self, Flaw> {
        let fail = |cause: String| Flaw(format!("{}: {cause}", path.display()));
        let text = (File::open(path).and_then(|file| io::read_to_string(file.take(MAX_BYTES + 1))))
            .map_err(|error| fail(format!("cannot read it as UTF-8 text: {error}")))?;
        if text.len() as u64 > MAX_BYTES {
            return Err(fail("a schedule file may be 64 MiB at most".into()));
        }
        Self::from_json(&text, topology).map_err(|flaw| fail(flaw.0))
    }

    /// [Checks](Self::check) it too. Without `forwards`, it is routed as on empty cards.
    pub fn from_json(text: &str, topology: &Topology) -> Result<Self, Flaw> {
        let (text, syntax) = (
            text.trim_start_matches('\u{feff}'),
            |error: serde_json::Error| Flaw(error.to_string()),
        );
        match serde_json::from_str::<Versioned>(text)
            .map_err(syntax)?
            .version
        {
            Some(VERSION) => {}
            Some(other) => {
                return Err(Flaw(format!(
                    "the file has version {other}, and this netfold reads version {VERSION}"
                )));
            }
            None => return Err(Flaw(format!("add \"version\": {VERSION}"))),
        }
        let document: Document = serde_json::from_str(text).map_err(syntax)?;
        if document.members.is_empty() || document.cells.len() > MAX_CELLS {
            return Err(Flaw(format!(
                "a schedule has at least one member, and at most {MAX_CELLS} cells"
            )));
        }
        let mut schedule = Names::new(&document, topology)?.resolve(&document)?;
        if document.forwards.is_none() {
            schedule.route(topology, &Room::new(topology))?;
        }
        schedule.check(topology, Fold::All).map(|()| schedule)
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
                ports: ports.clone(),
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

struct Names<'a> {
    topology: &'a Topology,
    senders: HashMap<&'a str, Sender>,
    hosts: HashMap<&'a str, usize>,
    nodes: HashMap<&'a str, usize>,
}

/// `user` is the entry that gives the name.
fn find<T: Copy>(names: &HashMap<&str, T>, kind: &str, name: &str, user: &str) -> Result<T, Flaw> {
    (names.get(name).copied())
        .ok_or_else(|| Flaw(format!("{user}: there is no {kind} named {name:?}")))
}

impl<'a> Names<'a> {
    fn new(document: &'a Document, topology: &'a Topology) -> Result<Self, Flaw> {
        let members = document
            .members
            .iter()
            .map(|member| &member.name)
            .zip((0..).map(Sender::Member));
        let cells = document
            .cells
            .iter()
            .map(|cell| &cell.name)
            .zip((0..).map(Sender::Cell));
        let mut senders = HashMap::new();
        for (name, sender) in members.chain(cells) {
            if name.len() > 200 || name.contains(char::is_control) {
                return Err(Flaw(format!(
                    "{name:.60?} is not a name: use up to 200 bytes, on one line"
                )));
            }
            if senders.insert(name.as_str(), sender).is_some() {
                return Err(Flaw(format!("`{name}` is named twice: rename one")));
            }
        }
        Ok(Self {
            topology,
            senders,
            hosts: topology
                .hosts()
                .iter()
                .map(|host| host.name.as_str())
                .zip(0..)
                .collect(),
            nodes: (0..topology.nodes())
                .map(|node| (topology.name(node), node))
                .collect(),
        })
    }

    fn resolve(&self, document: &Document) -> Result<Schedule, Flaw> {
        let (mut schedule, mut seated) = (Schedule::default(), HashSet::new());
        for MemberEntry { name, host, result } in &document.members {
            let user = format!("member `{name}`");
            let host = find(&self.hosts, "host in this --topology", host, &user)?;
            if !seated.insert(host) {
                return Err(Flaw(format!(
                    "{user}: its host has a member already, and can have only one"
                )));
            }
            let result = self.sender(result, &user)?.cell();
            let result =
                result.ok_or_else(|| Flaw(format!("{user}: its result must be a cell")))?;
            schedule.members.push(Member { host, result });
        }
        for cell in &document.cells {
            schedule.cells.push(self.cell(cell)?);
        }
        for entry in document.forwards.iter().flatten() {
            let user = format!("a forward of {:?}", entry.sender);
            let ((Some(node), None) | (None, Some(node))) = (&entry.card, &entry.switch) else {
                return Err(Flaw(format!("{user}: give it a `card` or a `switch`")));
            };
            schedule.forwards.push(Forward {
                node: find(
                    &self.nodes,
                    "card or switch in this --topology",
                    node,
                    &user,
                )?,
                sender: self.sender(&entry.sender, &user)?,
                ports: entry.ports.clone(),
            });
        }
        schedule.names.extend(
            self.senders
                .iter()
                .map(|(&name, &sender)| (sender, name.into())),
        );
        Ok(schedule)
    }

    fn sender(&self, name: &str, user: &str) -> Result<Sender, Flaw> {
        find(&self.senders, "member or cell", name, user)
    }

    fn cell(&self, CellEntry { name, card, inputs }: &CellEntry) -> Result<Cell, Flaw> {
        let user = format!("cell `{name}`");
        let card = match self.hosts.get(card.as_str()) {
            Some(&host) => self.topology.hosts()[host].port.node,
            None => find(&self.nodes, "card or host in this --topology", card, &user)?,
        };
        if !self.topology.is_card(card) {
            return Err(Flaw(format!(
                "{user}: a switch cannot fold, so put it on a card"
            )));
        }
        let sender = |name: &String| self.sender(name, &user);
        let input = |entry: &InputEntry| {
            Ok(Input {
                sender: sender(&entry.sender)?,
                or: entry.or.iter().map(sender).collect::<Result<_, _>>()?,
                fold: entry.fold.unwrap_or(true),
                answer: entry.answer.as_ref().map(sender).transpose()?,
            })
        };
        let inputs = inputs.iter().map(input).collect::<Result<_, _>>()?;
        Ok(Cell { card, inputs })
    }
}
