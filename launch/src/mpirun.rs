//! Finds the program and the `mpirun` that suits it.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use netfold_driver::variable;

use super::{Job, Options};
use crate::failure::usage_error;
use crate::job::RANK_VARIABLES;
use crate::preload::find_program;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Mpi {
    #[value(name = "openmpi", aliases = ["open-mpi", "ompi"])]
    OpenMpi,
    Mpich,
}

impl Mpi {
    fn name(self) -> &'static str {
        match self {
            Self::OpenMpi => "openmpi",
            Self::Mpich => "mpich",
        }
    }

    /// The MPI that a program is linked with. A script has none.
    fn of_program(program: &Path) -> Option<Self> {
        let libraries = stdout_of(Command::new("ldd").arg(program))?;
        let has = |name: &str| libraries.lines().any(|line| line.trim().starts_with(name));
        (has("libmpi.so.40").then_some(Self::OpenMpi))
            .or((has("libmpich.so") || has("libmpi.so.12")).then_some(Self::Mpich))
    }

    fn of_launcher(mpirun: &Path) -> Option<Self> {
        let version = stdout_of(Command::new(mpirun).arg("--version"))?;
        (version.contains("HYDRA").then_some(Self::Mpich))
            .or(version.contains("open-mpi.org").then_some(Self::OpenMpi))
    }
}

fn stdout_of(command: &mut Command) -> Option<String> {
    Some(String::from_utf8_lossy(&command.output().ok()?.stdout).into())
}

/// Gives `command` each of the variables that this process's environment does not set.
pub(super) fn set_default_env(command: &mut Command, defaults: &[(&str, &str)]) {
    let is_unset = |(name, _): &(&str, &str)| env::var_os(name).is_none();
    command.envs(defaults.iter().copied().filter(is_unset));
}

/// The name of a command-line option without dashes or value, or `None` if `word` is not an option.
fn option_name(word: &str) -> Option<&str> {
    let option = word.strip_prefix('-')?.trim_start_matches('-');
    option.split('=').next()
}

pub struct Launcher {
    mpi: Mpi,
    path: PathBuf,
    /// The user's `--mpirun-options`.
    user_options: Vec<String>,
    /// The program's full path, and its arguments.
    pub program: Vec<OsString>,
}

impl Launcher {
    /// Finds the `mpirun` for `words`, which is a program and its arguments.
    pub fn choose(options: &Options, words: &[OsString]) -> Result<Self> {
        let (folder, arguments) = (options.working_folder(), &words[1..]);
        let program = find_program(&words[0], &folder)?;
        let (wanted, linked) = (options.mpi, Mpi::of_program(&program));
        if let Some((wanted, linked)) = wanted.zip(linked).filter(|(a, b)| a != b) {
            return Err(usage_error(format!(
                "--mpi {}, but {} is linked with {}: leave --mpi out, or build it again",
                wanted.name(),
                program.display(),
                linked.name(),
            )));
        }
        // Behind a wrapper such as `valgrind`, the MPI program is among the arguments.
        let mut wrapped = arguments
            .iter()
            .take(32)
            .filter_map(|word| find_program(word, &folder).ok());
        let wanted = wanted
            .or(linked)
            .or_else(|| wrapped.find_map(|path| Mpi::of_program(&path)));
        // The plain name comes first, so that the user's environment module or PATH decides.
        let mut installed = ["mpirun", "mpirun.openmpi", "mpirun.mpich"]
            .into_iter()
            .flat_map(|name| which::which_all(name).into_iter().flatten())
            .filter_map(|path| {
                Some(Self {
                    mpi: Mpi::of_launcher(&path)?,
                    path,
                    user_options: options.mpirun_options(),
                    program: [&[program.clone().into()], arguments].concat(),
                })
            });
        let package = match wanted {
            Some(Mpi::Mpich) => "mpich",
            _ => "openmpi-bin",
        };
        installed
            .find(|launcher| wanted.is_none_or(|mpi| mpi == launcher.mpi))
            .with_context(|| {
                format!("no suitable mpirun is on the PATH: install the package `{package}`")
            })
    }

    /// The `mpirun` command for `job`. With `yielding`, a rank that waits in MPI gives up its core.
    pub fn command(&self, ranks: usize, job: &Job, yielding: bool) -> Result<Command> {
        let mut command = Command::new(&self.path);
        // A launcher may refuse an option that it gets twice, so the user's takes the place of netfold's.
        let mut default_option = |words: &[&str]| {
            let name = option_name(words[0]);
            if !self
                .user_options
                .iter()
                .any(|word| option_name(word) == name)
            {
                command.args(words);
            }
        };
        match self.mpi {
            Mpi::OpenMpi => {
                default_option(&["--allow-run-as-root"]);
                default_option(&["--oversubscribe"]);
                default_option(&["--bind-to", "none"]);
                default_option(&["--host", &format!("localhost:{ranks}")]);
                let yield_when_idle = if yielding { "1" } else { "0" };
                // All ranks are on this machine, so Open MPI need not probe for networks.
                let defaults = [
                    ("OMPI_MCA_mpi_yield_when_idle", yield_when_idle),
                    ("OMPI_MCA_pml", "ob1"),
                    ("OMPI_MCA_btl", "self,vader,tcp"),
                    ("OMPI_MCA_btl_tcp_if_include", "lo"),
                ];
                set_default_env(&mut command, &defaults);
            }
            Mpi::Mpich => {
                default_option(&["-launcher", "fork"]);
                default_option(&["-hosts", "localhost"]);
                command.envs(yielding.then_some((variable::YIELD, "1")));
            }
        }
        // MPI's temporary files go into the job's folder, which is removed even if MPI is killed.
        for name in [
            "UCX_POSIX_DIR",
            "OMPI_MCA_orte_tmpdir_base",
            "PRTE_MCA_prte_tmpdir_base",
            "OMPI_MCA_btl_vader_backing_directory",
            "OMPI_MCA_osc_sm_backing_directory",
            "OMPI_MCA_osc_rdma_backing_directory",
        ] {
            command.env(name, job.folder());
        }
        // If inherited from an outer launcher, these variables would give every process the same rank.
        for name in RANK_VARIABLES {
            command.env_remove(name);
        }
        command
            .env(variable::RANKS, ranks.to_string())
            .env(variable::CLEANUP_FOLDER, job.cleanup_folder())
            .args(&self.user_options)
            .args(["-n", &ranks.to_string()])
            .arg(env::current_exe()?)
            .arg("rank")
            .arg(job.folder());
        Ok(command)
    }
}
