//! Follows each sender's frames through the forwards.

use std::collections::HashMap;

use super::{Entry, Forward, Schedule, ScheduleError, Sender};
use crate::Topology;
use crate::topology::{Peer, Port};

type HopsAndFolds = (u32, u32);

/// Where a frame arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RouteNode {
    Node(usize),
    Host(usize),
}

impl RouteNode {
    pub(super) fn name(self, topology: &Topology) -> &str {
        match self {
            Self::Node(node) => topology.name(node),
            Self::Host(host) => &topology.hosts()[host].name,
        }
    }
}

/// The tree of nodes and hosts that one sender's frames reach. Each node is listed after its parent.
#[derive(Clone, Debug, Default)]
pub struct RouteTree {
    /// Each node, with its parent's index and the port by which frames leave the parent. The root has neither.
    pub stops: Vec<(RouteNode, Option<(usize, Port)>)>,
    /// Each node's index in `stops`, and its distance from the root in links.
    pub places: HashMap<RouteNode, (usize, u32)>,
}

impl RouteTree {
    /// The ports that a frame leaves by on its way to `stop`, the last port first.
    pub fn path_to(&self, stop: RouteNode) -> Vec<Port> {
        let place = self.places.get(&stop);
        let last = place.and_then(|place| self.stops[place.0].1);
        let steps = std::iter::successors(last, |&(before, _)| self.stops[before].1);
        steps.map(|(_, port)| port).collect()
    }
}

impl Schedule {
    /// The route tree of each of [`Self::senders`]. Fails if a frame loops, or does not get where it is needed.
    pub fn route_trees(&self, topology: &Topology) -> Result<Vec<RouteTree>, ScheduleError> {
        let mut rules = HashMap::new();
        for forward in &self.forwards {
            let key = (forward.sender, forward.node);
            if rules.insert(key, &forward.ports).is_some() {
                return Err(self.forward_error(topology, key, "is given twice: join their ports"));
            }
        }
        let mut trees = Vec::new();
        for sender in self.senders() {
            trees.push(self.route_tree(topology, sender, &mut rules)?);
        }
        if let Some(&key) = rules.keys().min() {
            return Err(self.forward_error(
                topology,
                key,
                "is never reached by that sender's frames",
            ));
        }
        self.check_plain_switch(topology)?;
        self.check_arrivals(topology, &trees).map(|()| trees)
    }

    /// A frame has one destination address, and cards join no multicast group.
    fn check_plain_switch(&self, topology: &Topology) -> Result<(), ScheduleError> {
        let is_mixed = |forward: &&Forward| {
            let mut cards = forward
                .egress()
                .filter_map(|port| topology.attached_port(port));
            forward.ports.len() > 1 && cards.next().is_some()
        };
        self.forwards.iter().find(is_mixed).map_or(Ok(()), |forward| {
            let what = "goes to a card and elsewhere too: a plain switch takes a frame to one card, or to hosts";
            Err(self.forward_error(topology, (forward.sender, forward.node), what))
        })
    }

    /// Follows one sender's frames, and removes the forwards that they pass from `rules`.
    fn route_tree(
        &self,
        topology: &Topology,
        sender: Sender,
        rules: &mut HashMap<(Sender, usize), &Vec<u16>>,
    ) -> Result<RouteTree, ScheduleError> {
        let origin = RouteNode::Node(self.origin(topology, sender));
        let (mut stops, mut places) = (vec![(origin, None)], HashMap::from([(origin, (0, 0))]));
        let mut index = 0;
        while let Some(&(stop, _)) = stops.get(index) {
            if let RouteNode::Node(node) = stop {
                let depth = places[&stop].1 + 1;
                let fail = |what: String| Err(self.forward_error(topology, (sender, node), &what));
                for &number in rules.remove(&(sender, node)).into_iter().flatten() {
                    let port = Port { node, number };
                    let next = match topology.peer(port) {
                        Some(Peer::Host(host)) => RouteNode::Host(host),
                        Some(Peer::Port(far)) => RouteNode::Node(far.node),
                        None => return fail(format!("names port {number}, which has no cable")),
                    };
                    if places.insert(next, (stops.len(), depth)).is_some() {
                        let name = next.name(topology);
                        return fail(format!("makes a loop: {name} has that frame already"));
                    }
                    stops.push((next, Some((index, port))));
                }
            }
            index += 1;
        }
        Ok(RouteTree { stops, places })
    }

    fn check_arrivals(
        &self,
        topology: &Topology,
        trees: &[RouteTree],
    ) -> Result<(), ScheduleError> {
        let misses = |sender, stop| !trees[self.index(sender)].places.contains_key(&stop);
        for (index, cell) in self.cells.iter().enumerate() {
            let card = RouteNode::Node(cell.card);
            if let Some(sender) = cell.senders().find(|&sender| misses(sender, card)) {
                let (sender, card) = (self.name(sender), card.name(topology));
                let what = format!("never gets `{sender}`: no forward takes it to {card}");
                return Err(self.cell_error(index, what));
            }
        }
        for member in &self.members {
            let (result, host) = (Sender::Cell(member.result), RouteNode::Host(member.host));
            if misses(result, host) {
                let (cell, host) = (self.name(result), host.name(topology));
                let message =
                    format!("no forward takes cell `{cell}` to host {host}, whose result it is");
                return Err(ScheduleError::new(message).at(Entry::Sender(result)));
            }
        }
        Ok(())
    }

    /// An error in the forward whose sender and node are `key`.
    fn forward_error(
        &self,
        topology: &Topology,
        key: (Sender, usize),
        what: &str,
    ) -> ScheduleError {
        let (sender, node) = (self.name(key.0), topology.name(key.1));
        let index = (self.forwards.iter()).rposition(|f| (f.sender, f.node) == key);
        ScheduleError {
            message: format!("the forward of `{sender}` on {node} {what}"),
            entry: index.map(Entry::Forward),
        }
    }

    /// The most cards and switches on the way from a member's frame to a result.
    pub fn hops(&self, trees: &[RouteTree]) -> Result<u32, ScheduleError> {
        let (paths, _) = self.longest_paths(trees, |_| true)?;
        Ok(paths.iter().map(|path| path.0).max().unwrap_or(1))
    }

    /// Follows the inputs of the members that `is_source` picks. Returns, for each member, the most hops and the folds
    /// on their way to its result. Also returns, for each sender, whether its frames hold any of those inputs.
    pub(crate) fn longest_paths(
        &self,
        trees: &[RouteTree],
        is_source: impl Fn(usize) -> bool,
    ) -> Result<(Vec<HopsAndFolds>, Vec<bool>), ScheduleError> {
        self.longest_paths_by(trees, is_source, |tree, stop| tree.places[&stop].1)
    }

    /// As [`Self::longest_paths`], with `length` in place of the hops from a tree's root to a stop.
    pub(crate) fn longest_paths_by(
        &self,
        trees: &[RouteTree],
        is_source: impl Fn(usize) -> bool,
        length: impl Fn(&RouteTree, RouteNode) -> u32,
    ) -> Result<(Vec<HopsAndFolds>, Vec<bool>), ScheduleError> {
        let sources = (0..trees.len()).map(|index| index < self.members.len() && is_source(index));
        let mut before = Vec::from_iter(sources.map(|is_source| is_source.then_some((0, 0))));
        let arrival = |before: &[Option<HopsAndFolds>], sender, stop| {
            let index = self.index(sender);
            let (hops, folds) = before[index]?;
            Some((hops.saturating_add(length(&trees[index], stop)), folds))
        };
        for index in self.topological_order()? {
            let cell = &self.cells[index];
            let at_card = |sender| arrival(&before, sender, RouteNode::Node(cell.card));
            let first = |input: &super::Input| input.senders().filter_map(at_card).min();
            let last = cell.inputs.iter().filter_map(first).max();
            before[self.index(Sender::Cell(index))] = last.map(|(hops, folds)| (hops, folds + 1));
        }
        let result = |member: &super::Member| {
            arrival(
                &before,
                Sender::Cell(member.result),
                RouteNode::Host(member.host),
            )
        };
        let paths = self
            .members
            .iter()
            .map(|member| result(member).unwrap_or_default());
        Ok((
            paths.collect(),
            before.iter().map(Option::is_some).collect(),
        ))
    }
}
