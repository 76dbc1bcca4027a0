//! A topology with a schedule's routes on it, and the same for Graphviz.

mod svg;

pub use self::svg::to_svg;
use std::collections::HashSet;

use crate::schedule::Sender;
use crate::topology::Peer;
use crate::{Schedule, Topology};

/// Blue for inputs and partial results, and orange for results.
pub const COLOURS: [&str; 2] = ["#0072b2", "#d55e00"];
pub const UNUSED: &str = "#bbbbbb";

pub struct Drawing {
    /// The nodes, and then the hosts.
    pub boxes: Vec<Label>,
    pub cables: Vec<Cable>,
}

pub struct Label {
    /// A card that folds lists its cells.
    pub lines: Vec<String>,
    pub fill: &'static str,
    pub is_host: bool,
}

pub struct Cable {
    pub ends: [usize; 2],
    /// For each of [`COLOURS`], whether such frames leave each end.
    pub leaving: [[bool; 2]; 2],
}

impl Drawing {
    pub fn new(topology: &Topology, schedule: &Schedule) -> Self {
        let label = |name: &str, fill, is_host| Label {
            lines: vec![name.into()],
            fill,
            is_host,
        };
        let nodes = (0..topology.nodes()).map(|node| {
            let fill = if topology.is_card(node) {
                "#ffffff"
            } else {
                "#e4e4e4"
            };
            label(topology.name(node), fill, false)
        });
        let hosts = topology
            .hosts()
            .iter()
            .map(|host| label(&host.name, "#ffffff", true));
        let mut boxes = Vec::from_iter(nodes.chain(hosts));
        for (index, cell) in schedule.cells.iter().enumerate() {
            boxes[cell.card]
                .lines
                .push(schedule.name(Sender::Cell(index)));
            boxes[cell.card].fill = "#cfe5f5";
        }

        let members = schedule.members.iter();
        let results = HashSet::<_>::from_iter(members.clone().map(|m| Sender::Cell(m.result)));
        let senders = (schedule.forwards.iter()).flat_map(|f| f.ports.iter().map(|_| f.sender));
        let forwarded = schedule
            .ports()
            .zip(senders)
            .map(|(port, sender)| (Peer::Port(port), results.contains(&sender)));
        let used = HashSet::<_>::from_iter(
            members
                .map(|m| (Peer::Host(m.host), false))
                .chain(forwarded),
        );
        let cable = |(far, near)| {
            let ends = [Peer::Port(near), far];
            Cable {
                ends: ends.map(|end| match end {
                    Peer::Host(host) => topology.nodes() + host,
                    Peer::Port(port) => port.node,
                }),
                leaving: [false, true].map(|result| ends.map(|end| used.contains(&(end, result)))),
            }
        };
        Self {
            boxes,
            cables: topology.pairs().map(cable).collect(),
        }
    }

    /// For each box, the fewest cables from it to a host.
    pub fn heights(&self) -> Vec<usize> {
        let mut neighbours = vec![Vec::new(); self.boxes.len()];
        for &Cable { ends: [a, b], .. } in &self.cables {
            neighbours[a].push(b);
            neighbours[b].push(a);
        }
        let mut heights = vec![usize::MAX; self.boxes.len()];
        let (mut level, mut height) = (
            Vec::from_iter((0..heights.len()).filter(|&b| self.boxes[b].is_host)),
            0,
        );
        while !level.is_empty() {
            level.sort_unstable();
            level.dedup();
            level.retain(|&place| heights[place] > height);
            level.iter().for_each(|&place| heights[place] = height);
            level = level
                .iter()
                .flat_map(|&place| neighbours[place].clone())
                .collect();
            height += 1;
        }
        heights
    }

    pub fn dot(&self) -> String {
        let mut lines = vec!["digraph netfold {".to_owned()];
        for (
            index,
            Label {
                lines: words,
                fill,
                is_host,
            },
        ) in self.boxes.iter().enumerate()
        {
            // Graphviz reads entities such as `&lt;` even in a quoted label.
            let quoted = |name: &String| {
                name.replace('&', "&amp;")
                    .replace('\\', "\\\\")
                    .replace('"', "\\\"")
            };
            let label = Vec::from_iter(words.iter().map(quoted)).join("\\n");
            let shape = if *is_host { "circle" } else { "box" };
            lines.push(format!(
                "  n{index} [label=\"{label}\", shape={shape}, style=filled, fillcolor=\"{fill}\"];"
            ));
        }
        let heights = self.heights();
        for Cable { ends, leaving } in &self.cables {
            // Graphviz puts the first end on top.
            let (top, bottom) = if heights[ends[0]] >= heights[ends[1]] {
                (0, 1)
            } else {
                (1, 0)
            };
            let edge = format!("n{} -> n{}", ends[top], ends[bottom]);
            for (leaves, colour) in leaving.iter().zip(COLOURS) {
                let way = match [leaves[top], leaves[bottom]] {
                    [true, true] => "both",
                    [true, false] => "forward",
                    [false, true] => "back",
                    [false, false] => continue,
                };
                lines.push(format!(
                    "  {edge} [dir={way}, color=\"{colour}\", penwidth=2];"
                ));
            }
            if !leaving.as_flattened().contains(&true) {
                lines.push(format!("  {edge} [dir=none, color=\"{UNUSED}\"];"));
            }
        }
        lines.join("\n") + "\n}"
    }
}
