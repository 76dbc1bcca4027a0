//! `netfold run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use netfold_driver::OffloadPolicy;
use netfold_driver::Transport;
use netfold_lab::programs::Cluster;
use netfold_launch::failure::{FAILED, say, usage_error};
use netfold_launch::min_offload::MinOffload;
use netfold_launch::report::pluralize;
use netfold_launch::simulated::SimulatedRun;
use netfold_launch::{ExitReason, Launcher, MAX_RANKS, Programs, ranks, transport};
use netfold_runner::timed::{Compute, TimedRun};
use netfold_study::report::OutputFile;
use netfold_study::units::choose;

use crate::conditions::{ClusterOptions, ConditionOverrides, SeededFaults};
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
    #[arg(long, value_name = "raw|udp|unix", conflicts_with = "timed")]
    transport: Option<Transport>,
    /// Write the counts of calls, and the cards' counters, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Exit with 125 if no call was offloaded. On two hosts, where little gains, it implies --always
    #[arg(long)]
    require_offload: bool,
    /// Exit with 125 if a smaller share of calls was offloaded: `90%` of all, or `bcast=100%`. Takes a list, and on two hosts implies --always
    #[arg(long, value_name = "[CALL=]SHARE", value_delimiter = ',')]
    min_offload: Vec<MinOffload>,
    /// Print no summary
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    stalls: StallTimeouts,
    /// The program and its arguments. `: -n RANKS PROGRAM` adds another to the job
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    timed: Timed,
    #[command(flatten)]
    conditions: ConditionOverrides,
    #[command(flatten)]
    offload: Offload,
    #[command(flatten)]
    faults: SeededFaults,
    #[command(flatten)]
    recording: Recording,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Virtual time. These options and the conditions need --timed")]
struct Timed {
    /// Run on the simulated network's clock, and say where the time went; with --off, time the baseline
    #[arg(long)]
    timed: bool,
    /// What the work between MPI calls takes: its CPU time, or nothing [default: measured]
    #[arg(long, value_name = "measured|none", value_parser = |text: &str| choose(text, &Compute::ALL, Compute::name))]
    compute: Option<Compute>,
    #[command(flatten)]
    cluster: ClusterOptions,
}

pub fn run(mut options: Options) -> Result<ExitCode> {
    let Timed { timed, compute, .. } = options.timed;
    let given = (compute, &options.timed.cluster, &options.conditions);
    if !timed && given != (None, &Default::default(), &Default::default()) {
        return Err(usage_error(
            "a run on the wall clock has no conditions, --engine, --compute, --mpi-network or --set-up: add --timed",
        ));
    }
    let programs = Programs::parse(&options.mpirun, options.ranks, &options.command)?;
    options.ranks = programs.ranks();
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
    let launcher = Launcher::choose(&options.mpirun, programs)?;
    let report_file = OutputFile::open_optional("--report", options.report.as_deref())?;
    let simulator = options.conditions.simulator();
    let recording = options.recording.open(&topology, simulator.engine)?;
    let transport = (!timed)
        .then(|| transport::enter(options.transport))
        .transpose()?;
    let recorder = recording.start()?;

    let mut policy = OffloadPolicy::from(&options.offload);
    policy.always |= (options.require_offload || !options.min_offload.is_empty()) && members == 2;
    let (faults, timeout) = ((&options.faults).into(), options.mpirun.timeout());
    let StallTimeouts {
        stall_after,
        give_up_after,
    } = options.stalls;
    let outcome = if let Some(transport) = transport {
        let run = SimulatedRun {
            topology,
            planner,
            ranks,
            transport,
            faults,
            policy,
            stall_after,
            give_up_after,
            timeout,
        };
        (run.run(&launcher, &recorder)).map(|(ending, report)| (Ok(ending), report))
    } else {
        let mut cluster = Cluster::new(topology, ranks);
        (cluster.planner, cluster.faults, cluster.policy) = (planner, faults, policy);
        options
            .timed
            .cluster
            .apply(&options.conditions, &mut cluster);
        let run = TimedRun {
            cluster,
            compute: compute.unwrap_or_default(),
            stall_after,
            timeout,
        };
        run.run(&launcher, &recorder)
    };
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
    let mut shortfalls = Vec::from_iter(
        options
            .min_offload
            .iter()
            .filter_map(|least| least.shortfall(&report)),
    );
    if options.require_offload && report.offloaded() == 0 {
        shortfalls.push("--require-offload: no call was offloaded".into());
    }
    Ok(ExitCode::from(match ending? {
        ExitReason::Exited(0) if !shortfalls.is_empty() => {
            shortfalls.iter().for_each(say);
            FAILED
        }
        other => other.status(),
    }))
}
