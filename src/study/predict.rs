//! `netfold predict`.

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use netfold_lab::networks::{BaselineNetwork, OffloadNetwork, OffloadTimes, conditions_like};
use netfold_lab::{Bench, Collective, Workload};
use netfold_launch::failure::usage_error;
use netfold_study::prediction::predict;
use netfold_study::report::format_number;
use netfold_study::{Measured, Network, Report, units};
use netfold_trace::LinkParams;

use super::{Results, describe};
use crate::conditions::{ConditionOverrides, SeededFaults};
use crate::fabric::{self, Fabric};
use crate::progress::Progress;

#[derive(clap::Args)]
pub struct Options {
    /// A trace's folder, or a model's file. Several traces of one program give a truer interval
    #[arg(required = true, value_name = "TRACE|MODEL")]
    programs: Vec<PathBuf>,
    /// How many ranks a model has [default: its own]
    #[arg(short = 'n', long)]
    ranks: Option<u32>,
    #[command(flatten)]
    fabric: Fabric,
    /// How many times to replay, with new draws
    #[arg(long, value_name = "N", default_value = "10", value_parser = clap::value_parser!(u64).range(1..=10_000))]
    runs: u64,
    /// What a communicator pays to set its group up and to release it, for each of its ranks
    #[arg(long, value_name = "TIME", default_value = "200us", value_parser = units::short_time)]
    set_up: Duration,
    #[command(flatten)]
    network: super::Network,
    /// Draw times from what netfold-mpibench measured
    #[arg(long, value_name = "JSON", conflicts_with_all = ["latency", "bandwidth", "traffic"])]
    measured: Option<PathBuf>,
    /// Likewise for offloaded calls, from a run with the plugin
    #[arg(long, value_name = "JSON", requires = "measured", conflicts_with_all = ["topology", "algorithm", "schedule", "multicast", "loss", "duplicate", "reorder", "corrupt"])]
    measured_offload: Option<PathBuf>,
    #[command(flatten)]
    conditions: ConditionOverrides,
    #[command(flatten)]
    faults: SeededFaults,
    #[command(flatten)]
    results: Results,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    options.results.report(|| study(options))
}

fn study(options: &Options) -> Result<Report> {
    let programs = options
        .programs
        .iter()
        .map(|path| super::open_program(path, options.ranks))
        .collect::<Result<Vec<_>>>()?;
    let ranks = programs[0].ranks as usize;
    let progress = RefCell::new(Progress::new("predict".into()));
    let tick = || progress.borrow_mut().tick(None);
    let reference = options.conditions.conditions();
    let faults = netfold_network::Faults::from(&options.faults);

    // Simulated cards need a finite link rate, and the hosts' network must have the same rate.
    let given = options.network.links().map(|links| LinkParams {
        bandwidth: links.bandwidth.or(Some(reference.link_rate)),
        ..links
    });
    let (networks, links, source): ([Box<dyn Network>; 2], _, _) = match (&options.measured, given)
    {
        (Some(path), _) => {
            let [plain, offloaded] = [Measured::read(path)?, Measured::read(path)?];
            let links = plain.links();
            let source = format!("drawn from {}", path.display());
            ([Box::new(plain), Box::new(offloaded)], Some(links), source)
        }
        (None, Some(links)) => (
            [Box::new(links), Box::new(links)],
            Some(links),
            format!("as `netfold emulate` has them at {}", describe(links)),
        ),
        (None, None) => {
            let hosts = || Box::new(BaselineNetwork::new(reference, &tick));
            let source = "simulated, by the fastest algorithms on one plain switch";
            ([hosts(), hosts()], None, source.into())
        }
    };
    let (cards, offload_source) = match &options.measured_offload {
        Some(path) => (
            OffloadTimes::Measured(Box::new(Measured::read(path)?)),
            format!("drawn from {}", path.display()),
        ),
        None => {
            let (topology, planner) = options.fabric.load(Some(ranks))?;
            let name = options.fabric.name(Some(ranks));
            if topology.hosts().len() < ranks {
                return Err(usage_error(format!(
                    "--topology {name}: give one with a host for each of the {ranks} ranks"
                )));
            }
            fabric::members(&topology, &planner, Some(ranks))?;
            let conditions = links.map_or(reference, |links| conditions_like(links, reference));
            let bench = Bench {
                planner,
                conditions,
                faults,
                ..Bench::new(topology, Workload::once(Collective::Barrier))
            };
            (
                OffloadTimes::Simulated(bench.into(), &tick),
                format!("simulated on {name}"),
            )
        }
    };
    let [mut plain, fallback] = networks;
    let mut offloaded = OffloadNetwork::new(fallback, cards, options.set_up.as_nanos() as u64);
    offloaded.driver_cost = options.conditions.driver_cost();
    offloaded.shared = given.filter(|links| links.traffic > 0.0);
    let (runs, seed) = (options.runs, faults.seed);
    let mut report = predict(&programs, [&mut *plain, &mut offloaded], runs, seed)?;
    report.notes.insert(
        0,
        format!(
            "The times of MPI's calls are {source}. Those of offloaded calls are {offload_source}, and a group costs {} µs for each of its ranks.",
            format_number(options.set_up.as_secs_f64() * 1e6)
        ),
    );
    Ok(report)
}
