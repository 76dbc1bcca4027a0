//! Shortest paths between nodes.

use super::{Port, Topology};

/// The shortest paths to one root node, from all nodes that can reach the root.
pub struct Paths {
    /// The nodes, nearest first.
    pub order: Vec<usize>,
    /// For each node but the root, its own port and the far port of its link towards the root.
    pub toward: Vec<Option<(u16, Port)>>,
    /// In links; `u32::MAX` where there is no path.
    pub distance: Vec<u32>,
}

impl Paths {
    /// The nodes on the path from `node` to the root, both ends included.
    pub fn route(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| Some(self.toward[node]?.1.node))
    }
}

impl Topology {
    pub fn paths_to(&self, root: usize) -> Paths {
        self.paths_by(root, |_| Some(0))
    }

    /// Of several shortest paths, a node takes the port with the least `link_load`. A load of `None` means down.
    pub fn paths_by(&self, root: usize, link_load: impl Fn(Port) -> Option<u32>) -> Paths {
        let (mut order, mut toward) = (vec![root], vec![None; self.nodes()]);
        let mut distance = vec![u32::MAX; self.nodes()];
        let mut min_load = vec![u32::MAX; self.nodes()];
        distance[root] = 0;
        let mut done = 0;
        while let Some(&node) = order.get(done) {
            for (number, far) in self.neighbours(node) {
                if distance[far.node] > distance[node]
                    && let Some(load) = link_load(far).filter(|&load| load < min_load[far.node])
                {
                    order.extend(toward[far.node].is_none().then_some(far.node));
                    toward[far.node] = Some((far.number, Port { node, number }));
                    (distance[far.node], min_load[far.node]) = (distance[node] + 1, load);
                }
            }
            done += 1;
        }
        Paths {
            order,
            toward,
            distance,
        }
    }

    /// The most cards and switches on the shortest path between two of the first `hosts` hosts.
    pub fn nodes_across(&self, hosts: usize) -> usize {
        let cards = || self.hosts[..hosts].iter().map(|host| host.port.node);
        let farthest = |from| {
            let distance = self.paths_to(from).distance;
            cards()
                .map(|card| (distance[card] as usize + 1, card))
                .max()
                .unwrap_or((1, from))
        };
        if self.cable_ends().count() - self.hosts.len() < self.nodes() {
            // In a tree, the node that is farthest from any node is an end of a longest path.
            return farthest(farthest(0).1).0;
        }
        cards().map(|card| farthest(card).0).max().unwrap_or(1)
    }
}
