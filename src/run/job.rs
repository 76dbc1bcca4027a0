//! A run's private folder, and how each rank learns from it what to be.
//!
//! `mpirun` starts `netfold rank FOLDER`, which sets the rank's variables and becomes the program.
//! So the plugin is never loaded into `mpirun`, which never sees the program's arguments.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use netfold_channel::Address;
use netfold_controller::Topology;
use netfold_driver::{Settings, Transport, variable};
use netfold_network::live::{self, Edge, namespace};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::Options;
use super::launcher::Mpi;
use crate::plugin;

/// A Unix socket's path has 107 bytes, and `mpirun` makes sockets of its own in the folder.
const MAX_TMPDIR: usize = 70;

#[derive(Serialize, Deserialize)]
struct Description {
    command: Vec<OsString>,
    plugin: OsString,
    /// Variables for each rank.
    ranks: Vec<Vec<(String, OsString)>>,
}

/// Dropping it removes the folder.
pub struct Job {
    folder: TempDir,
    hosts: usize,
    pub transport: Transport,
}

impl Job {
    pub fn new(
        topology: &Topology,
        ranks: usize,
        transport: Transport,
        options: &Options,
        mpi: Mpi,
        command: Vec<OsString>,
    ) -> Result<Self> {
        let base = std::path::absolute(env::temp_dir())?;
        ensure!(
            base.as_os_str().len() <= MAX_TMPDIR,
            "TMPDIR is too long for the sockets in it: set it to a path of {MAX_TMPDIR} bytes or fewer"
        );
        let folder = (tempfile::Builder::new().prefix("netfold-"))
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in(&base)
            .with_context(|| format!("cannot make a folder in {}", base.display()))?;
        let hosts = ranks.min(topology.hosts().len());
        let job = Self {
            folder,
            hosts,
            transport,
        };
        fs::create_dir(job.tally())?;
        fs::create_dir(job.litter())?;

        let variables = |host: usize| {
            let mut variables = job.settings(topology, host, options).to_env();
            variables.push((variable::TALLY, job.tally().into()));
            variables.push((variable::LITTER, job.litter().into()));
            variables.push((variable::RANKS, ranks.to_string().into()));
            variables.extend((mpi == Mpi::Mpich).then(|| (variable::YIELD, "1".into())));
            variables
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect()
        };
        let description = Description {
            command,
            plugin: plugin::install(|| Ok(job.folder().into()))?.into(),
            ranks: topology.place(ranks).into_iter().map(variables).collect(),
        };
        fs::write(job.folder().join("job"), serde_json::to_vec(&description)?)?;
        Ok(job)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn controller(&self) -> Address {
        Address::Unix(self.folder().join("controller"))
    }

    pub fn tally(&self) -> PathBuf {
        self.folder().join("tally")
    }

    fn litter(&self) -> PathBuf {
        self.folder().join("litter")
    }

    fn port(&self, host: usize) -> PathBuf {
        self.folder().join(format!("port{host}"))
    }

    /// The network's ends of the sockets that the ranks are told to use.
    pub async fn edge(&self) -> io::Result<Edge> {
        match self.transport {
            Transport::Raw | Transport::Udp => {
                namespace::cable(self.hosts).await?;
                Edge::raw(&vec![Duration::ZERO; self.hosts])
            }
            Transport::Unix => Edge::unix(&Vec::from_iter((0..self.hosts).map(|h| self.port(h)))),
        }
    }

    fn settings(&self, topology: &Topology, host: usize, options: &Options) -> Settings {
        Settings {
            controller: self.controller(),
            secret_file: None,
            host: topology.hosts()[host].name.clone(),
            transport: self.transport,
            interface: Some(match self.transport {
                Transport::Unix => self.port(host).into(),
                _ => namespace::host_interface(host).into(),
            }),
            send_gap: None,
            timing: live::timing(&(&options.faults).into()),
            // The simulator needs the core.
            spin: Duration::ZERO,
            stall_after: options.stalls.stall_after,
            give_up_after: options.stalls.give_up_after,
            policy: (&options.offload).into(),
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        for link in fs::read_dir(self.litter()).into_iter().flatten().flatten() {
            // As a rule its maker has removed it.
            fs::read_link(link.path()).and_then(fs::remove_file).ok();
        }
    }
}

pub fn become_rank(folder: &Path) -> Result<ExitCode> {
    let description: Description = serde_json::from_slice(&fs::read(folder.join("job"))?)?;
    let variables = ["OMPI_COMM_WORLD_RANK", "PMI_RANK"]
        .into_iter()
        .find_map(|name| {
            description
                .ranks
                .get(env::var(name).ok()?.parse::<usize>().ok()?)
        })
        .context("mpirun did not say which rank this is")?;
    let mut command = plugin::preloaded(description.plugin.as_ref(), &description.command);
    let error = command
        .envs(variables.iter().cloned())
        .env_remove(variable::TOTAL)
        .exec();
    Err(error).with_context(|| format!("cannot run {}", command.get_program().display()))
}
