//! A job's private folder, from which each rank reads its command and its environment.
//!
//! `mpirun` starts `netfold rank FOLDER`, which sets the rank's variables and execs the program.
//! So `mpirun` never loads the preloaded library, and never sees the program's arguments.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use netfold_driver::variable;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::{Launcher, preload, streams};
use crate::programs::Program;

/// A Unix socket's path has at most 107 bytes, and `mpirun` makes sockets of its own in the folder.
const MAX_TMPDIR: usize = 70;
/// The variables in which Open MPI and MPICH give a process its rank.
pub(super) const RANK_VARIABLES: [&str; 2] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK"];

#[derive(Serialize, Deserialize)]
struct JobFile {
    /// Each program with its arguments, after the rank at which the next begins.
    commands: Vec<(usize, Vec<OsString>)>,
    library: OsString,
    /// Variables for each rank.
    ranks: Vec<Vec<(String, OsString)>>,
}

/// A job's temporary folder, which is removed on drop.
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
        fs::create_dir(job.cleanup_folder())?;
        Ok(job)
    }

    /// Writes the file that [`become_rank`] reads. `ranks` yields each rank's environment variables.
    pub fn describe<'a>(
        &self,
        launcher: &Launcher,
        library: &[u8],
        ranks: impl Iterator<Item = Vec<(&'a str, OsString)>>,
    ) -> Result<()> {
        let owned = |(name, value): (&str, OsString)| (name.into(), value);
        let ranks = ranks.map(|variables| variables.into_iter().map(owned).collect());
        let with_end = |end: &mut usize, program: &Program| {
            *end += program.ranks.unwrap_or(0);
            Some((*end, program.words.clone()))
        };
        let file = JobFile {
            commands: launcher.programs.iter().scan(0, with_end).collect(),
            library: preload::install(library, || Ok(self.folder().into()))?.into(),
            ranks: ranks.collect(),
        };
        let json = serde_json::to_vec(&file)?;
        Ok(fs::write(self.folder().join("job"), json)?)
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// The folder in which ranks put symlinks to files that must be removed when the job ends.
    pub(super) fn cleanup_folder(&self) -> PathBuf {
        self.folder().join("litter")
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        for link in fs::read_dir(self.cleanup_folder())
            .into_iter()
            .flatten()
            .flatten()
        {
            // Usually the rank that made the file has removed it already.
            fs::read_link(link.path()).and_then(fs::remove_file).ok();
        }
    }
}

/// `netfold rank`: execs the job's program with this rank's environment.
pub fn become_rank(folder: &Path) -> Result<ExitCode> {
    let file: JobFile = serde_json::from_slice(&fs::read(folder.join("job"))?)?;
    let (rank, variables) = RANK_VARIABLES
        .into_iter()
        .filter_map(|name| env::var(name).ok()?.parse::<usize>().ok())
        .find_map(|rank| Some((rank, file.ranks.get(rank)?)))
        .context("mpirun did not say which rank this is")?;
    streams::adopt(folder).context("cannot reach netfold's standard output")?;
    let index = (file.commands).partition_point(|&(end, _)| end <= rank);
    let (_, words) = &file.commands[index.min(file.commands.len() - 1)];
    let mut command = preload::preloaded(file.library.as_ref(), words);
    let error = command
        .envs(variables.iter().cloned())
        .env_remove(variable::TOTAL)
        .exec();
    Err(error).with_context(|| format!("cannot run {}", command.get_program().display()))
}
