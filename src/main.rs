//! The `netfold` command: parse, call a library, print.

#[cfg(feature = "sim")]
mod bench;
#[cfg(feature = "sim")]
mod campaign;
#[cfg(feature = "sim")]
mod conditions;
mod fabric;
mod help;
mod logging;
#[cfg(feature = "sim")]
mod mpiexec;
mod options;
mod plan;
#[cfg(feature = "sim")]
mod progress;
#[cfg(feature = "sim")]
mod recording;
#[cfg(feature = "sim")]
mod run;
mod study;
mod testbed;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{FromArgMatches, Parser};
use netfold_launch::failure;
#[cfg(feature = "sim")]
use netfold_launch::rehearsal;

/// MPI collectives in NetFPGA cards, or in their RTL under Verilator.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run an MPI program with its collectives done by simulated cards
    #[cfg(feature = "sim")]
    Run(run::Options),
    /// Do as `run` does, with the options of mpiexec, for test suites
    #[cfg(feature = "sim")]
    Mpiexec(mpiexec::Options),
    /// Time a collective on virtual time, against the fastest host algorithm
    #[cfg(feature = "sim")]
    Bench(bench::Options),
    /// Look for wrong answers and hangs, in random jobs under faults on virtual time
    #[cfg(feature = "sim")]
    Campaign(campaign::Options),
    /// Show, check or draw the cells and rules of a group with a member on every host
    Plan(plan::Options),
    /// Run an MPI program, record a trace of it and count its calls
    Profile(study::profile::Options),
    /// Count the calls of a trace or a model
    Census(study::census::Options),
    /// Derive a model for `predict` from traces at two or three numbers of ranks
    Model(study::model::Options),
    /// Predict a program's run time from a trace or a model, with and without offload
    #[cfg(feature = "sim")]
    Predict(study::predict::Options),
    /// Run an MPI program in real time on a slower network
    Emulate(study::emulate::Options),
    /// Score how much latency, bandwidth and other traffic slow a program
    Sensitivity(study::sensitivity::Options),
    /// Time netfold's own parts, one setting at a time
    #[cfg(feature = "sim")]
    Costs(study::costs::Options),
    /// Show the JSON of studies and of `bench` as text, as one page, or as figures
    Report(study::report::Options),
    /// Serve a testbed: set groups up on its cards
    Controller(testbed::controller::Options),
    /// Offer a card's registers to the controller, and a host's link to the doctor
    Agent(testbed::agent::Options),
    /// Be one rank, under your own mpirun or srun, with collectives done by a testbed's cards
    Exec(testbed::exec::Options),
    /// Under your own mpirun, time a testbed's cards against its MPI, for the controller to choose by
    Tune(testbed::tune::Options),
    /// Show a testbed's cards, groups, room and counters
    Status(testbed::status::Options),
    /// Find a testbed's cabling, compare it with the topology, and test each link
    Doctor(testbed::doctor::Options),
    /// Test the card in this machine: its bitstream, memories, arithmetic, ports, clock and latency
    Selftest(testbed::self_test::Options),
    /// Keep stand-in boards and hosts up, to rehearse a testbed on
    #[cfg(feature = "sim")]
    Sim {
        #[command(flatten)]
        options: rehearsal::Options,
        #[command(flatten)]
        faults: conditions::SeededFaults,
    },
    /// Print Wireshark's dissector of netfold's frames, in Lua
    Dissector,
    /// Print a shell's script for completing netfold's arguments
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    Manpages {
        /// Where to put them. It is made if need be
        folder: PathBuf,
    },
    /// Run a command on one of the machines of `netfold sim`
    #[cfg(feature = "sim")]
    #[command(hide = true)]
    Enter {
        folder: PathBuf,
        /// As ssh takes them: flags, the machine, and words for its shell
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<String>,
    },
    /// Become one rank of a job that netfold started
    #[command(hide = true)]
    Rank { job: PathBuf },
    /// Succeed if `netfold run` can use raw sockets here
    #[cfg(feature = "sim")]
    #[command(hide = true)]
    Probe,
}

fn main() -> ExitCode {
    unset_empty_variables();
    let matches = help::command().get_matches_from(arguments());
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let log = logging::start(matches!(
        command,
        Command::Controller(_) | Command::Agent(_)
    ));
    let outcome = log.and_then(|_guard| dispatch(command));
    outcome.unwrap_or_else(|error| failure::report(&error))
}

fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        #[cfg(feature = "sim")]
        Command::Run(options) => run::run(options),
        #[cfg(feature = "sim")]
        Command::Mpiexec(options) => mpiexec::run(options),
        #[cfg(feature = "sim")]
        Command::Bench(options) => bench::run(&options),
        #[cfg(feature = "sim")]
        Command::Campaign(options) => campaign::run(&options),
        Command::Plan(options) => plan::run(&options),
        Command::Profile(options) => study::profile::run(&options),
        Command::Census(options) => study::census::run(&options),
        Command::Model(options) => study::model::run(&options),
        #[cfg(feature = "sim")]
        Command::Predict(options) => study::predict::run(&options),
        Command::Emulate(options) => study::emulate::run(&options),
        Command::Sensitivity(options) => study::sensitivity::run(&options),
        #[cfg(feature = "sim")]
        Command::Costs(options) => study::costs::run(&options),
        Command::Report(options) => study::report::run(&options),
        Command::Controller(options) => testbed::controller::run(&options),
        Command::Agent(options) => testbed::agent::run(options),
        Command::Exec(options) => testbed::exec::run(&options),
        Command::Tune(options) => testbed::tune::run(&options),
        Command::Status(options) => testbed::status::run(&options),
        Command::Doctor(options) => testbed::doctor::run(&options),
        Command::Selftest(options) => testbed::self_test::run(&options),
        #[cfg(feature = "sim")]
        Command::Sim { options, faults } => rehearsal::run(&options, (&faults).into()),
        #[cfg(feature = "sim")]
        Command::Enter { folder, words } => rehearsal::enter(&folder, &words),
        Command::Dissector => failure::print(netfold_wire::dissector::lua()),
        Command::Completions { shell } => help::completions(shell),
        Command::Manpages { folder } => help::manpages(&folder),
        Command::Rank { job } => netfold_launch::become_rank(&job),
        #[cfg(feature = "sim")]
        Command::Probe => netfold_launch::transport::probe(),
    }
}

/// Unsets empty `NETFOLD_*` variables, because scripts and systemd unit files write `NETFOLD_X=` to mean unset.
#[allow(unsafe_code)]
fn unset_empty_variables() {
    for (name, value) in std::env::vars_os() {
        if value.is_empty() && name.as_encoded_bytes().starts_with(b"NETFOLD_") {
            // SAFETY: no other thread has started yet.
            unsafe { std::env::remove_var(name) };
        }
    }
}

/// The command line, with `mpirun`'s `-np` replaced by `-n` where it cannot be an argument of the user's program.
fn arguments() -> Vec<OsString> {
    let mut words = Vec::from_iter(std::env::args_os());
    if words.get(1).is_some_and(|verb| verb == "mpiexec") {
        return words;
    }
    let options = words.iter().position(|word| word == "--").unwrap_or(3);
    if let Some(word) = words.iter_mut().take(options).find(|word| *word == "-np") {
        *word = "-n".into();
    }
    words
}
