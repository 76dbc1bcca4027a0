//! The options that choose a topology and its schedules.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use netfold_launch::failure::usage_error;
use netfold_planning::algorithm::{self, Algorithm};
use netfold_planning::{Planner, Schedule, Topology};

pub const TOPOLOGY_HELP: &str = "attached:N, star:N, tree:N, ring:N, torus:XxY, hypercube:D, openflow:N, fattree:K, leafspine:LxHxS, dragonfly:GxSxH or a TOML file";

/// The value of `--algorithm`. `None` is `auto`.
#[derive(Clone, Copy)]
pub struct AlgorithmChoice(pub Option<&'static dyn Algorithm>);

pub fn algorithms() -> Vec<&'static str> {
    let names = algorithm::ALL.iter().map(|algorithm| algorithm.name());
    ["auto"].into_iter().chain(names).collect()
}

pub fn algorithm(text: &str) -> Result<AlgorithmChoice, String> {
    let is = |name: &str| name.eq_ignore_ascii_case(text.trim());
    let found = algorithm::ALL.iter().copied().find(|a| is(a.name()));
    (found.is_some() || is("auto"))
        .then_some(AlgorithmChoice(found))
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
    algorithm: AlgorithmChoice,
    /// Whether one frame may go to several other cards
    #[arg(long, value_name = "on|off", default_value = "on", action = clap::ArgAction::Set, value_parser = on_or_off)]
    multicast: bool,
    /// A schedule as `plan --json` prints it, for groups on exactly its hosts
    #[arg(long, value_name = "FILE", conflicts_with_all = ["algorithm", "multicast"])]
    schedule: Option<PathBuf>,
}

impl Planning {
    pub fn planner(&self, topology: &Topology) -> Result<Planner> {
        let schedule = self.schedule.as_deref();
        planner(topology, self.algorithm, self.multicast, schedule)
    }
}

pub fn planner(
    topology: &Topology,
    algorithm: AlgorithmChoice,
    multicast: bool,
    schedule: Option<&Path>,
) -> Result<Planner> {
    let schedule = schedule.map(|path| Schedule::load(path, topology));
    Ok(Planner {
        algorithm: algorithm.0,
        multicast,
        schedule: schedule.transpose().map_err(usage_error)?.map(Into::into),
    })
}

/// The number of members: `wanted`, or else the number in the planner's schedule, or else one on every host.
pub fn members(topology: &Topology, planner: &Planner, wanted: Option<usize>) -> Result<usize> {
    let (hosts, schedule) = (topology.hosts().len(), planner.schedule.as_deref());
    let members = wanted
        .or(schedule.map(|schedule| schedule.size()))
        .unwrap_or(hosts);
    if !(1..=hosts).contains(&members) {
        return Err(usage_error(format!(
            "-n {members}: give 1 to {hosts}, the hosts of the topology"
        )));
    }
    if schedule.is_some_and(|schedule| schedule.for_hosts(&Vec::from_iter(0..members)).is_none()) {
        return Err(usage_error(format!(
            "--schedule: ranks take the topology's first {members} hosts, so give it a member on each of those and no other"
        )));
    }
    Ok(members)
}

#[derive(Args)]
pub struct Fabric {
    #[arg(long, value_name = "T", help = format!("{TOPOLOGY_HELP} [default: a tree with a host for each rank, or tree:8]"))]
    topology: Option<String>,
    #[command(flatten)]
    planning: Planning,
}

/// The topology's name or path: `given`, or else a tree. A name that ends in `:N` gets a host for each rank.
pub fn name(given: Option<&String>, ranks: Option<usize>) -> String {
    let Some(given) = given else {
        return format!("tree:{}", ranks.unwrap_or(8));
    };
    match given.trim().rsplit_once(':').zip(ranks) {
        Some(((shape, "N" | "n"), ranks)) => format!("{shape}:{ranks}"),
        _ => given.clone(),
    }
}

impl Fabric {
    pub fn name(&self, ranks: Option<usize>) -> String {
        name(self.topology.as_ref(), ranks)
    }

    pub fn load(&self, ranks: Option<usize>) -> Result<(Topology, Planner)> {
        let topology = Topology::load(&self.name(ranks)).map_err(usage_error)?;
        let planner = self.planning.planner(&topology)?;
        Ok((topology, planner))
    }
}
