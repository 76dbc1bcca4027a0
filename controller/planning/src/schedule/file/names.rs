//! Looks up the names of a schedule file in itself and in the topology.

use std::collections::{HashMap, HashSet};

use netfold_wire::registers::DMA_PORT;
use serde_json::Value;

use super::{CellEntry, Document, Entry, ForwardEntry, InputEntry, MemberEntry};
use crate::schedule::{Cell, Forward, Input, Member, Schedule, ScheduleError, Sender};
use crate::{Topology, text};

pub(super) struct Names<'a> {
    topology: &'a Topology,
    senders: HashMap<&'a str, Sender>,
    hosts: HashMap<&'a str, usize>,
    nodes: HashMap<&'a str, usize>,
}

/// `user` is the entry that gives the name.
fn find<T: Copy>(
    names: &HashMap<&str, T>,
    kind: &str,
    name: &str,
    user: &str,
) -> Result<T, ScheduleError> {
    names.get(name).copied().ok_or_else(|| {
        let meant = text::alike(names.keys().copied(), name);
        let mend = meant.map_or(String::new(), |meant| format!(": write `{meant}`"));
        ScheduleError::new(format!("{user}: there is no {kind} named {name:?}{mend}"))
    })
}

impl<'a> Names<'a> {
    pub fn new(document: &'a Document, topology: &'a Topology) -> Result<Self, ScheduleError> {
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
            let refuse = |message| Err(ScheduleError::new(message).at(Entry::Sender(sender)));
            if name.len() > 200 || name.contains(char::is_control) {
                let start = format!("{name:.60}");
                return refuse(format!(
                    "{start:?} is not a name: use up to 200 bytes, on one line"
                ));
            }
            if senders.insert(name.as_str(), sender).is_some() {
                return refuse(format!("`{name}` is named twice: rename one"));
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

    pub fn resolve(&self, document: &Document) -> Result<Schedule, ScheduleError> {
        let (mut schedule, mut seated) = (Schedule::default(), HashSet::new());
        let at = |entry| move |flaw: ScheduleError| flaw.at(entry);
        for (index, entry) in document.members.iter().enumerate() {
            let member = self.member(entry, &mut seated);
            schedule
                .members
                .push(member.map_err(at(Entry::Sender(Sender::Member(index))))?);
        }
        for (index, entry) in document.cells.iter().enumerate() {
            schedule.cells.push(
                self.cell(entry)
                    .map_err(at(Entry::Sender(Sender::Cell(index))))?,
            );
        }
        for (index, entry) in document.forwards.iter().flatten().enumerate() {
            schedule
                .forwards
                .push(self.forward(entry).map_err(at(Entry::Forward(index)))?);
        }
        schedule.names.extend(
            self.senders
                .iter()
                .map(|(&name, &sender)| (sender, name.into())),
        );
        Ok(schedule)
    }

    fn member(
        &self,
        MemberEntry { name, host, result }: &MemberEntry,
        seated: &mut HashSet<usize>,
    ) -> Result<Member, ScheduleError> {
        let user = format!("member `{name}`");
        let host = find(&self.hosts, "host in this --topology", host, &user)?;
        if !seated.insert(host) {
            return Err(ScheduleError::new(format!(
                "{user}: its host has a member already, and can have only one"
            )));
        }
        let result = self.sender(result, &user)?.cell();
        let result = result
            .ok_or_else(|| ScheduleError::new(format!("{user}: its result must be a cell")))?;
        Ok(Member { host, result })
    }

    fn forward(&self, entry: &ForwardEntry) -> Result<Forward, ScheduleError> {
        let user = format!("a forward of {:?}", entry.sender);
        let ((Some(node), None) | (None, Some(node))) = (&entry.card, &entry.switch) else {
            return Err(ScheduleError::new(format!(
                "{user}: give it a `card` or a `switch`"
            )));
        };
        let number = |port: &Value| {
            let is_dma = port
                .as_str()
                .is_some_and(|name| name.eq_ignore_ascii_case("dma"));
            let number = if is_dma && entry.card.is_some() {
                Some(DMA_PORT.into())
            } else {
                port.as_u64()
            };
            (number.and_then(|number| number.try_into().ok())).ok_or_else(|| {
                ScheduleError::new(format!(
                    "{user}: {port} is not a port: give its number, or on a card \"dma\""
                ))
            })
        };
        Ok(Forward {
            node: find(
                &self.nodes,
                "card or switch in this --topology",
                node,
                &user,
            )?,
            sender: self.sender(&entry.sender, &user)?,
            ports: entry.ports.iter().map(number).collect::<Result<_, _>>()?,
        })
    }

    fn sender(&self, name: &str, user: &str) -> Result<Sender, ScheduleError> {
        find(&self.senders, "member or cell", name, user)
    }

    fn cell(&self, CellEntry { name, card, inputs }: &CellEntry) -> Result<Cell, ScheduleError> {
        let user = format!("cell `{name}`");
        let card = match self.hosts.get(card.as_str()) {
            Some(&host) => self.topology.hosts()[host].port.node,
            None => find(&self.nodes, "card or host in this --topology", card, &user)?,
        };
        if !self.topology.is_card(card) {
            return Err(ScheduleError::new(format!(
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
