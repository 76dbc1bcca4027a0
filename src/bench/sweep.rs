//! Every combination of the options that take a list.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use netfold_lab::bench::Bench;
use netfold_lab::sweep::Experiment;
use netfold_launch::failure::usage_error;
use netfold_planning::conditions::picos;
use netfold_planning::{Topology, algorithm};
use netfold_study::sweep::RowStore;
use netfold_study::units::short_time;
use netfold_wire::control::FoldScope;

use super::Options;
use crate::fabric::{self, AlgorithmChoice, TOPOLOGY_HELP};

const MAX_ROWS: usize = 10_000;

#[derive(Clone)]
struct List<T>(Vec<T>);

#[derive(clap::Args)]
#[command(
    next_help_heading = "What to sweep. Each takes a list with commas between, as do the faults and the conditions"
)]
pub struct Sweep {
    #[arg(long, value_name = "T", value_delimiter = ',', help = format!("{TOPOLOGY_HELP} [default: tree:8]"))]
    topology: Vec<String>,
    /// Have a rank on only the first N hosts. It also stands for the N of a topology such as openflow:N
    #[arg(short = 'n', long, value_name = "N", value_delimiter = ',')]
    ranks: Vec<usize>,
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

/// An algorithm with its multicast setting, or a schedule's file.
type PlanSource<'a> = (AlgorithmChoice, bool, Option<&'a Path>);

impl Sweep {
    fn plan_sources(&self, fold: FoldScope) -> Result<Vec<PlanSource<'_>>> {
        let Self {
            schedule,
            multicast,
            ..
        } = self;
        let mut algorithms =
            Vec::from_iter(self.algorithm.iter().flat_map(|list| &list.0).copied());
        if fold != FoldScope::All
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
        algorithms.extend(
            (algorithms.is_empty() && schedule.is_empty()).then_some(AlgorithmChoice(None)),
        );
        let by_name =
            (algorithms.iter()).flat_map(|&one| multicast.iter().map(move |&on| (one, on, None)));
        let by_file =
            (schedule.iter()).map(|path| (AlgorithmChoice(None), true, Some(path.as_path())));
        Ok(by_name.chain(by_file).collect())
    }

    /// Each topology's name or path, with each number of ranks.
    fn fabrics(&self) -> impl Iterator<Item = (String, Option<usize>)> {
        or_default(&self.topology).flat_map(|given| {
            or_default(&self.ranks).map(move |ranks| {
                let name = fabric::name(given, ranks.copied());
                (name.trim().to_owned(), ranks.copied())
            })
        })
    }
}

/// Each item of a list, or one `None` if the list is empty.
fn or_default<T>(list: &[T]) -> impl Iterator<Item = Option<&T>> {
    list.iter().map(Some).chain(list.is_empty().then_some(None))
}

/// An experiment for each combination of the swept options. Each is checked before any runs.
pub fn experiments(options: &Options) -> Result<Vec<Experiment>> {
    let sweep = &options.sweep;
    let sources = sweep.plan_sources(options.fold())?;
    let seeds = Vec::from_iter(sweep.seed.iter().flat_map(|list| &list.0).copied());
    let counts = [
        sweep.topology.len().max(1),
        sweep.ranks.len().max(1),
        sources.len(),
        options.variants.count(),
        sweep.late.len(),
        seeds.len(),
        options.sizes().len(),
    ];
    if counts.into_iter().fold(1, usize::saturating_mul) > MAX_ROWS {
        return Err(usage_error(format!("a sweep has at most {MAX_ROWS} rows")));
    }
    let variants = options.variants.combinations()?;
    let has_named = sources.iter().any(|source| source.0.0.is_some());
    let mut experiments = Vec::new();
    for (name, wanted) in sweep.fabrics() {
        let topology = Arc::new(Topology::load(&name).map_err(usage_error)?);
        let context = || format!("on {name}");
        for &(algorithm, multicast, path) in &sources {
            let planner =
                fabric::planner(&topology, algorithm, multicast, path).with_context(context)?;
            let ranks = fabric::members(&topology, &planner, wanted).with_context(context)?;
            let by = planner.plan_alone(&topology, ranks, options.fold())?.by;
            let algorithm = match (path, algorithm.0) {
                (Some(path), _) => path.display().to_string(),
                // Beside named algorithms, `auto` is labelled, or its rows would look like those of the one it chose.
                (None, None) if has_named => format!("auto ({by})"),
                _ => by.into(),
            };
            let files = [Path::new(&name)].into_iter().chain(path);
            let files = files.filter(|file| options.store.is_some() && file.is_file());
            let fingerprint = RowStore::fingerprint(files)?;
            let timings =
                || (sweep.late.iter()).flat_map(|late| seeds.iter().map(move |seed| (late, seed)));
            for (variant, (&late, &seed)) in variants
                .iter()
                .flat_map(|one| timings().map(move |timing| (one, timing)))
            {
                let mut bench = Bench {
                    topology: topology.clone(),
                    ranks,
                    planner: planner.clone(),
                    workload: options.workload(variant),
                    conditions: variant.conditions.conditions(),
                    faults: variant.faults.seeded(seed),
                    tuning: options.tuning(variant),
                };
                bench.workload.late = picos(late);
                for &bytes in options.sizes() {
                    let options = variant.run_options();
                    let checked = bench.check_jobs(bytes, options.contention.jobs);
                    checked.map_err(usage_error).with_context(context)?;
                    experiments.push(Experiment {
                        bench: bench.clone(),
                        options,
                        bytes,
                        topology: name.clone(),
                        algorithm: algorithm.clone(),
                        fingerprint: fingerprint.clone(),
                    });
                }
            }
        }
    }
    Ok(experiments)
}
