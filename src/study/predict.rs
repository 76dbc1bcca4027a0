//! `netfold predict`.

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use netfold_lab::Collective;
use netfold_lab::bench::{Bench, Workload};
use netfold_lab::networks::{BaselineNetwork, OffloadNetwork, OffloadTimes, conditions_like};
use netfold_lab::programs::{AlgorithmCache, Cluster, MpiNetwork, replay};
use netfold_launch::failure::usage_error;
use netfold_network::CardEngine;
use netfold_planning::{Planner, Topology};
use netfold_study::prediction::{predict, predict_by};
use netfold_study::report::format_number;
use netfold_study::{Measured, Network, Program, Report};
use netfold_trace::LinkParams;

use super::{Results, describe};
use crate::conditions::{ClusterOptions, ConditionOverrides, SeededFaults};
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
    #[command(flatten)]
    cluster: ClusterOptions,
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
    let is_simulated = options.measured.is_none() && options.network.links().is_none();
    let mut report = match is_simulated && programs.iter().all(|program| program.path.is_dir()) {
        true => on_the_simulator(options, &programs),
        false => call_by_call(options, &programs),
    }?;
    let engine = options.conditions.simulator().engine;
    report.engine = options
        .measured_offload
        .is_none()
        .then(|| engine.name().into());
    let label = if engine == CardEngine::Model {
        " The cards are a model, not the RTL."
    } else {
        ""
    };
    let set_up = format_number(options.cluster.set_up() as f64 / 1e6);
    report.notes[0] += &format!(", and a group costs {set_up} µs for each of its ranks.{label}");
    Ok(report)
}

/// Replays whole traces on the timed simulator.
fn on_the_simulator(options: &Options, programs: &[Program]) -> Result<Report> {
    let ranks = programs[0].ranks as usize;
    let (topology, planner) = options.fabric.load(Some(ranks))?;
    fabric::members(&topology, &planner, Some(ranks.min(topology.hosts().len())))?;
    let (mut cluster, faults) = (Cluster::new(topology, ranks), (&options.faults).into());
    (cluster.planner, cluster.faults) = (planner, faults);
    options.cluster.apply(&options.conditions, &mut cluster);
    let (mut algorithms, mut progress) =
        (AlgorithmCache::default(), Progress::new("predict".into()));
    // Only faults are drawn, so without them every replay of a trace is the same.
    let runs = if faults.any() { options.runs } else { 1 };
    let mut report = predict_by(programs, runs, |program, offloads, run| {
        (cluster.policy.off, cluster.faults.seed) = (!offloads, faults.seed.wrapping_add(run));
        replay(&cluster, &program.path, &mut algorithms, &mut |now| {
            progress.tick(Some(now))
        })
    })?;
    let name = options.fabric.name(Some(ranks));
    let links = match cluster.mpi_network {
        MpiNetwork::Switch => "one plain switch",
        MpiNetwork::Fabric => "the topology's links",
    };
    let note = format!(
        "The whole program is simulated on {name}. MPI's calls take the fastest algorithms, on {links}"
    );
    report.notes.insert(0, note);
    Ok(report)
}

/// A topology with a host for each rank.
fn load_fabric(options: &Options, ranks: usize) -> Result<(Topology, Planner)> {
    let (topology, planner) = options.fabric.load(Some(ranks))?;
    if topology.hosts().len() < ranks {
        let name = options.fabric.name(Some(ranks));
        return Err(usage_error(format!(
            "--topology {name}: give one with a host for each of the {ranks} ranks"
        )));
    }
    fabric::members(&topology, &planner, Some(ranks))?;
    Ok((topology, planner))
}

/// Takes the time of each call on its own, from formulas, measurements or a simulation of that call.
fn call_by_call(options: &Options, programs: &[Program]) -> Result<Report> {
    if options.cluster.mpi_network == Some(MpiNetwork::Fabric) {
        return Err(usage_error(
            "--mpi-network fabric is for traces on the simulator: give no model, --latency, --bandwidth or --measured",
        ));
    }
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
            let conditions = load_fabric(options, ranks)?
                .0
                .host_conditions(&reference, ranks);
            let hosts = || Box::new(BaselineNetwork::new(conditions, &tick));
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
            let (topology, planner) = load_fabric(options, ranks)?;
            let name = options.fabric.name(Some(ranks));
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
    let mut offloaded = OffloadNetwork::new(fallback, cards, options.cluster.set_up() / 1000);
    offloaded.options = options.conditions.simulator();
    offloaded.shared = given.filter(|links| links.traffic > 0.0);
    let (runs, seed) = (options.runs, faults.seed);
    let mut report = predict(programs, [&mut *plain, &mut offloaded], runs, seed)?;
    report.notes.insert(
        0,
        format!(
            "The times of MPI's calls are {source}. Those of offloaded calls are {offload_source}"
        ),
    );
    Ok(report)
}
