//! Runs a program on simulated cards: the network, the controller and `mpirun`, from start to report.

mod endpoints;
mod switches;

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use netfold_controller::service::Listener;
use netfold_controller::{Controller, card};
use netfold_driver::{OffloadPolicy, Transport};
use netfold_network::live::{HostPorts, Network, bridge};
use netfold_network::{FaultCounts, Faults, Recorder};
use netfold_planning::{Planner, Topology};

use self::switches::Switches;
use crate::failure::say;
use crate::report::Report;
use crate::{ExitReason, Launcher, Supervisor};

pub use self::endpoints::HostEndpoints;

pub struct SimulatedRun {
    pub topology: Topology,
    pub planner: Planner,
    pub ranks: usize,
    /// The result of [`crate::transport::enter`].
    pub transport: Transport,
    pub faults: Faults,
    pub policy: OffloadPolicy,
    /// As in [`netfold_driver::Settings`].
    pub stall_after: Duration,
    pub give_up_after: Duration,
    pub timeout: Option<Duration>,
}

impl SimulatedRun {
    pub fn run(&self, launcher: &Launcher, recorder: &Recorder) -> Result<(ExitReason, Report)> {
        crate::runtime()?.block_on(async {
            // The supervisor comes first: once it handles signals, a signal cannot leave files or processes behind.
            let supervisor = Supervisor::new()?;
            let endpoints =
                HostEndpoints::new(self.ranks.min(self.topology.hosts().len()), self.transport)?;
            endpoints.describe(self, launcher)?;
            // Waiting ranks yield, because the simulator needs the cores too.
            let mpirun = launcher.command(self.ranks, &endpoints.job, true)?;
            simulate(self, &endpoints, recorder, supervisor, mpirun).await
        })
    }
}

async fn simulate(
    run: &SimulatedRun,
    endpoints: &HostEndpoints,
    recorder: &Recorder,
    mut supervisor: Supervisor,
    mpirun: Command,
) -> Result<(ExitReason, Report)> {
    let topology = &run.topology;
    let mut network = Network::recorded(topology.clone(), run.faults, recorder.clone())?;
    let mut host_ports = endpoints
        .open_host_ports()
        .await
        .context("cannot cable the hosts")?;
    match run.transport {
        Transport::Unix => network.model_plain_switch(),
        _ => (bridge::attach(topology, &mut host_ports).await)
            .context("cannot make a Linux bridge")?,
    }
    let mut switches = Switches::start(topology, endpoints.job.folder(), &mut host_ports)
        .await
        .context("cannot start the switches")?;
    supervisor.exempt_current_children();
    let cards = network.cards().to_vec();
    let mut controller = Controller::new(topology.clone(), cards, switches.remotes.clone())?;
    controller.planner = run.planner.clone();
    recorder.name_cells(&mut controller);
    let controller = Arc::new(Mutex::new(controller));
    let listener = Listener::bind(&endpoints.controller(), None).await?;

    let ending = tokio::select! {
        ending = supervisor.run(mpirun, run.timeout) => ending.context("cannot run mpirun"),
        Err(error) = host_ports.serve(&mut network) => Err(error).context("the simulated network failed"),
        () = switches.ended() => Err(anyhow!("the switches have died: ovs-vswitchd has ended")),
        Err(error) = listener.serve(Arc::clone(&controller), say) => Err(error).context("the controller failed"),
    };
    // Kills the remaining processes, so that the counts are final and the job's folder stays removed.
    drop(supervisor);
    let (ending, mut report) = (
        ending?,
        build_report(endpoints, topology, &network, &host_ports)?,
    );
    switches.report(topology, &mut report)?;
    let controller = controller.lock().expect("a panic ends the run");
    report.groups = controller.planned.clone();
    Ok((ending, report))
}

fn build_report(
    endpoints: &HostEndpoints,
    topology: &Topology,
    network: &Network,
    host_ports: &HostPorts,
) -> Result<Report> {
    let mut tallies = Vec::new();
    for entry in std::fs::read_dir(endpoints.tally_folder())? {
        tallies.push(std::fs::read(entry?.path()).context("cannot read a rank's counts")?);
    }
    let mut report = Report::new(true, endpoints.transport, &tallies);
    report.has_seen_mpi = !tallies.is_empty();
    for (spec, registers) in topology.cards().iter().zip(network.cards()) {
        report.add_card(&spec.name, card::counters(&mut registers.clone())?);
    }
    report
        .links
        .extend(link_counts(network.fault_counts(), host_ports.overflowed()));
    Ok(report)
}

/// The entries of [`Report::links`].
pub fn link_counts(faults: FaultCounts, overflowed: u64) -> [(&'static str, u64); 5] {
    [
        ("lost", faults.lost),
        ("duplicated", faults.duplicated),
        ("reordered", faults.reordered),
        ("corrupted", faults.corrupted),
        ("overflowed", overflowed),
    ]
}
