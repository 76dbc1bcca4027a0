//! `netfold emulate`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use netfold_launch::Ending;
use netfold_launch::failure::say;
use netfold_launch::report::counted;
use netfold_runner::metered::{self, Metered};
use netfold_study::Report;
use netfold_study::report::Table;
use netfold_trace::LinkParams;
use serde_json::json;

use super::{Network, describe, finish};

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
    let links = options.network.links().unwrap_or(LinkParams {
        latency: 0,
        bandwidth: None,
        traffic: 0.0,
    });
    let (files, mut metered) = (
        options.files.open()?,
        Metered::new(&options.launch, &options.command)?,
    );
    let run = metered.run(Some(links), options.seed, None)?;
    let Some(all) = run.summary() else {
        if run.ending == Ending::Exited(0) {
            say(metered::UNSEEN);
        }
        return Ok(run.ending.status().into());
    };
    let mut report = Report::new(format!(
        "{} on an emulated network of {}",
        counted(metered.ranks, "rank"),
        describe(links)
    ));
    report.warn(run.unmetered());
    report.warn(run.overruns(metered.crowded));
    let mut table = Table::new(
        "emulation",
        "From MPI_Init to MPI_Finalize",
        &[
            ("seconds", "Seconds"),
            ("waits", "Waits for data"),
            ("overruns", "Longer than asked"),
        ],
    );
    table.push(json!({ "seconds": all.elapsed as f64 / 1e9, "waits": all.waits, "overruns": all.overruns }));
    report.tables.push(table);
    say(format!(
        "{}: {:.3} s from MPI_Init to MPI_Finalize",
        report.title,
        all.elapsed as f64 / 1e9
    ));
    finish(files, &report)?;
    Ok(run.ending.status().into())
}
