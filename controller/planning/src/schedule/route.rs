//! Finds the forwards that take each sender's frames to all that need them.
//!
//! Every route is a shortest path. Of several, a sender takes one that its frames are on already, or
//! else the one that the fewest other senders use.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::{Forward, Schedule, ScheduleError, Sender};
use crate::topology::Port;
use crate::{Allocator, Topology};

/// A breadth-first search that goes only as far as it is asked to.
struct Search<'a> {
    topology: &'a Topology,
    room: &'a Allocator,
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
                if self.known(far.node).is_none() && self.room.is_up(far) {
                    self.found[far.node] = (self.start, self.found[node].1 + 1);
                    self.frontier.push_back(far.node);
                }
            }
        }
        self.known(target)
    }
}

impl Schedule {
    /// Replaces the forwards.
    pub fn route(&mut self, topology: &Topology, room: &Allocator) -> Result<(), ScheduleError> {
        // For each sender, the cards that need it, and the ports to hosts.
        let mut wanted = vec![(Vec::new(), Vec::new()); self.senders().count()];
        for cell in &self.cells {
            cell.senders()
                .for_each(|sender| wanted[self.index(sender)].0.push(cell.card));
        }
        for member in &self.members {
            let (cards, ports) = &mut wanted[self.index(Sender::Cell(member.result))];
            let port = topology.hosts()[member.host].port;
            cards.push(port.node);
            ports.push(port);
        }
        // The cards on one switch share a search from there.
        let mut starts: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        for sender in self.senders() {
            let origin = self.origin(topology, sender);
            let mut links = topology
                .neighbours(origin)
                .filter(|link| room.is_up(link.1));
            let only = links.next().filter(|_| links.next().is_none());
            let start = only.map_or(origin, |(_, far)| far.node);
            let way_there = only.map(|(number, _)| Port {
                node: origin,
                number,
            });
            starts
                .entry(start)
                .or_default()
                .push((sender, origin, way_there));
        }

        let mut search = Search {
            topology,
            room,
            found: vec![(usize::MAX, 0); topology.nodes()],
            start: 0,
            frontier: VecDeque::new(),
        };
        let (mut holder, mut added) = (vec![None; topology.nodes()], HashMap::<Port, u32>::new());
        let mut forwards = Vec::new();
        for (start, senders) in starts {
            search.begin(start);
            for (sender, origin, way_there) in senders {
                let (mut cards, mut ports) = std::mem::take(&mut wanted[self.index(sender)]);
                cards.retain(|&card| card != origin);
                ports.extend(way_there.filter(|_| !cards.is_empty()));
                holder[start] = Some(sender);
                for mut node in cards {
                    let mut distance = search
                        .distance(node)
                        .ok_or_else(|| ScheduleError::unreachable(topology, origin, node))?;
                    while holder[node].replace(sender) != Some(sender) {
                        distance -= 1;
                        let nearer = topology.neighbours(node).map(|link| link.1);
                        let nearer =
                            nearer.filter(|&port| search.known(port.node) == Some(distance));
                        let cost = |port: Port| {
                            let burden = room.link_load(port)? + added.get(&port).unwrap_or(&0);
                            Some((holder[port.node] != Some(sender), burden, port))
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
                forwards.extend(
                    ports
                        .chunk_by(|a, b| a.node == b.node)
                        .map(|ports| Forward {
                            node: ports[0].node,
                            sender,
                            ports: ports.iter().map(|port| port.number).collect(),
                        }),
                );
            }
        }
        forwards.sort_by_key(|forward| (forward.sender, forward.node));
        self.forwards = forwards;
        Ok(())
    }
}
