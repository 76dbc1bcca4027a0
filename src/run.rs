//! `netfold run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use netfold_driver::OffloadPolicy;
use netfold_driver::Transport;
use netfold_launch::failure::{FAILED, say, usage_error};
use netfold_launch::report::pluralize;
use netfold_launch::simulated::SimulatedRun;
use netfold_launch::{ExitReason, Launcher, MAX_RANKS, ranks, transport};
use netfold_study::report::OutputFile;

use crate::conditions::SeededFaults;
use crate::fabric::{self, Fabric};
use crate::options::{Offload, StallTimeouts};
use crate::recording::Recording;

/// Each simulated card takes 4 MB of memory.
const MAX_CARDS: usize = 1024;
const MAX_SWITCHES: usize = 128;

#[derive(clap::Args)]
pub struct Options {
    /// How many ranks to start [default: one for each host, or for each member of a schedule]
    #[arg(short = 'n', long, visible_alias = "np", value_parser = ranks)]
    ranks: Option<usize>,
    #[command(flatten)]
    fabric: Fabric,
    #[command(flatten)]
    mpirun: netfold_launch::Options,
    /// How frames reach the cards [default: raw where namespaces are allowed, else unix]
    #[arg(long, value_name = "raw|udp|unix")]
    transport: Option<Transport>,
    /// Write the counts of calls, and the cards' counters, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Exit with 125 if no call was offloaded. On two hosts, where little gains, it implies --always
    #[arg(long)]
    require_offload: bool,
    /// Print no summary
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    stalls: StallTimeouts,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    offload: Offload,
    #[command(flatten)]
    faults: SeededFaults,
    #[command(flatten)]
    recording: Recording,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let (topology, planner) = options.fabric.load(options.ranks)?;
    let hosts = options.ranks.map(|ranks| ranks.min(topology.hosts().len()));
    let members = fabric::members(&topology, &planner, hosts)?;
    let ranks = options.ranks.unwrap_or(0).max(members);
    if ranks > MAX_RANKS
        || topology.cards().len() > MAX_CARDS
        || topology.switches().len() > MAX_SWITCHES
    {
        return Err(usage_error(format!(
            "a live run takes at most {MAX_RANKS} ranks, {MAX_CARDS} cards and {MAX_SWITCHES} switches: \
             give a smaller topology, or fewer ranks with -n"
        )));
    }
    let launcher = Launcher::choose(&options.mpirun, &options.command)?;
    let report_file = OutputFile::open_optional("--report", options.report.as_deref())?;
    let recording = options.recording.open(&topology)?;
    let transport = transport::enter(options.transport)?;
    let recorder = recording.start()?;

    let mut policy = OffloadPolicy::from(&options.offload);
    policy.always |= options.require_offload && members == 2;
    let run = SimulatedRun {
        topology,
        planner,
        ranks,
        transport,
        faults: (&options.faults).into(),
        policy,
        stall_after: options.stalls.stall_after,
        give_up_after: options.stalls.give_up_after,
        timeout: options.mpirun.timeout(),
    };
    let outcome = run.run(&launcher, &recorder);
    // Finish the recording before checking the outcome: a failed run is when the recording is most useful.
    let recorded = recorder.finish();
    let (ending, report) = outcome?;

    if !options.quiet {
        let name = options.fabric.name(options.ranks);
        say(report.summary(&format!("{} on {name}", pluralize(ranks, "rank"))));
    }
    if let Some(file) = report_file {
        file.write(&report.to_json())?;
    }
    recorded?;
    Ok(ExitCode::from(match ending {
        ExitReason::Exited(0) if options.require_offload && report.offloaded() == 0 => {
            say("--require-offload: no call was offloaded");
            FAILED
        }
        other => other.status(),
    }))
}
