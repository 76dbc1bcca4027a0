//! `netfold sim`, and the hidden command behind its `ssh` script.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use netfold_launch::rehearsal;

use crate::options::SeededFaults;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    rehearsal: rehearsal::Options,
    #[command(flatten)]
    faults: SeededFaults,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    rehearsal::run(&options.rehearsal, (&options.faults).into())
}

#[derive(clap::Args)]
pub struct EnterOptions {
    folder: PathBuf,
    /// As ssh takes them: flags, the machine, and words for its shell
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

pub fn enter(options: &EnterOptions) -> Result<ExitCode> {
    rehearsal::enter(&options.folder, &options.words)
}
