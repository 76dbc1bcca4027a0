//! Draws a topology with a schedule's routes on it, as SVG or for Graphviz.

mod svg;

pub use self::svg::to_svg;
use std::collections::{HashSet, VecDeque};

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
    /// The name, followed by the cells of a card that folds.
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
        let stripes = schedule.sender_stripes();
        for (index, cell) in schedule.cells.iter().enumerate() {
            let (card, sender) = (&mut boxes[cell.card], Sender::Cell(index));
            let stripe = stripes[schedule.index(sender)].map(|stripe| format!(", stripe {stripe}"));
            card.lines
                .push(schedule.name(sender) + &stripe.unwrap_or_default());
            card.fill = "#cfe5f5";
        }

        let members = schedule.members.iter();
        let mut results = HashSet::<_>::from_iter(members.clone().map(|m| Sender::Cell(m.result)));
        // A cell of one input, such as a merge cell, only passes a result on.
        for member in members.clone() {
            if let [input] = &schedule.cells[member.result].inputs[..] {
                results.extend(input.senders().filter(|sender| sender.cell().is_some()));
            }
        }
        let mut used = HashSet::<_>::from_iter(members.map(|m| (Peer::Host(m.host), false)));
        for forward in &schedule.forwards {
            let is_result = results.contains(&forward.sender);
            used.extend(forward.egress().map(|port| (Peer::Port(port), is_result)));
        }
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
            cables: topology.cable_ends().map(cable).collect(),
        }
    }

    /// For each box, the fewest cables from it to a host.
    pub fn heights(&self) -> Vec<usize> {
        let mut neighbours = vec![Vec::new(); self.boxes.len()];
        for &Cable { ends: [a, b], .. } in &self.cables {
            neighbours[a].push(b);
            neighbours[b].push(a);
        }
        let initial = |label: &Label| if label.is_host { 0 } else { usize::MAX };
        let mut heights = Vec::from_iter(self.boxes.iter().map(initial));
        let mut queue = VecDeque::from_iter((0..heights.len()).filter(|&b| heights[b] == 0));
        while let Some(near) = queue.pop_front() {
            for &far in &neighbours[near] {
                if heights[far] == usize::MAX {
                    heights[far] = heights[near] + 1;
                    queue.push_back(far);
                }
            }
        }
        heights
    }

    pub fn dot(&self) -> String {
        let mut lines = vec!["digraph netfold {".to_owned()];
        for (index, label) in self.boxes.iter().enumerate() {
            // Graphviz reads entities such as `&lt;` even in a quoted label.
            let quoted = |name: &String| {
                name.replace('&', "&amp;")
                    .replace('\\', "\\\\")
                    .replace('"', "\\\"")
            };
            let text = Vec::from_iter(label.lines.iter().map(quoted)).join("\\n");
            let shape = if label.is_host { "circle" } else { "box" };
            lines.push(format!(
                "  n{index} [label=\"{text}\", shape={shape}, style=filled, fillcolor=\"{}\"];",
                label.fill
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
                let direction = match [leaves[top], leaves[bottom]] {
                    [true, true] => "both",
                    [true, false] => "forward",
                    [false, true] => "back",
                    [false, false] => continue,
                };
                lines.push(format!(
                    "  {edge} [dir={direction}, color=\"{colour}\", penwidth=2];"
                ));
            }
            if !leaving.as_flattened().contains(&true) {
                lines.push(format!("  {edge} [dir=none, color=\"{UNUSED}\"];"));
            }
        }
        lines.join("\n") + "\n}"
    }
}
