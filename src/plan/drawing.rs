//! A topology with a schedule's routes on it.

use std::collections::HashSet;

use anyhow::{Result, anyhow};
use layout::backends::svg::SVGWriter;
use layout::gv::{DotParser, GraphBuilder};
use netfold_controller::schedule::Sender;
use netfold_controller::topology::{Peer, Port};
use netfold_controller::{Schedule, Topology};

use crate::failure::mistake;

/// Laying out more takes long, and shows little.
const MAX_DRAWN: usize = 400;

/// Blue arrows carry inputs and partial results, and orange ones results. Cables that the schedule
/// leaves unused are grey. A card that folds is filled, and lists its cells.
pub fn dot(topology: &Topology, schedule: &Schedule) -> String {
    let mut cells = vec![Vec::new(); topology.nodes()];
    for (index, cell) in schedule.cells.iter().enumerate() {
        cells[cell.card].push(schedule.name(Sender::Cell(index)));
    }
    let mut lines = vec!["digraph netfold {".to_owned()];
    for (node, cells) in cells.iter().enumerate() {
        let label = [topology.name(node)]
            .into_iter()
            .chain(cells.iter().map(String::as_str));
        let label = Vec::from_iter(label.map(quoted)).join("\\n");
        let fill = match cells.len() {
            _ if !topology.is_card(node) => "#e4e4e4",
            0 => "#ffffff",
            _ => "#cfe5f5",
        };
        lines.push(format!(
            "  n{node} [label=\"{label}\", shape=box, style=filled, fillcolor=\"{fill}\"];"
        ));
    }
    for (index, host) in topology.hosts().iter().enumerate() {
        lines.push(format!(
            "  h{index} [label=\"{}\", shape=circle];",
            quoted(&host.name)
        ));
    }

    let results = HashSet::<_>::from_iter(
        schedule
            .members
            .iter()
            .map(|member| Sender::Cell(member.result)),
    );
    // The ends by which frames leave, each with whether they are results.
    let mut used = HashSet::<_>::from_iter(
        schedule
            .members
            .iter()
            .map(|member| (Peer::Host(member.host), false)),
    );
    for forward in &schedule.forwards {
        let ports = forward.ports.iter().map(|&number| Port {
            node: forward.node,
            number,
        });
        used.extend(ports.map(|port| (Peer::Port(port), results.contains(&forward.sender))));
    }
    let id = |peer| match peer {
        Peer::Host(host) => format!("h{host}"),
        Peer::Port(port) => format!("n{}", port.node),
    };
    // Each edge is written from the end nearer the middle, which both layouts then put on top.
    let top =
        (topology.switches().is_empty()).then(|| schedule.cells[schedule.members[0].result].card);
    let distance = topology
        .paths_to(top.unwrap_or(topology.nodes() - 1))
        .distance;
    let depth = |peer| match peer {
        Peer::Host(_) => (true, 0),
        Peer::Port(Port { node, .. }) if top.is_none() && !topology.is_card(node) => {
            (false, topology.nodes() - node)
        }
        Peer::Port(Port { node, .. }) => (false, topology.nodes() + distance[node] as usize),
    };
    for (a, b) in topology.pairs() {
        let mut ends = [a, Peer::Port(b)];
        ends.sort_by_key(|&end| depth(end));
        let (edge, before) = (ends.map(id).join(" -> "), lines.len());
        for (is_result, colour) in [(false, "#0072b2"), (true, "#d55e00")] {
            let way = match ends.map(|end| used.contains(&(end, is_result))) {
                [true, true] => "both",
                [true, false] => "forward",
                [false, true] => "back",
                [false, false] => continue,
            };
            lines.push(format!(
                "  {edge} [dir={way}, color=\"{colour}\", penwidth=2];"
            ));
        }
        if lines.len() == before {
            lines.push(format!("  {edge} [dir=none, color=\"#bbbbbb\"];"));
        }
    }
    lines.join("\n") + "\n}"
}

fn quoted(name: &str) -> String {
    name.replace('\\', "\\\\").replace('"', "\\\"")
}

pub fn svg(topology: &Topology, schedule: &Schedule) -> Result<String> {
    if topology.nodes() + topology.hosts().len() > MAX_DRAWN {
        return Err(mistake(format!(
            "--svg draws at most {MAX_DRAWN} hosts, cards and switches: give --dot, for Graphviz"
        )));
    }
    let graph = DotParser::new(&dot(topology, schedule))
        .process()
        .map_err(|cause| anyhow!(cause))?;
    let (mut builder, mut svg) = (GraphBuilder::new(), SVGWriter::new());
    builder.visit_graph(&graph);
    builder.get().do_it(false, false, false, &mut svg);
    Ok(svg.finalize())
}
