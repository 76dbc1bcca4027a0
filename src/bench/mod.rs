//! `netfold bench`.

mod export;
mod options;
mod sweep;
mod swept;
mod table;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use netfold_lab::sweep::{Event, Experiment, Outcome, SweepError};
use netfold_launch::failure::{StdoutClosed, print, print_line, say, usage_error};
use netfold_launch::report::pluralize;
use netfold_network::Recorder;
use netfold_study::report::OutputFile;
use netfold_study::sweep::{Row, RowStore, Task};

use self::table::Table;
use crate::progress::{Progress, simulated_time};

pub use self::options::{Options, ops};

pub fn run(options: &Options) -> Result<ExitCode> {
    let experiments = sweep::experiments(options)?;
    if options.store.is_some() && options.recording.is_wanted() {
        return Err(usage_error(
            "a stored row is not simulated again, so it cannot be recorded: leave out --store",
        ));
    }
    if options.recording.has_waveform() && experiments.len() > 1 {
        return Err(usage_error(
            "--waveform is of one row: give --sizes one size, and sweep nothing",
        ));
    }
    let task = options
        .split
        .then(|| Task::from_environment(|name| std::env::var(name).ok()));
    let task = task
        .transpose()
        .map_err(|advice| usage_error(format!("--split: {advice}")))?;
    let store = options.store.as_deref().map(RowStore::open).transpose()?;
    match task {
        Some(task) => run_share(task, &experiments, store.as_ref()),
        None => run_all(options, &experiments, store.as_ref()),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// Measures one task's rows into the store, and prints none.
fn run_share(task: Task, experiments: &[Experiment], store: Option<&RowStore>) -> Result<()> {
    let share = task.share(&Vec::from_iter(experiments.iter().map(Experiment::weight)));
    let share = Vec::from_iter(share.into_iter().map(|index| &experiments[index]));
    let label = format!("task {} of {}", task.index + 1, task.count);
    measure(&label, &share, store, &Recorder::default(), |_, _| Ok(()))?;
    say(format!(
        "{label} has stored its {}: when all have, leave out --split to get the results",
        pluralize(share.len(), "row")
    ));
    Ok(())
}

fn run_all(options: &Options, experiments: &[Experiment], store: Option<&RowStore>) -> Result<()> {
    let (first, all) = (&experiments[0], Vec::from_iter(experiments));
    let plot = OutputFile::open_optional("--plot", options.plot.as_deref())?;
    let recording =
        (options.recording).open(&first.bench.topology, first.options.simulator.engine)?;
    let recorder = recording.start()?;
    let table = Table::new(&Vec::from_iter(
        experiments.iter().map(Experiment::settings),
    ));
    let (mut rows, mut unfit) = (Vec::new(), Vec::new());
    let is_verified = |row: &Row| row.get("verified") == Some(&true.into());
    let measured = measure("bench", &all, store, &recorder, |experiment, outcome| {
        let mut row = experiment.settings();
        match outcome {
            Outcome::Unfit(cause) => {
                row.remove("bytes");
                if unfit.last() != Some(&row) {
                    let Experiment {
                        algorithm,
                        topology,
                        ..
                    } = experiment;
                    let jobs = experiment.options.contention.jobs;
                    let jobs = String::from_iter((jobs > 1).then(|| format!(" for {jobs} jobs")));
                    say(format!(
                        "{algorithm} does not fit {topology}{jobs}: {cause}"
                    ));
                    unfit.push(row);
                }
                return Ok(());
            }
            Outcome::Measured(results) => row.extend(results),
        }
        if !options.json && !options.csv {
            if rows.is_empty() {
                print(table.heading())?;
            }
            let has_other_use = plot.is_some() || store.is_some() || recorder.is_on();
            ensure!(
                print_line(table.line(&row))? || has_other_use || !is_verified(&row),
                StdoutClosed
            );
        }
        rows.push(row);
        Ok(())
    });
    let recorded = recorder.finish();
    measured?;
    if rows.is_empty() {
        return Err(usage_error(
            "nothing was measured: give another algorithm, or fewer ranks",
        ));
    }

    if options.json {
        print(format!("{:#}", export::json(first, &rows, &unfit)))?;
    } else if options.csv {
        print(export::csv(&rows)?.trim_end())?;
    }
    let is_right = rows.iter().all(is_verified);
    if let Some(file) = plot {
        file.write(&export::plot(rows)?)?;
    }
    recorded?;
    ensure!(is_right, "a result was wrong: please report this");
    Ok(())
}

/// Gives `on_row` the outcomes in order, and shows the progress between them.
fn measure(
    label: &str,
    experiments: &[&Experiment],
    store: Option<&RowStore>,
    recorder: &Recorder,
    mut on_row: impl FnMut(&Experiment, Outcome) -> Result<()>,
) -> Result<()> {
    let mut progress = Progress::new(label.into());
    netfold_lab::sweep::run(experiments, store, recorder, |event| match event {
        Event::Row(experiment, outcome) => {
            progress.clear();
            on_row(experiment, outcome)
        }
        Event::Progress(state) => {
            let detail = match state.left {
                Some(left) if left.as_secs() < 120 => {
                    format!("about {} s left", left.as_secs() + 1)
                }
                Some(left) => format!("about {} min left", left.as_secs() / 60),
                None => simulated_time(state.simulated),
            };
            progress.show(|| format!("{} of {} rows, {detail}", state.done, experiments.len()));
            Ok(())
        }
    })
    .map_err(|error| match error.downcast() {
        Ok(SweepError::Store(cause)) => cause.into(),
        Ok(other) => other.into(),
        Err(error) => error,
    })
}
