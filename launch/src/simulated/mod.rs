//! Runs a program on simulated cards: the network, the controller and `mpirun`, from start to report.

mod site;
mod switches;

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use netfold_controller::service::Listener;
use netfold_controller::{Controller, card};
use netfold_driver::{OffloadPolicy, Transport};
use netfold_network::live::{HostPorts, Network};
use netfold_network::{Faults, Recorder};
use netfold_planning::{Planner, Topology};

use self::switches::Switches;
use crate::failure::say;
use crate::report::Report;
use crate::{Ending, Launcher, Supervisor};

pub use self::site::Site;

pub struct SimulatedRun {
    pub topology: Topology,
    pub planner: Planner,
    pub ranks: usize,
    /// From [`crate::transport::enter`].
    pub transport: Transport,
    pub faults: Faults,
    pub policy: OffloadPolicy,
    /// As in [`netfold_driver::Settings`].
    pub stall_after: Duration,
    pub give_up_after: Duration,
    pub timeout: Option<Duration>,
}

impl SimulatedRun {
    pub fn run(&self, launcher: &Launcher, recorder: &Recorder) -> Result<(Ending, Report)> {
        crate::runtime()?.block_on(async {
            // From here on a signal leaves nothing behind.
            let supervisor = Supervisor::new()?;
            let site = Site::new(self.ranks.min(self.topology.hosts().len()), self.transport)?;
            site.describe(self, &launcher.program)?;
            // The simulator needs the cores too.
            let mpirun = launcher.command(self.ranks, &site.job, true)?;
            simulate(self, &site, recorder, supervisor, mpirun).await
        })
    }
}

async fn simulate(
    run: &SimulatedRun,
    site: &Site,
    recorder: &Recorder,
    mut supervisor: Supervisor,
    mpirun: Command,
) -> Result<(Ending, Report)> {
    let topology = &run.topology;
    let mut network = Network::recorded(topology.clone(), run.faults, recorder.clone())?;
    let mut edge = site.edge().await.context("cannot cable the hosts")?;
    let mut switches = Switches::start(topology, site.job.folder(), &mut edge)
        .await
        .context("cannot start the switches")?;
    supervisor.spare_children();
    let mut controller = Controller::new(
        topology.clone(),
        network.cards().to_vec(),
        switches.remotes.clone(),
    )?;
    controller.planner = run.planner.clone();
    recorder.name_cells(&mut controller);
    let controller = Arc::new(Mutex::new(controller));
    let listener = Listener::bind(&site.controller(), None).await?;

    let ending = tokio::select! {
        ending = supervisor.run(mpirun, run.timeout) => ending.context("cannot run mpirun"),
        Err(error) = edge.serve(&mut network) => Err(error).context("the simulated network failed"),
        () = switches.ended() => Err(anyhow!("the switches have died: ovs-vswitchd has ended")),
        Err(error) = listener.serve(Arc::clone(&controller), say) => Err(error).context("the controller failed"),
    };
    // Ends what is left, so that the counts are final and the job's folder stays removed.
    drop(supervisor);
    let (ending, mut report) = (ending?, gather(site, topology, &network, &edge)?);
    switches.report(topology, &mut report)?;
    report.groups = controller
        .lock()
        .expect("a panic ends the run")
        .planned
        .clone();
    Ok((ending, report))
}

fn gather(site: &Site, topology: &Topology, network: &Network, edge: &HostPorts) -> Result<Report> {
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
