//! `netfold plan`.

use std::process::ExitCode;

use netfold_controller::schedule::Sender;
use netfold_controller::topology::{Peer, PortName};
use netfold_controller::{Schedule, Topology, tree};

use crate::failure::print;
use crate::options::Fabric;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    fabric: Fabric,
    /// Print the schedule as JSON
    #[arg(long)]
    json: bool,
}

pub fn plan(options: &Options) -> anyhow::Result<ExitCode> {
    let topology = options.fabric.load(None)?;
    let schedule = tree::plan(&topology, &Vec::from_iter(0..topology.hosts().len()));
    match options.json {
        true => print(format!("{:#}", schedule.to_json(&topology))),
        false => print(describe(&topology, &schedule)),
    }
}

fn describe(topology: &Topology, schedule: &Schedule) -> String {
    let (hosts, cards) = (topology.hosts(), topology.cards());
    let name = |sender| match sender {
        Sender::Member(member) => hosts[schedule.members[member].host].name.clone(),
        Sender::Cell(_) => sender.to_string(),
    };
    let mut lines: Vec<_> = cards
        .iter()
        .map(|card| vec![format!("card {}", card.name)])
        .collect();
    for (index, cell) in schedule.cells.iter().enumerate() {
        let inputs = Vec::from_iter(cell.inputs.iter().map(|input| name(input.sender)));
        lines[cell.card].push(format!(
            "  {} folds {}",
            Sender::Cell(index),
            inputs.join(", ")
        ));
    }
    for forward in &schedule.forwards {
        let ports = Vec::from_iter(forward.port_numbers().map(|port| {
            let peer = match cards[forward.card].peers[usize::from(port)] {
                Some(Peer::Host(host)) => &hosts[host].name,
                Some(Peer::Card(far)) => &cards[far.card].name,
                None => "nothing",
            };
            format!("{peer} (port {})", PortName(port))
        }));
        lines[forward.card].push(format!(
            "  {} goes to {}",
            name(forward.sender),
            ports.join(", ")
        ));
    }
    lines.concat().join("\n")
}
