//! `netfold census`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Args)]
pub struct Options {
    /// A trace's folder, or a model's file
    #[arg(value_name = "TRACE|MODEL")]
    program: PathBuf,
    /// How many ranks a model has [default: its own]
    #[arg(short = 'n', long)]
    ranks: Option<u32>,
    #[command(flatten)]
    results: super::Results,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    options.results.report(|| {
        let program = super::open_program(&options.program, options.ranks)?;
        Ok(netfold_study::census::census(&program)?)
    })
}
