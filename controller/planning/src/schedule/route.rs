//! Finds the forwards that take each sender's frames to all that need them.
//!
//! Every route is a shortest path. Of several, a sender takes a path that its frames are on already, or else the path
//! that the fewest other senders use.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::{Forward, Schedule, ScheduleError, Sender};
use crate::topology::Port;
use crate::{Allocator, Topology};

/// A breadth-first search that goes only as far as it is asked to.
struct Search<'a> {
    topology: &'a Topology,
    allocator: &'a Allocator,
    /// For each node, the start of the latest search to reach it, and its distance from there.
    found: Vec<(usize, u32)>,
    start: usize,
    frontier: VecDeque<usize>,
}

impl Search<'_> {
    fn begin(&mut self, start: usize) {
        (self.start, self.found[start]) = (start, (start, 0));
        self.frontier = [start].into();
    }

    fn known(&self, node: usize) -> Option<u32> {
        Some(self.found[node].1).filter(|_| self.found[node].0 == self.start)
    }

    fn distance(&mut self, target: usize) -> Option<u32> {
        while self.known(target).is_none() {
            let node = self.frontier.pop_front()?;
            for (_, far) in self.topology.neighbours(node) {
                if self.known(far.node).is_none() && self.allocator.is_up(far) {
                    self.found[far.node] = (self.start, self.found[node].1 + 1);
                    self.frontier.push_back(far.node);
                }
            }
        }
        self.known(target)
    }
}

impl Schedule {
    /// Routes every sender over the links that are up, and replaces the forwards.
    pub fn route(
        &mut self,
        topology: &Topology,
        allocator: &Allocator,
    ) -> Result<(), ScheduleError> {
        // For each sender, the cards that need its frames, and the ports to the hosts that do.
        let mut targets = vec![(Vec::new(), Vec::new()); self.senders().count()];
        for cell in &self.cells {
            cell.senders()
                .for_each(|sender| targets[self.index(sender)].0.push(cell.card));
        }
        for member in &self.members {
            let (cards, ports) = &mut targets[self.index(Sender::Cell(member.result))];
            let port = topology.hosts()[member.host].port;
            cards.push(port.node);
            ports.push(port);
        }
        // The cards whose only link goes to the same switch share one search from that switch.
        let mut starts: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        for sender in self.senders() {
            let origin = self.origin(topology, sender);
            let links = topology.neighbours(origin);
            let mut links = links.filter(|link| allocator.is_up(link.1));
            let only = links.next().filter(|_| links.next().is_none());
            let start = only.map_or(origin, |(_, far)| far.node);
            let uplink = only.map(|(number, _)| Port {
                node: origin,
                number,
            });
            let senders = starts.entry(start).or_default();
            senders.push((sender, origin, uplink));
        }

        let mut search = Search {
            topology,
            allocator,
            found: vec![(usize::MAX, 0); topology.nodes()],
            start: 0,
            frontier: VecDeque::new(),
        };
        let (mut last_sender, mut added) =
            (vec![None; topology.nodes()], HashMap::<Port, u32>::new());
        let mut forwards = Vec::new();
        for (start, senders) in starts {
            search.begin(start);
            for (sender, origin, uplink) in senders {
                let (mut cards, mut ports) = std::mem::take(&mut targets[self.index(sender)]);
                cards.retain(|&card| card != origin);
                ports.extend(uplink.filter(|_| !cards.is_empty()));
                last_sender[start] = Some(sender);
                for mut node in cards {
                    let mut distance = search
                        .distance(node)
                        .ok_or_else(|| ScheduleError::unreachable(topology, origin, node))?;
                    while last_sender[node].replace(sender) != Some(sender) {
                        distance -= 1;
                        let nearer = topology.neighbours(node).map(|link| link.1);
                        let nearer =
                            nearer.filter(|&port| search.known(port.node) == Some(distance));
                        let cost = |port: Port| {
                            let load = allocator.link_load(port)? + added.get(&port).unwrap_or(&0);
                            Some((last_sender[port.node] != Some(sender), load, port))
                        };
                        let (.., port) = nearer
                            .filter_map(cost)
                            .min()
                            .expect("the search came this way");
                        *added.entry(port).or_default() += 1;
                        ports.push(port);
                        node = port.node;
                    }
                }
                ports.sort_unstable();
                ports.dedup();
                for ports in ports.chunk_by(|a, b| a.node == b.node) {
                    forwards.push(Forward {
                        node: ports[0].node,
                        sender,
                        ports: ports.iter().map(|port| port.number).collect(),
                    });
                }
            }
        }
        forwards.sort_by_key(|forward| (forward.sender, forward.node));
        self.forwards = forwards;
        Ok(())
    }
}
