//! `netfold costs`.

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Args)]
pub struct Options {
    /// How many times to take each measured figure
    #[arg(long, value_name = "N", default_value = "25", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    repeat: u32,
    #[command(flatten)]
    results: super::Results,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    options
        .results
        .report(|| netfold_runner::costs::report(options.repeat))
}
