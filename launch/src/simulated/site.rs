//! Where a run's sockets and counts lie, and the settings that tell its ranks so.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use anyhow::Result;
use netfold_driver::{Settings, Transport, variable};
use netfold_network::live::{self, HostPorts, namespace};
use netfold_wire::Address;

use super::SimulatedRun;
use crate::{Job, preload};

pub struct Site {
    pub job: Job,
    hosts: usize,
    pub transport: Transport,
}

impl Site {
    pub fn new(hosts: usize, transport: Transport) -> Result<Self> {
        Ok(Self {
            job: Job::new()?,
            hosts,
            transport,
        })
    }

    pub(super) fn describe(&self, run: &SimulatedRun, command: &[OsString]) -> Result<()> {
        fs::create_dir(self.tally())?;
        let variables = |host: usize| {
            let mut variables = self.settings(run, host).to_env();
            variables.push((variable::TALLY, self.tally().into()));
            variables
        };
        self.job.describe(
            command,
            preload::PLUGIN,
            run.topology.place(run.ranks).into_iter().map(variables),
        )
    }

    pub fn controller(&self) -> Address {
        Address::Unix(self.job.folder().join("controller"))
    }

    pub fn tally(&self) -> PathBuf {
        self.job.folder().join("tally")
    }

    fn port(&self, host: usize) -> PathBuf {
        self.job.folder().join(format!("port{host}"))
    }

    /// The network's ends of the sockets that the ranks are told to use.
    pub async fn edge(&self) -> io::Result<HostPorts> {
        match self.transport {
            Transport::Raw | Transport::Udp => {
                namespace::cable(self.hosts).await?;
                HostPorts::raw(&vec![Duration::ZERO; self.hosts])
            }
            Transport::Unix => {
                HostPorts::unix(&Vec::from_iter((0..self.hosts).map(|h| self.port(h))))
            }
        }
    }

    pub fn interface(&self, host: usize) -> OsString {
        match self.transport {
            Transport::Unix => self.port(host).into(),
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
