//! The paths of a simulated run's sockets and call counters, and the settings that pass them to the ranks.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use anyhow::Result;
use netfold_driver::{Settings, Transport, variable};
use netfold_network::live::{self, HostPorts, namespace};
use netfold_wire::Address;

use super::SimulatedRun;
use crate::{Job, Launcher, preload};

pub struct HostEndpoints {
    pub job: Job,
    hosts: usize,
    pub transport: Transport,
}

impl HostEndpoints {
    pub fn new(hosts: usize, transport: Transport) -> Result<Self> {
        Ok(Self {
            job: Job::new()?,
            hosts,
            transport,
        })
    }

    pub(super) fn describe(&self, run: &SimulatedRun, launcher: &Launcher) -> Result<()> {
        fs::create_dir(self.tally_folder())?;
        let variables = |host: usize| {
            let mut variables = self.settings(run, host).to_env();
            variables.push((variable::TALLY, self.tally_folder().into()));
            variables
        };
        let ranks = run.topology.place(run.ranks).into_iter().map(variables);
        self.job.describe(launcher, preload::PLUGIN, ranks)
    }

    pub fn controller(&self) -> Address {
        Address::Unix(self.job.folder().join("controller"))
    }

    pub fn tally_folder(&self) -> PathBuf {
        self.job.folder().join("tally")
    }

    fn socket_path(&self, host: usize) -> PathBuf {
        self.job.folder().join(format!("port{host}"))
    }

    /// Opens the simulated network's end of each host's link.
    pub async fn open_host_ports(&self) -> io::Result<HostPorts> {
        match self.transport {
            Transport::Raw | Transport::Udp => {
                namespace::cable(self.hosts).await?;
                HostPorts::raw(&vec![Duration::ZERO; self.hosts])
            }
            Transport::Unix => HostPorts::unix(&Vec::from_iter(
                (0..self.hosts).map(|h| self.socket_path(h)),
            )),
        }
    }

    pub fn interface(&self, host: usize) -> OsString {
        match self.transport {
            Transport::Unix => self.socket_path(host).into(),
            _ => namespace::host_interface(host).into(),
        }
    }

    fn settings(&self, run: &SimulatedRun, host: usize) -> Settings {
        Settings {
            controller: self.controller(),
            secret_file: None,
            host: run.topology.hosts()[host].name.clone(),
            transport: self.transport,
            interface: Some(self.interface(host)),
            send_gap: None,
            timing: live::timing(&run.faults),
            // The simulator needs the core.
            spin: Duration::ZERO,
            stall_after: run.stall_after,
            give_up_after: run.give_up_after,
            policy: run.policy,
        }
    }
}
