//! A job's private folder, and how each rank learns from it what to be.
//!
//! `mpirun` starts `netfold rank FOLDER`, which sets the rank's variables and becomes the program.
//! So the library is never loaded into `mpirun`, which never sees the program's arguments.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use netfold_driver::variable;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::preload;

/// A Unix socket's path has 107 bytes, and `mpirun` makes sockets of its own in the folder.
const MAX_TMPDIR: usize = 70;

#[derive(Serialize, Deserialize)]
struct Description {
    command: Vec<OsString>,
    library: OsString,
    /// Variables for each rank.
    ranks: Vec<Vec<(String, OsString)>>,
}

/// Dropping it removes the folder.
pub struct Job(TempDir);

impl Job {
    pub fn new() -> Result<Self> {
        let base = std::path::absolute(env::temp_dir())?;
        ensure!(
            base.as_os_str().len() <= MAX_TMPDIR,
            "TMPDIR is too long for the sockets in it: set it to a path of {MAX_TMPDIR} bytes or fewer"
        );
        let folder = (tempfile::Builder::new().prefix("netfold-"))
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in(&base)
            .with_context(|| format!("cannot make a folder in {}", base.display()))?;
        let job = Self(folder);
        fs::create_dir(job.litter())?;
        Ok(job)
    }

    /// `ranks` has the variables of each.
    pub fn describe<'a>(
        &self,
        command: &[OsString],
        library: &[u8],
        ranks: impl Iterator<Item = Vec<(&'a str, OsString)>>,
    ) -> Result<()> {
        let description = Description {
            command: command.into(),
            library: preload::install(library, || Ok(self.folder().into()))?.into(),
            ranks: ranks
                .map(|all| {
                    all.into_iter()
                        .map(|(name, value)| (name.into(), value))
                        .collect()
                })
                .collect(),
        };
        Ok(fs::write(
            self.folder().join("job"),
            serde_json::to_vec(&description)?,
        )?)
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub(super) fn litter(&self) -> PathBuf {
        self.folder().join("litter")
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
    let mut command = preload::preloaded(description.library.as_ref(), &description.command);
    let error = command
        .envs(variables.iter().cloned())
        .env_remove(variable::TOTAL)
        .exec();
    Err(error).with_context(|| format!("cannot run {}", command.get_program().display()))
}
