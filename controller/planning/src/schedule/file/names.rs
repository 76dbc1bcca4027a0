//! Resolves the names in a schedule file to its own members and cells, and to the topology's hosts and nodes.

use std::collections::{HashMap, HashSet};

use netfold_wire::registers::DMA_PORT;
use serde_json::value::RawValue;

use super::{CellEntry, Document, Entry, ForwardEntry, InputEntry, MemberEntry};
use crate::schedule::{Cell, Forward, Input, Member, Schedule, ScheduleError, Sender};
use crate::{Topology, text};

pub(super) struct Names<'a> {
    topology: &'a Topology,
    senders: HashMap<&'a str, Sender>,
    hosts: HashMap<&'a str, usize>,
    nodes: HashMap<&'a str, usize>,
    members: usize,
    stripes: usize,
}

/// `user` describes the entry that refers to the name, for the error message.
fn find<T: Copy>(
    names: &HashMap<&str, T>,
    kind: &str,
    name: &str,
    user: &str,
) -> Result<T, String> {
    names.get(name).copied().ok_or_else(|| {
        let meant = text::find_ignoring_case(names.keys().copied(), name);
        let hint = meant.map_or(String::new(), |meant| format!(": write `{meant}`"));
        format!("{user}: there is no {kind} named {name:?}{hint}")
    })
}

impl<'a> Names<'a> {
    pub fn new(document: &'a Document, topology: &'a Topology) -> Result<Self, ScheduleError> {
        let members = document.members.iter().map(|member| &member.name);
        let members = members.zip((0..).map(Sender::Member));
        let cells = document.cells.iter().map(|cell| &cell.name);
        let cells = cells.zip((0..).map(Sender::Cell));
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
        let hosts = topology.hosts().iter().map(|host| host.name.as_str());
        let nodes = (0..topology.nodes()).map(|node| topology.name(node));
        Ok(Self {
            topology,
            senders,
            hosts: hosts.zip(0..).collect(),
            nodes: nodes.zip(0..).collect(),
            members: document.members.len(),
            stripes: document.stripes(),
        })
    }

    pub fn resolve(&self, document: &Document) -> Result<Schedule, ScheduleError> {
        let (mut schedule, mut used_hosts) = (Schedule::default(), HashSet::new());
        let at = |entry| move |message| ScheduleError::new(message).at(entry);
        for (entry, sender) in document.members.iter().zip((0..).map(Sender::Member)) {
            let member = self.member(entry, &mut used_hosts);
            let member = member.map_err(at(Entry::Sender(sender)))?;
            schedule.members.push(member);
        }
        schedule.members = schedule.members.repeat(self.stripes);
        for (entry, sender) in document.cells.iter().zip((0..).map(Sender::Cell)) {
            let cell = self.cell(entry).map_err(at(Entry::Sender(sender)))?;
            schedule.cells.push(cell);
        }
        for (index, entry) in document.forwards.iter().flatten().enumerate() {
            let forward = self.forward(entry).map_err(at(Entry::Forward(index)))?;
            schedule.forwards.push(forward);
        }
        for (&name, &sender) in &self.senders {
            let stripes = if sender.cell().is_some() {
                1
            } else {
                self.stripes
            };
            let senders = (0..stripes).map(|stripe| self.in_stripe(sender, stripe));
            schedule
                .names
                .extend(senders.map(|sender| (sender, name.into())));
        }
        Ok(schedule)
    }

    fn member(
        &self,
        MemberEntry { name, host, result }: &MemberEntry,
        used_hosts: &mut HashSet<usize>,
    ) -> Result<Member, String> {
        let user = format!("member `{name}`");
        let host = find(&self.hosts, "host in this --topology", host, &user)?;
        if !used_hosts.insert(host) {
            return Err(format!(
                "{user}: its host has a member already, and can have only one"
            ));
        }
        let result = self.sender(result, &user)?.cell();
        let result = result.ok_or_else(|| format!("{user}: its result must be a cell"))?;
        Ok(Member { host, result })
    }

    fn forward(&self, entry: &ForwardEntry) -> Result<Forward, String> {
        let user = format!("a forward of {:?}", entry.sender);
        let ((Some(node), None) | (None, Some(node))) = (&entry.card, &entry.switch) else {
            return Err(format!("{user}: give it a `card` or a `switch`"));
        };
        let node = find(
            &self.nodes,
            "card or switch in this --topology",
            node,
            &user,
        )?;
        let number = |port: &RawValue| {
            let is_dma = |name: String| name.eq_ignore_ascii_case("dma");
            if entry.card.is_some() && serde_json::from_str(port.get()).is_ok_and(is_dma) {
                return Ok(DMA_PORT.into());
            }
            let found = port
                .get()
                .parse()
                .ok()
                .and_then(|number| self.topology.numbered_port(node, number));
            found.map(|port| port.number).ok_or_else(|| {
                format!("{user}: {port} is not a port: give its number, or on a card \"dma\"")
            })
        };
        Ok(Forward {
            node,
            sender: self.striped_sender(&entry.sender, entry.stripe, &user)?,
            ports: entry
                .ports
                .iter()
                .map(|port| number(port))
                .collect::<Result<_, _>>()?,
        })
    }

    fn sender(&self, name: &str, user: &str) -> Result<Sender, String> {
        find(&self.senders, "member or cell", name, user)
    }

    fn in_stripe(&self, sender: Sender, stripe: usize) -> Sender {
        match sender {
            Sender::Member(member) => Sender::Member(stripe * self.members + member),
            cell => cell,
        }
    }

    /// A cell, or a member as it sends in the `stripe` of the entry that names it.
    fn striped_sender(
        &self,
        name: &str,
        stripe: Option<usize>,
        user: &str,
    ) -> Result<Sender, String> {
        let (sender, last) = (self.sender(name, user)?, self.stripes - 1);
        match stripe {
            Some(stripe) if stripe > 0 && last == 0 => Err(format!(
                "{user}: there is no stripe {stripe}: give the schedule 2 `stripes` or more"
            )),
            Some(stripe) if stripe > last => Err(format!(
                "{user}: there is no stripe {stripe}: give 0 to {last}"
            )),
            None if last > 0 && sender.cell().is_none() => Err(format!(
                "{user}: `{name}` is a member, so give a `stripe` from 0 to {last}"
            )),
            _ => Ok(self.in_stripe(sender, stripe.unwrap_or(0))),
        }
    }

    fn cell(&self, entry: &CellEntry) -> Result<Cell, String> {
        let CellEntry {
            name,
            card,
            stripe,
            inputs,
        } = entry;
        let user = format!("cell `{name}`");
        let card = match self.hosts.get(card.as_str()) {
            Some(&host) => self.topology.hosts()[host].port.node,
            None => find(&self.nodes, "card or host in this --topology", card, &user)?,
        };
        if !self.topology.is_card(card) {
            let what = match self.hosts.contains_key(entry.card.as_str()) {
                true => format!(
                    "host `{}` is cabled to a switch and has no card, so name a card",
                    entry.card
                ),
                false => "a switch cannot fold, so put it on a card".into(),
            };
            return Err(format!("{user}: {what}"));
        }
        let sender = |name: &String| self.striped_sender(name, *stripe, &user);
        let input = |entry: &InputEntry| {
            Ok(Input {
                sender: sender(&entry.sender)?,
                or: entry.or.iter().map(sender).collect::<Result<_, _>>()?,
                fold: entry.fold.unwrap_or(true),
                answer: entry.answer.as_ref().map(sender).transpose()?,
            })
        };
        let inputs = inputs.iter().map(input).collect::<Result<_, String>>()?;
        Ok(Cell { card, inputs })
    }
}
