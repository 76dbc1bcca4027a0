//! A run's private folder, and how each rank learns from it what to be.
//!
//! `mpirun` starts `netfold rank FOLDER`, which sets the rank's variables and becomes the program.
//! So the plugin is never loaded into `mpirun`, which never sees the program's arguments.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use netfold_controller::Topology;
use netfold_driver::{self as driver, Settings, Timing};
use netfold_network::live::{Edge, namespace};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::launcher::Mpi;
use super::{Transport, plugin};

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
        timing: Timing,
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
            let mut variables = job.settings(topology, host, timing).to_env();
            variables.push((Settings::TALLY, job.tally().into()));
            variables.push((Settings::LITTER, job.litter().into()));
            variables.push((Settings::RANKS, ranks.to_string().into()));
            variables.extend((mpi == Mpi::Mpich).then(|| (Settings::YIELD, "1".into())));
            variables
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect()
        };
        let description = Description {
            command,
            plugin: plugin::install(job.folder())?.into(),
            ranks: topology.place(ranks).into_iter().map(variables).collect(),
        };
        fs::write(job.folder().join("job"), serde_json::to_vec(&description)?)?;
        Ok(job)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn controller(&self) -> PathBuf {
        self.folder().join("controller")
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
            Transport::Raw => Edge::raw(self.hosts).await,
            Transport::Unix => Edge::unix(&Vec::from_iter((0..self.hosts).map(|h| self.port(h)))),
        }
    }

    fn settings(&self, topology: &Topology, host: usize, timing: Timing) -> Settings {
        let (interface, path) = (namespace::host_interface(host), self.port(host));
        Settings {
            controller: self.controller(),
            host: topology.hosts()[host].name.clone(),
            transport: match self.transport {
                Transport::Raw => driver::Transport::Raw { interface },
                Transport::Unix => driver::Transport::Unix { path },
            },
            timing,
            // The simulator needs the core.
            spin: Duration::ZERO,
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
    let mut preload = description.plugin;
    if let Some(others) = env::var_os("LD_PRELOAD") {
        preload.extend([":".into(), others]);
    }
    // AddressSanitizer would refuse to start behind a preloaded library.
    let mut sanitizer = OsString::from("verify_asan_link_order=0:");
    sanitizer.extend(env::var_os("ASAN_OPTIONS"));
    let (program, arguments) = description.command.split_first().context("no program")?;
    let error = Command::new(program)
        .args(arguments)
        .envs(variables.iter().cloned())
        .env("LD_PRELOAD", preload)
        .env("ASAN_OPTIONS", sanitizer)
        .exec();
    Err(error).with_context(|| format!("cannot run {}", program.display()))
}
