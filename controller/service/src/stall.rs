//! Reads from the cards' slots why a round has no result.

use std::collections::{BTreeSet, HashMap, HashSet};

use netfold_planning::schedule::{RouteNode, RouteTree, Sender};
use netfold_planning::topology::{Peer, Port};
use netfold_planning::{Allocator, Topology};
use netfold_wire::control::{MAX_STALL_CAUSES, StallCause};
use netfold_wire::registers::Registers;
use netfold_wire::tables::Slot;

use crate::card;
use crate::cards::Cards;
use crate::fabric::Installed;

/// What the controller knows of a member.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Doing {
    Awaiting(u32),
    /// It has not said that it waits.
    Other,
    /// None of its ranks holds the group.
    Gone,
}

/// One look at one group. Each slot is read once, however many members wait.
pub struct Inquiry<'a, R> {
    pub topology: &'a Topology,
    pub room: &'a Allocator,
    pub cards: &'a mut Cards<R>,
    pub group: &'a Installed,
    /// By member.
    pub doing: &'a [Doing],
    /// Why the group could not be taken round the links that are down.
    pub stuck: Option<&'a str>,
    pub seen: Seen,
}

#[derive(Default)]
pub struct Seen {
    slots: HashMap<(usize, u32), Result<Slot, StallCause>>,
    reach: Option<Vec<RouteTree>>,
}

/// What keeps one member waiting, and the ports by which frames leave but do not arrive.
#[derive(Default)]
pub struct Causes {
    pub findings: Vec<StallCause>,
    pub suspects: BTreeSet<Port>,
}

impl<R: Registers> Inquiry<'_, R> {
    /// Follows missing inputs down from the result that `asker` awaits.
    pub fn explain(&mut self, asker: usize, round: u32) -> Causes {
        let (schedule, mut causes) = (&self.group.schedule, Causes::default());
        let (member, mut visited) = (schedule.members[asker], HashSet::new());
        let mut wanted = vec![(member.result, RouteNode::Host(member.host))];
        while let Some((cell, by)) = wanted.pop()
            && causes.findings.len() < MAX_STALL_CAUSES
        {
            let slot = match self.slot(cell, round) {
                Ok(slot) => slot,
                Err(finding) => {
                    causes.findings.push(finding);
                    continue;
                }
            };
            let has = |input: usize| slot.round == round && slot.present >> input & 1 == 1;
            let inputs = schedule.cells[cell].inputs.iter().enumerate();
            let missing = Vec::from_iter(inputs.filter(|input| !has(input.0)));
            if missing.is_empty() {
                self.lost(Sender::Cell(cell), by, round, &mut causes);
            }
            let here = RouteNode::Node(schedule.cells[cell].card);
            for sender in missing.into_iter().map(|(_, input)| input.sender) {
                let member = match sender {
                    Sender::Member(member) => member,
                    Sender::Cell(source) => {
                        wanted.extend(visited.insert(source).then_some((source, here)));
                        continue;
                    }
                };
                let host = schedule.members[member].host;
                let (what, fault) = match self.doing[member] {
                    Doing::Awaiting(same) if same == round => {
                        self.lost(sender, here, round, &mut causes);
                        continue;
                    }
                    // It is told what holds its own round up.
                    Doing::Awaiting(_) => continue,
                    Doing::Other => ("is late", false),
                    Doing::Gone => ("has died, or has left the communicator", true),
                };
                causes.findings.push(self.about(host, what, fault));
            }
        }
        causes
            .findings
            .sort_by(|a, b| (b.fault, a.host, &a.message).cmp(&(a.fault, b.host, &b.message)));
        causes.findings.dedup();
        causes
    }

    fn slot(&mut self, cell: usize, round: u32) -> Result<Slot, StallCause> {
        let (placement, doing) = (&self.group.placement, self.doing);
        let (index, slot) = placement.slot(cell, round);
        let read = || {
            let rule = placement.rules[&index][0];
            let found = self.cards.with(index, |card| {
                Ok((card::rule(card, rule.index())?, card::slot(card, slot)?))
            });
            let (message, fault) = match found {
                Ok((found, slot)) if found.is_some_and(|f| f.group == rule.group) => {
                    return Ok(slot);
                }
                Ok(_) => {
                    let name = self.topology.name(index);
                    (
                        format!("card {name} has lost its rules: it was reset or reloaded"),
                        true,
                    )
                }
                // The card may work without its agent, so a late rank may be the only cause.
                Err(error) => {
                    let all_wait = doing.iter().all(|doing| *doing != Doing::Other);
                    (format!("no slot can be read from {error}"), all_wait)
                }
            };
            Err(StallCause {
                host: None,
                message,
                fault,
            })
        };
        self.seen
            .slots
            .entry((cell, round))
            .or_insert_with(read)
            .clone()
    }

    /// A sender's frame exists, but has not reached `stop`.
    fn lost(&mut self, sender: Sender, stop: RouteNode, round: u32, causes: &mut Causes) {
        let (topology, schedule) = (self.topology, &self.group.schedule);
        let reach =
            (self.seen.reach).get_or_insert_with(|| schedule.reach(topology).unwrap_or_default());
        let way = reach
            .get(schedule.index(sender))
            .map(|reach| reach.path_to(stop));
        let way = way.unwrap_or_default();
        causes.suspects.extend(&way);

        let from = topology.name(schedule.origin(topology, sender));
        let link = |host: usize| topology.end(Peer::Port(topology.hosts()[host].port));
        let general = |message, fault| StallCause {
            host: None,
            message,
            fault,
        };
        let finding = match (
            way.iter().find(|&&port| !self.room.is_up(port)),
            sender,
            stop,
        ) {
            (Some(&port), ..) => {
                let stuck = self
                    .stuck
                    .map(|why| format!(", and the group cannot go round: {why}"));
                general(self.outage(port) + &stuck.unwrap_or_default(), true)
            }
            (None, _, RouteNode::Host(host)) => {
                let what = format!(
                    "gets no result, though card {from} has it (its link is to {})",
                    link(host)
                );
                self.about(host, &what, true)
            }
            (None, Sender::Member(member), RouteNode::Node(to)) => {
                let (host, to) = (schedule.members[member].host, topology.name(to));
                let what = format!(
                    "is sending, but its frames do not reach card {to} (its link is to {})",
                    link(host)
                );
                self.about(host, &what, true)
            }
            (None, Sender::Cell(_), RouteNode::Node(to)) => general(
                format!(
                    "frames of card {from} do not reach card {}",
                    topology.name(to)
                ),
                self.is_resent(sender, round),
            ),
        };
        causes.findings.push(finding);
    }

    /// If no member behind a cell waits, its frame may merely have been lost once.
    fn is_resent(&self, sender: Sender, round: u32) -> bool {
        let (mut behind, mut visited) = (vec![sender], HashSet::new());
        while let Some(sender) = behind.pop() {
            match sender {
                Sender::Member(member) if self.doing[member] == Doing::Awaiting(round) => {
                    return true;
                }
                Sender::Cell(cell) if visited.insert(cell) => {
                    behind.extend(self.group.schedule.cells[cell].senders())
                }
                _ => {}
            }
        }
        false
    }

    fn outage(&self, port: Port) -> String {
        let topology = self.topology;
        let far = topology
            .neighbours(port.node)
            .find(|link| link.0 == port.number);
        let is_cut_off = |&node: &usize| {
            !topology.is_card(node)
                && topology
                    .neighbours(node)
                    .all(|link| !self.room.is_up(link.1))
        };
        match [port]
            .iter()
            .chain(far.iter().map(|link| &link.1))
            .map(|end| end.node)
            .find(is_cut_off)
        {
            Some(node) => format!(
                "switch {} is down, or has lost the controller",
                topology.name(node)
            ),
            None => format!("the link {} is dead", topology.link(port)),
        }
    }

    fn about(&self, host: usize, what: &str, fault: bool) -> StallCause {
        StallCause {
            host: Some(host as u32),
            message: format!("host {} {what}", self.topology.hosts()[host].name),
            fault,
        }
    }
}
