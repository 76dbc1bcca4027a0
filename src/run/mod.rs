//! `netfold run`: simulated cards, the controller and `mpirun`, from start to summary.

mod site;
mod switches;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow};
use netfold_controller::service::Listener;
use netfold_controller::{Controller, Planner, Topology, card};
use netfold_driver::Transport;
use netfold_network::Recorder;
use netfold_network::live::{Edge, Network};

pub use self::site::Site;
use self::switches::Switches;
use crate::fabric::{self, Fabric};
use crate::failure::{FAILED, mistake, say};
use crate::launch::{self, Ending, Launcher, MAX_RANKS, Supervisor, ranks};
use crate::options::{Offload, SeededFaults, Stalls};
use crate::recording::Recording;
use crate::report::Report;
use crate::transport;
use netfold_study::report::OutputFile;

/// Each takes 4 MB.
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
    mpirun: launch::Options,
    /// How frames reach the cards [default: raw where namespaces are allowed, else unix]
    #[arg(long, value_name = "raw|udp|unix")]
    transport: Option<Transport>,
    /// Write the counts of calls, and the cards' counters, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Exit with 125 if no call was offloaded
    #[arg(long)]
    require_offload: bool,
    /// Print no summary
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    stalls: Stalls,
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
    let ranks = options
        .ranks
        .unwrap_or(0)
        .max(fabric::members(&topology, &planner, hosts)?);
    if ranks > MAX_RANKS
        || topology.cards().len() > MAX_CARDS
        || topology.switches().len() > MAX_SWITCHES
    {
        return Err(mistake(format!(
            "a live run takes at most {MAX_RANKS} ranks, {MAX_CARDS} cards and {MAX_SWITCHES} switches: \
             give a smaller topology, or fewer ranks with -n"
        )));
    }
    let launcher = Launcher::choose(&options.mpirun, &options.command)?;
    let report_file = options
        .report
        .as_deref()
        .map(|path| OutputFile::open("--report", path))
        .transpose()?;
    let recording = options.recording.open(&topology)?;
    let transport = transport::enter(options.transport)?;
    let recorder = recording.start()?;

    let outcome = crate::runtime()?.block_on(async {
        // From here on a signal leaves nothing behind.
        let supervisor = Supervisor::new()?;
        let site = Site::new(ranks.min(topology.hosts().len()), transport)?;
        site.describe(&topology, ranks, &options, &launcher.program)?;
        // The simulator needs the cores too.
        let mpirun = launcher.command(ranks, &site.job, true)?;
        simulate(
            &options, topology, planner, &site, &recorder, supervisor, mpirun,
        )
        .await
    });
    // The record of a run that failed is the one most wanted.
    let recorded = recorder.finish();
    let (ending, report) = outcome?;

    if !options.quiet {
        say(report.summary(&format!(
            "{} on {}",
            crate::report::counted(ranks, "rank"),
            options.fabric.name(options.ranks)
        )));
    }
    if let Some(file) = report_file {
        file.write(&report.to_json())?;
    }
    recorded?;
    Ok(ExitCode::from(match ending {
        Ending::Exited(0) if options.require_offload && report.offloaded() == 0 => {
            say("--require-offload: no call was offloaded");
            FAILED
        }
        other => other.status(),
    }))
}

async fn simulate(
    options: &Options,
    topology: Topology,
    planner: Planner,
    site: &Site,
    recorder: &Recorder,
    mut supervisor: Supervisor,
    mpirun: Command,
) -> Result<(Ending, Report)> {
    let mut network =
        Network::recorded(topology.clone(), (&options.faults).into(), recorder.clone())?;
    let mut edge = site.edge().await.context("cannot cable the hosts")?;
    let mut switches = Switches::start(&topology, site.job.folder(), &mut edge)
        .await
        .context("cannot start the switches")?;
    supervisor.spare_children();
    let mut controller = Controller::new(
        topology.clone(),
        network.cards().to_vec(),
        switches.remotes.clone(),
    )?;
    controller.planner = planner;
    recorder.name_cells(&mut controller);
    let controller = Arc::new(Mutex::new(controller));
    let listener = Listener::bind(&site.controller(), None).await?;

    let ending = tokio::select! {
        ending = supervisor.run(mpirun, options.mpirun.timeout()) => ending.context("cannot run mpirun"),
        Err(error) = edge.serve(&mut network) => Err(error).context("the simulated network failed"),
        () = switches.ended() => Err(anyhow!("the switches have died: ovs-vswitchd has ended")),
        Err(error) = listener.serve(Arc::clone(&controller), say) => Err(error).context("the controller failed"),
    };
    // Ends what is left, so that the counts are final and the job's folder stays removed.
    drop(supervisor);
    let (ending, mut report) = (ending?, gather(site, &topology, &network, &edge)?);
    switches.report(&topology, &mut report)?;
    report.groups = controller
        .lock()
        .expect("a panic ends the run")
        .planned
        .clone();
    Ok((ending, report))
}

fn gather(site: &Site, topology: &Topology, network: &Network, edge: &Edge) -> Result<Report> {
    let mut tallies = Vec::new();
    for entry in std::fs::read_dir(site.tally())? {
        tallies.push(std::fs::read(entry?.path()).context("cannot read a rank's counts")?);
    }
    let mut report = Report::new(true, site.transport, &tallies);
    for (described, registers) in topology.cards().iter().zip(network.cards()) {
        report.add_card(&described.name, card::counters(&mut registers.clone())?);
    }
    let faults = network.fault_counts();
    report.links.extend([
        ("lost", faults.lost),
        ("duplicated", faults.duplicated),
        ("reordered", faults.reordered),
        ("corrupted", faults.corrupted),
        ("overflowed", edge.overflowed()),
    ]);
    Ok(report)
}
