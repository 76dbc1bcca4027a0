//! A run's switches: Open vSwitch's bridges, under the controller and cabled to the simulated cards.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use netfold_controller::openflow::{Listener, Remote};
use netfold_network::live::{HostPorts, OpenVSwitch};
use netfold_planning::Topology;

use crate::failure::say;
use crate::report::Report;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Switches {
    pub remotes: Vec<Remote>,
    daemons: Option<OpenVSwitch>,
}

impl Switches {
    pub async fn start(
        topology: &Topology,
        folder: &Path,
        host_ports: &mut HostPorts,
    ) -> Result<Self> {
        if topology.switches().is_empty() {
            return Ok(Self::default());
        }
        let listener =
            Listener::bind(&OpenVSwitch::controller(folder), &topology.simulated(), say)?;
        let daemons = OpenVSwitch::start(topology, folder)?;
        daemons.attach(topology, host_ports).await?;
        Ok(Self {
            remotes: listener.wait(CONNECT_TIMEOUT)?,
            daemons: Some(daemons),
        })
    }

    pub async fn ended(&mut self) {
        match &mut self.daemons {
            Some(daemons) => daemons.bridges_ended().await,
            None => std::future::pending().await,
        }
    }

    /// Removes netfold's flows from the switches, and then adds their counters to `report`.
    pub fn report(&self, topology: &Topology, report: &mut Report) -> Result<()> {
        for (switch, remote) in topology.switches().iter().zip(&self.remotes) {
            let counters = remote.clear().and_then(|()| remote.counters());
            let counters = counters.with_context(|| format!("switch {}", switch.name))?;
            report.add_switch(&switch.name, counters);
        }
        Ok(())
    }
}
