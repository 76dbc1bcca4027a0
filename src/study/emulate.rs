//! `netfold emulate`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use netfold_launch::ExitReason;
use netfold_launch::failure::say;
use netfold_launch::report::pluralize;
use netfold_runner::metered::{self, Metered};
use netfold_study::Report;
use netfold_study::report::Table;
use serde_json::json;

use super::{Network, describe, write_report};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    launch: metered::Options,
    /// Seed the bursts of other traffic
    #[arg(long, value_name = "S", default_value = "0")]
    seed: u64,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    network: Network,
    #[command(flatten)]
    files: netfold_study::report::Options,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let links = options.network.links().unwrap_or_default();
    let files = options.files.open()?;
    let mut metered = Metered::new(&options.launch, &options.command)?;
    let run = metered.run(Some(links), options.seed, None)?;
    let Some(summary) = run.summary() else {
        if run.ending == ExitReason::Exited(0) {
            say(metered::NO_MPI_INIT);
        }
        return Ok(run.ending.status().into());
    };
    let mut report = Report::new(format!(
        "{} on an emulated network of {}",
        pluralize(metered.ranks, "rank"),
        describe(links)
    ));
    report.warn(run.unmetered_warning());
    report.warn(run.overrun_warning(metered.oversubscribed));
    let mut table = Table::new(
        "emulation",
        "From MPI_Init to MPI_Finalize",
        &[
            ("seconds", "Seconds"),
            ("waits", "Waits for data"),
            ("overruns", "Longer than asked"),
        ],
    );
    let seconds = summary.elapsed as f64 / 1e9;
    table.push(json!({ "seconds": seconds, "waits": summary.waits, "overruns": summary.overruns }));
    report.tables.push(table);
    let title = &report.title;
    say(format!(
        "{title}: {seconds:.3} s from MPI_Init to MPI_Finalize"
    ));
    write_report(files, &report)?;
    Ok(run.ending.status().into())
}
