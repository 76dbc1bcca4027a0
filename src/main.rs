//! The `netfold` command: parse, call a library, print.

#[cfg(feature = "sim")]
mod bench;
mod failure;
mod options;
mod plan;
#[cfg(feature = "sim")]
mod run;
#[cfg(feature = "sim")]
mod units;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

/// MPI collectives in NetFPGA cards, or in their RTL under Verilator.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run an MPI program with its collectives done by simulated cards
    #[cfg(feature = "sim")]
    Run(run::Options),
    /// Time a collective on virtual time, against the fastest host algorithm
    #[cfg(feature = "sim")]
    Bench(bench::Options),
    /// Show the cells and rules of a group with a member on every host
    Plan(plan::Options),
    /// Become one rank of `netfold run`
    #[cfg(feature = "sim")]
    #[command(hide = true)]
    Rank { job: std::path::PathBuf },
    /// Succeed if `netfold run` can use raw sockets here
    #[cfg(feature = "sim")]
    #[command(hide = true)]
    Probe,
}

fn main() -> ExitCode {
    let outcome = match Command::parse_from(arguments()) {
        #[cfg(feature = "sim")]
        Command::Run(options) => run::run(options),
        #[cfg(feature = "sim")]
        Command::Bench(options) => bench::bench(&options),
        Command::Plan(options) => plan::plan(&options),
        #[cfg(feature = "sim")]
        Command::Rank { job } => run::become_rank(&job),
        #[cfg(feature = "sim")]
        Command::Probe => run::probe(),
    };
    outcome.unwrap_or_else(|error| failure::report(&error))
}

/// Takes `mpirun`'s `-np` for `-n`, where it cannot be an argument of the user's program.
fn arguments() -> Vec<OsString> {
    let mut words = Vec::from_iter(std::env::args_os());
    let options = words.iter().position(|word| word == "--").unwrap_or(3);
    if let Some(word) = words.iter_mut().take(options).find(|word| *word == "-np") {
        *word = "-n".into();
    }
    words
}
