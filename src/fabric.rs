//! The options that choose a topology and its schedules.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use netfold_launch::failure::mistake;
use netfold_planning::algorithm::{self, Algorithm};
use netfold_planning::{Planner, Schedule, Topology};

pub const TOPOLOGIES: &str =
    "star:N, tree:N, ring:N, torus:XxY, hypercube:D, openflow:N, fattree:K or a TOML file";

/// `None` is `auto`.
#[derive(Clone, Copy)]
pub struct Choice(pub Option<&'static dyn Algorithm>);

pub fn algorithms() -> Vec<&'static str> {
    let names = algorithm::ALL.iter().map(|algorithm| algorithm.name());
    ["auto"].into_iter().chain(names).collect()
}

pub fn algorithm(text: &str) -> Result<Choice, String> {
    let is = |name: &str| name.eq_ignore_ascii_case(text.trim());
    let found = algorithm::ALL
        .iter()
        .copied()
        .find(|algorithm| is(algorithm.name()));
    (found.is_some() || is("auto"))
        .then_some(Choice(found))
        .ok_or_else(|| format!("choose from {}", algorithms().join(", ")))
}

pub fn on_or_off(text: &str) -> Result<bool, &'static str> {
    match &*text.trim().to_lowercase() {
        "on" | "true" | "yes" | "1" => Ok(true),
        "off" | "false" | "no" | "0" => Ok(false),
        _ => Err("choose from on, off"),
    }
}

#[derive(Args)]
pub struct Planning {
    #[arg(help = format!("One of {}; auto takes the fastest for each group", algorithms().join(", ")))]
    #[arg(long, value_name = "A", default_value = "auto", value_parser = algorithm)]
    algorithm: Choice,
    /// Whether one frame may go to several other cards
    #[arg(long, value_name = "on|off", default_value = "on", action = clap::ArgAction::Set, value_parser = on_or_off)]
    multicast: bool,
    /// A schedule as `plan --json` prints it, for groups on exactly its hosts
    #[arg(long, value_name = "FILE", conflicts_with_all = ["algorithm", "multicast"])]
    schedule: Option<PathBuf>,
}

impl Planning {
    pub fn planner(&self, topology: &Topology) -> Result<Planner> {
        planner(
            topology,
            self.algorithm,
            self.multicast,
            self.schedule.as_deref(),
        )
    }
}

pub fn planner(
    topology: &Topology,
    algorithm: Choice,
    multicast: bool,
    schedule: Option<&Path>,
) -> Result<Planner> {
    let schedule = schedule
        .map(|path| Schedule::load(path, topology))
        .transpose()
        .map_err(mistake)?;
    Ok(Planner {
        algorithm: algorithm.0,
        multicast,
        schedule: schedule.map(Into::into),
    })
}

/// How many hosts have a member: `wanted`, or else those of the planner's schedule, or else all.
pub fn members(topology: &Topology, planner: &Planner, wanted: Option<usize>) -> Result<usize> {
    let (hosts, schedule) = (topology.hosts().len(), planner.schedule.as_deref());
    let members = wanted
        .or(schedule.map(|schedule| schedule.members.len()))
        .unwrap_or(hosts);
    if !(1..=hosts).contains(&members) {
        return Err(mistake(format!(
            "-n {members}: give 1 to {hosts}, the hosts of the topology"
        )));
    }
    if schedule.is_some_and(|schedule| schedule.for_hosts(&Vec::from_iter(0..members)).is_none()) {
        return Err(mistake(format!(
            "--schedule: ranks take the topology's first {members} hosts, so give it a member on each of those and no other"
        )));
    }
    Ok(members)
}

#[derive(Args)]
pub struct Fabric {
    #[arg(long, value_name = "T", help = format!("{TOPOLOGIES} [default: a tree with a host for each rank, or tree:8]"))]
    topology: Option<String>,
    #[command(flatten)]
    planning: Planning,
}

/// The topology's name or path.
pub fn name(given: Option<&String>, ranks: Option<usize>) -> String {
    given
        .cloned()
        .unwrap_or_else(|| format!("tree:{}", ranks.unwrap_or(8)))
}

impl Fabric {
    pub fn name(&self, ranks: Option<usize>) -> String {
        name(self.topology.as_ref(), ranks)
    }

    pub fn load(&self, ranks: Option<usize>) -> Result<(Topology, Planner)> {
        let topology = Topology::load(&self.name(ranks)).map_err(mistake)?;
        let planner = self.planning.planner(&topology)?;
        Ok((topology, planner))
    }
}
