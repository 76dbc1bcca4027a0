//! Every combination of the options that take a list, run on all cores.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use netfold_lab::bench::Bench;
use netfold_lab::{BenchError, Row};
use netfold_launch::failure::usage_error;
use netfold_network::Recorder;
use netfold_network::timed::SimulatorOptions;
use netfold_planning::conditions::{micros, picos};
use netfold_planning::{Topology, algorithm};
use netfold_study::units::short_time;
use netfold_wire::control::FoldScope;
use serde::Serialize;

use super::Options;
use crate::fabric::{self, AlgorithmChoice, TOPOLOGY_HELP};
use crate::progress::Progress;

const MAX_ROWS: usize = 10_000;

#[derive(Clone)]
struct List<T>(Vec<T>);

#[derive(clap::Args)]
#[command(next_help_heading = "What to sweep. Each takes a list, with commas between")]
pub struct Sweep {
    #[arg(long, value_name = "T", value_delimiter = ',', help = format!("{TOPOLOGY_HELP} [default: tree:8]"))]
    topology: Vec<String>,
    #[arg(help = format!("{} or all [default: auto]", fabric::algorithms().join(", ")))]
    #[arg(long, value_name = "A", value_delimiter = ',', value_parser = algorithms)]
    algorithm: Vec<List<AlgorithmChoice>>,
    /// Schedules as `plan --json` prints them, beside any algorithms
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    schedule: Vec<PathBuf>,
    /// Whether one frame may go to several other cards
    #[arg(
        long,
        value_name = "on|off",
        value_delimiter = ',',
        default_value = "on"
    )]
    #[arg(value_parser = fabric::on_or_off)]
    multicast: Vec<bool>,
    /// How long after the others the last rank enters each call. Times then count from there
    #[arg(long, value_name = "TIME", value_delimiter = ',', default_value = "0", value_parser = short_time)]
    late: Vec<Duration>,
    /// Seeds of the faults and the skew; 1-5 is five
    #[arg(long, visible_alias = "seeds", value_name = "S", value_delimiter = ',', default_value = "0", value_parser = seeds)]
    seed: Vec<List<u64>>,
}

fn algorithms(text: &str) -> Result<List<AlgorithmChoice>, String> {
    if text.trim().eq_ignore_ascii_case("all") {
        let all = algorithm::ALL.iter().map(|&one| AlgorithmChoice(Some(one)));
        return Ok(List(all.collect()));
    }
    fabric::algorithm(text)
        .map(|one| List(vec![one]))
        .map_err(|choices| choices + ", all")
}

fn seeds(text: &str) -> Result<List<u64>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse::<u64>(), last.trim().parse::<u64>()) {
        (Ok(first), Ok(last)) if first <= last && last - first < MAX_ROWS as u64 => {
            Ok(List((first..=last).collect()))
        }
        _ => Err(format!("give a number, or up to {MAX_ROWS} as FIRST-LAST")),
    }
}

/// The values that the swept options have in one experiment.
#[derive(Clone, PartialEq, Serialize)]
pub struct Setting {
    pub topology: String,
    /// An algorithm's name or a schedule's path.
    pub algorithm: String,
    pub multicast: bool,
    pub late_us: f64,
    pub seed: u64,
}

pub struct Experiment {
    pub setting: Setting,
    pub bench: Bench,
    pub simulator: SimulatorOptions,
}

/// A measured row, and what a program would get by default: `offload` or `host`.
#[derive(Serialize)]
pub struct ChosenRow {
    #[serde(flatten)]
    pub row: Row,
    pub chosen: &'static str,
}

impl Experiment {
    fn measure(
        &self,
        bytes: usize,
        recorder: &Recorder,
        progress: &mut Progress,
    ) -> Result<ChosenRow, BenchError> {
        let (bench, tick) = (&self.bench, |time| progress.tick(time));
        let row = bench.measure_with(bytes, self.simulator, recorder, tick)?;
        let is_offloaded = bench.is_chosen(&bench.table()?, bytes);
        let chosen = if is_offloaded { "offload" } else { "host" };
        Ok(ChosenRow { row, chosen })
    }
}

/// Builds an experiment for each combination of the swept options, and checks each at every size before any runs.
pub fn experiments(options: &Options) -> Result<Vec<Experiment>> {
    let Sweep {
        topology,
        algorithm,
        schedule,
        multicast,
        late,
        seed,
    } = &options.sweep;
    let mut algorithms = Vec::from_iter(algorithm.iter().flat_map(|list| &list.0).copied());
    if options.workload().fold() != FoldScope::All
        && (!schedule.is_empty() || algorithms.iter().any(|choice| choice.0.is_some()))
    {
        return Err(usage_error(
            "a scan has a schedule of its own: leave out --algorithm and --schedule",
        ));
    }
    if algorithms.is_empty() && !schedule.is_empty() && multicast.contains(&false) {
        return Err(usage_error(
            "--multicast off is for an --algorithm: a schedule says itself where frames go",
        ));
    }
    algorithms
        .extend((algorithms.is_empty() && schedule.is_empty()).then_some(AlgorithmChoice(None)));
    let by_name = algorithms
        .iter()
        .flat_map(|&one| multicast.iter().map(move |&on| (one, on, None)));
    let by_file = schedule
        .iter()
        .map(|path| (AlgorithmChoice(None), true, Some(path.as_path())));
    let plans = Vec::from_iter(by_name.chain(by_file));
    let seeds = Vec::from_iter(seed.iter().flat_map(|list| &list.0).copied());
    let counts = [
        topology.len().max(1),
        plans.len(),
        late.len(),
        seeds.len(),
        options.sizes().len(),
    ];
    if counts.into_iter().fold(1, usize::saturating_mul) > MAX_ROWS {
        return Err(usage_error(format!("a sweep has at most {MAX_ROWS} rows")));
    }

    let mut experiments = Vec::new();
    let default_topology = topology.is_empty().then_some(None);
    for given in topology.iter().map(Some).chain(default_topology) {
        let name = fabric::name(given, options.ranks).trim().to_owned();
        let topology = std::sync::Arc::new(Topology::load(&name).map_err(usage_error)?);
        for &(algorithm, multicast, path) in &plans {
            let context = || format!("on {name}");
            let planner =
                fabric::planner(&topology, algorithm, multicast, path).with_context(context)?;
            let ranks =
                fabric::members(&topology, &planner, options.ranks).with_context(context)?;
            let chosen = planner
                .plan_alone(&topology, ranks, options.workload().fold())?
                .by;
            // Beside named algorithms, `auto` is labelled, or its rows would look like those of the one it chose.
            let chosen = match algorithm.0 {
                None if algorithms.len() > 1 => format!("auto ({chosen})"),
                _ => chosen.into(),
            };
            for (&late, &seed) in late
                .iter()
                .flat_map(|late| seeds.iter().map(move |seed| (late, seed)))
            {
                let mut bench = Bench {
                    topology: topology.clone(),
                    ranks,
                    planner: planner.clone(),
                    workload: options.workload(),
                    conditions: options.conditions.conditions(),
                    faults: options.faults.seeded(seed),
                    tuning: options.tuning(),
                };
                bench.workload.late = picos(late);
                for &bytes in options.sizes() {
                    bench
                        .check(bytes)
                        .map_err(usage_error)
                        .with_context(context)?;
                }
                let setting = Setting {
                    topology: name.clone(),
                    algorithm: path.map_or(chosen.clone(), |path| path.display().to_string()),
                    multicast,
                    late_us: micros(picos(late)),
                    seed,
                };
                experiments.push(Experiment {
                    setting,
                    bench,
                    simulator: options.conditions.simulator(),
                });
            }
        }
    }
    Ok(experiments)
}

/// Measures each experiment at each size, and gives `on_row` the outcomes in that order.
pub fn measure<'a>(
    experiments: &'a [Experiment],
    sizes: &[usize],
    recorder: &Recorder,
    mut on_row: impl FnMut(&'a Setting, usize, Result<ChosenRow, BenchError>) -> Result<()>,
) -> Result<()> {
    let at_each_size = |experiment| sizes.iter().map(move |&bytes| (experiment, bytes));
    let jobs: Vec<(&Experiment, usize)> = experiments.iter().flat_map(at_each_size).collect();
    let (next, (sender, finished)) = (AtomicUsize::new(0), mpsc::channel());
    let work = |sender: mpsc::Sender<_>| loop {
        let index = next.fetch_add(1, Ordering::Relaxed);
        let Some(&(experiment, bytes)) = jobs.get(index) else {
            return;
        };
        let mut progress = Progress::new(format!("{bytes} bytes, {} of {}", index + 1, jobs.len()));
        tracing::info!("measuring row {} of {}", index + 1, jobs.len());
        let outcome = experiment.measure(bytes, recorder, &mut progress);
        drop(progress);
        if sender.send((index, outcome)).is_err() {
            return;
        }
    };
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // A recording holds the rows one after another, so it needs a single thread.
        let threads = if recorder.is_on() {
            1
        } else {
            cores.min(jobs.len())
        };
        for sender in std::iter::repeat_n(sender, threads) {
            scope.spawn(|| work(sender));
        }
        let (mut pending, mut next_row) = (BTreeMap::new(), 0);
        for (index, outcome) in finished {
            pending.insert(index, outcome);
            while let Some(outcome) = pending.remove(&next_row) {
                on_row(&jobs[next_row].0.setting, jobs[next_row].1, outcome)?;
                next_row += 1;
            }
        }
        Ok(())
    })
}
