//! `netfold plan`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use netfold_launch::failure::{print, usage_error};
use netfold_launch::report::pluralize;
use netfold_planning::drawing::{Drawing, to_svg};
use netfold_planning::schedule::{Input, Sender};
use netfold_planning::topology::Peer;
use netfold_planning::{Allocator, Plan, Schedule, Topology};
use netfold_wire::control::{FoldScope, WindowWidth};

use crate::fabric::{self, Fabric};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("form"))]
pub struct Options {
    /// Have a member on only the first N hosts
    #[arg(short = 'n', long, value_name = "N")]
    ranks: Option<usize>,
    #[command(flatten)]
    fabric: Fabric,
    /// Show only this stripe, counted from 0
    #[arg(long, value_name = "N")]
    stripe: Option<usize>,
    /// Print the schedule as JSON
    #[arg(long, group = "form")]
    json: bool,
    /// Print the topology with its routes for Graphviz
    #[arg(long, group = "form")]
    dot: bool,
    /// Print that as a picture
    #[arg(long, group = "form")]
    svg: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let (topology, planner) = options.fabric.load(options.ranks)?;
    let members = fabric::members(&topology, &planner, options.ranks)?;
    let mut plan = planner.plan_alone(&topology, members, FoldScope::All)?;
    let widest = plan.estimate().window(Duration::ZERO);
    let window =
        (Allocator::new(&topology).allocate_up_to(&plan.schedule, 0, WindowWidth::Wide, widest))
            .map_err(|shortage| {
                let card = topology.name(shortage.card);
                usage_error(format!(
                    "{} does not fit: card {card} has too few {}",
                    plan.by, shortage.lacking
                ))
            })?;
    // A schedule from a file is shown with the file's own order of members.
    if let Some(schedule) = planner.schedule {
        plan.schedule = (*schedule).clone();
    }
    if let Some(number) = options.stripe {
        let stripes = plan.schedule.split();
        let last = stripes.len() - 1;
        let missing = || {
            usage_error(format!(
                "--stripe {number}: the schedule's last stripe is {last}"
            ))
        };
        plan.schedule = stripes
            .into_iter()
            .nth(number)
            .ok_or_else(missing)?
            .into_owned();
    }
    print(match options {
        Options { json: true, .. } => plan.schedule.to_json(&topology),
        Options { dot: true, .. } => Drawing::new(&topology, &plan.schedule).dot(),
        Options { svg: true, .. } => {
            to_svg(&Drawing::new(&topology, &plan.schedule)).map_err(usage_error)?
        }
        _ => describe(&topology, &plan, window.window),
    })
}

/// The name of a cell, or for a member the name of its host.
fn sender_name(topology: &Topology, schedule: &Schedule, sender: Sender) -> String {
    match sender {
        Sender::Member(member) => topology.hosts()[schedule.members[member].host].name.clone(),
        Sender::Cell(_) => schedule.name(sender),
    }
}

fn describe(topology: &Topology, Plan { by, schedule, hops }: &Plan, window: u16) -> String {
    let name = |sender| sender_name(topology, schedule, sender);
    let stripes = schedule.sender_stripes();
    let prefix = |sender| match stripes[schedule.index(sender)] {
        Some(stripe) => format!("  stripe {stripe}: {}", name(sender)),
        None => format!("  {}", name(sender)),
    };
    let heading = |node| match topology.is_card(node) {
        true => format!("card {}", topology.name(node)),
        false => format!("switch {}", topology.name(node)),
    };
    let mut lines = Vec::from_iter((0..topology.nodes()).map(|node| vec![heading(node)]));
    for (index, cell) in schedule.cells.iter().enumerate() {
        let input = |input: &Input| {
            let senders = Vec::from_iter(input.senders().map(name)).join(" or ");
            if input.fold {
                senders
            } else {
                format!("({senders})")
            }
        };
        let inputs = Vec::from_iter(cell.inputs.iter().map(input)).join(", ");
        lines[cell.card].push(format!("{} folds {inputs}", prefix(Sender::Cell(index))));
    }
    for forward in &schedule.forwards {
        let ports = forward.egress().filter_map(|port| {
            let peer = match topology.peer(port)? {
                Peer::Host(host) => &topology.hosts()[host].name,
                Peer::Port(far) => topology.name(far.node),
            };
            let end = topology.end(Peer::Port(port)).to_string();
            Some(format!("{peer} (port {})", end.rsplit(':').next()?))
        });
        let ports = Vec::from_iter(ports).join(", ");
        lines[forward.node].push(format!("{} goes to {ports}", prefix(forward.sender)));
    }
    lines.retain(|lines| lines.len() > 1);
    let cells = match (pluralize(schedule.cells.len(), "cell"), schedule.stripes()) {
        (cells, 1) => cells,
        (cells, stripes) => format!("{cells} in {stripes} stripes"),
    };
    let hops = pluralize((*hops).into(), "hop");
    let nodes = lines.concat().join("\n");
    format!("{by}: {cells}, {hops}, a window of up to {window}\n{nodes}")
}
