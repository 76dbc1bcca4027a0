//! Follows each sender's frames through the forwards.

use std::collections::HashMap;

use super::{Entry, Schedule, ScheduleError, Sender};
use crate::Topology;
use crate::topology::{Peer, Port};

/// Where a frame arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RouteNode {
    Node(usize),
    Host(usize),
}

/// All that one sender's frames reach, as a tree. Each stop is after the one that it comes from.
#[derive(Clone, Debug, Default)]
pub struct RouteTree {
    /// With the place of the stop before it, and the port there. The first has neither.
    pub stops: Vec<(RouteNode, Option<(usize, Port)>)>,
    /// Each stop's place, and how many links lead to it.
    pub places: HashMap<RouteNode, (usize, u32)>,
}

impl RouteTree {
    /// The ports that a frame leaves by on its way to a stop, the last first.
    pub fn path_to(&self, stop: RouteNode) -> Vec<Port> {
        let last = self
            .places
            .get(&stop)
            .and_then(|place| self.stops[place.0].1);
        let steps = std::iter::successors(last, |&(before, _)| self.stops[before].1);
        steps.map(|(_, port)| port).collect()
    }
}

impl Schedule {
    /// For each of [`Self::senders`]. Fails if a frame loops, or does not get where it is needed.
    pub fn reach(&self, topology: &Topology) -> Result<Vec<RouteTree>, ScheduleError> {
        let mut rules = HashMap::new();
        for forward in &self.forwards {
            if rules
                .insert((forward.sender, forward.node), &forward.ports)
                .is_some()
            {
                return Err(self.rule_flaw(
                    topology,
                    forward.sender,
                    forward.node,
                    "is given twice: join their ports",
                ));
            }
        }
        let mut all = Vec::new();
        for sender in self.senders() {
            let (mut reach, mut place) = (RouteTree::default(), 0);
            let origin = RouteNode::Node(self.origin(topology, sender));
            reach.stops.push((origin, None));
            reach.places.insert(origin, (0, 0));
            while let Some(&(stop, _)) = reach.stops.get(place) {
                if let RouteNode::Node(node) = stop {
                    let depth = reach.places[&stop].1 + 1;
                    for &number in rules.remove(&(sender, node)).into_iter().flatten() {
                        let flaw = |what: String| self.rule_flaw(topology, sender, node, &what);
                        let port = Port { node, number };
                        let (next, name) = match topology.peer(port) {
                            Some(Peer::Host(host)) => {
                                (RouteNode::Host(host), &*topology.hosts()[host].name)
                            }
                            Some(Peer::Port(far)) => {
                                (RouteNode::Node(far.node), topology.name(far.node))
                            }
                            None => {
                                return Err(flaw(format!(
                                    "names port {number}, which has no cable"
                                )));
                            }
                        };
                        if reach
                            .places
                            .insert(next, (reach.stops.len(), depth))
                            .is_some()
                        {
                            return Err(flaw(format!(
                                "makes a loop: {name} has that frame already"
                            )));
                        }
                        reach.stops.push((next, Some((place, port))));
                    }
                }
                place += 1;
            }
            all.push(reach);
        }
        if let Some(&(sender, node)) = rules.keys().min() {
            return Err(self.rule_flaw(
                topology,
                sender,
                node,
                "is never reached by that sender's frames",
            ));
        }
        self.check_arrivals(topology, &all).map(|()| all)
    }

    fn check_arrivals(
        &self,
        topology: &Topology,
        reach: &[RouteTree],
    ) -> Result<(), ScheduleError> {
        let misses = |sender, stop| !reach[self.index(sender)].places.contains_key(&stop);
        for (index, cell) in self.cells.iter().enumerate() {
            if let Some(sender) = cell
                .senders()
                .find(|&sender| misses(sender, RouteNode::Node(cell.card)))
            {
                let (sender, card) = (self.name(sender), topology.name(cell.card));
                return Err(self.cell_flaw(
                    index,
                    format!("never gets `{sender}`: no forward takes it to {card}"),
                ));
            }
        }
        match self
            .members
            .iter()
            .find(|m| misses(Sender::Cell(m.result), RouteNode::Host(m.host)))
        {
            Some(member) => Err(ScheduleError::new(format!(
                "no forward takes cell `{}` to host {}, whose result it is",
                self.name(Sender::Cell(member.result)),
                topology.hosts()[member.host].name
            ))
            .at(Entry::Sender(Sender::Cell(member.result)))),
            None => Ok(()),
        }
    }

    fn rule_flaw(
        &self,
        topology: &Topology,
        sender: Sender,
        node: usize,
        what: &str,
    ) -> ScheduleError {
        let mut forwards = self.forwards.iter();
        ScheduleError {
            message: format!(
                "the forward of `{}` on {} {what}",
                self.name(sender),
                topology.name(node)
            ),
            entry: (forwards.rposition(|one| (one.sender, one.node) == (sender, node)))
                .map(Entry::Forward),
        }
    }

    /// The most cards and switches on the way from a member's frame to a result.
    pub fn hops(&self, reach: &[RouteTree]) -> Result<u32, ScheduleError> {
        let mut before = vec![0; reach.len()];
        let arrival = |before: &[u32], sender, stop| {
            let index = self.index(sender);
            before[index] + reach[index].places[&stop].1
        };
        for index in self.order()? {
            let cell = &self.cells[index];
            let first = |input: &super::Input| {
                input
                    .senders()
                    .map(|s| arrival(&before, s, RouteNode::Node(cell.card)))
                    .min()
            };
            before[self.index(Sender::Cell(index))] =
                cell.inputs.iter().filter_map(first).max().unwrap_or(0);
        }
        let results = self
            .members
            .iter()
            .map(|m| arrival(&before, Sender::Cell(m.result), RouteNode::Host(m.host)));
        Ok(results.max().unwrap_or(1))
    }
}
