//! Finds the program and the `mpirun` that suits it.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use netfold_driver::variable;

use super::{Job, Options};
use crate::failure::mistake;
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
        let libraries = output(Command::new("ldd").arg(program))?;
        let has = |name: &str| libraries.lines().any(|line| line.trim().starts_with(name));
        (has("libmpi.so.40").then_some(Self::OpenMpi))
            .or((has("libmpich.so") || has("libmpi.so.12")).then_some(Self::Mpich))
    }

    fn of_launcher(mpirun: &Path) -> Option<Self> {
        let version = output(Command::new(mpirun).arg("--version"))?;
        (version.contains("HYDRA").then_some(Self::Mpich))
            .or(version.contains("open-mpi.org").then_some(Self::OpenMpi))
    }
}

fn output(command: &mut Command) -> Option<String> {
    Some(String::from_utf8_lossy(&command.output().ok()?.stdout).into())
}

pub struct Launcher {
    mpi: Mpi,
    path: PathBuf,
    /// The user's own options for it.
    extra: Vec<String>,
    /// The program's full path, and its arguments.
    pub program: Vec<OsString>,
}

impl Launcher {
    /// `words` is a program and its arguments.
    pub fn choose(options: &Options, words: &[OsString]) -> Result<Self> {
        let (folder, arguments) = (options.working_folder(), &words[1..]);
        let program = find_program(&words[0], &folder)?;
        let (wanted, linked) = (options.mpi, Mpi::of_program(&program));
        if let Some((wanted, linked)) = wanted.zip(linked).filter(|(a, b)| a != b) {
            return Err(mistake(format!(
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
        // The plain name comes first, so that a module or an environment of the user's counts.
        let installed = ["mpirun", "mpirun.openmpi", "mpirun.mpich"]
            .into_iter()
            .flat_map(|name| which::which_all(name).into_iter().flatten())
            .filter_map(|path| {
                Some(Self {
                    mpi: Mpi::of_launcher(&path)?,
                    path,
                    extra: options.mpirun_options(),
                    program: [&[program.clone().into()], arguments].concat(),
                })
            });
        let package = if wanted == Some(Mpi::Mpich) {
            "mpich"
        } else {
            "openmpi-bin"
        };
        { installed }
            .find(|launcher| wanted.is_none_or(|mpi| mpi == launcher.mpi))
            .with_context(|| {
                format!("no suitable mpirun is on the PATH: install the package `{package}`")
            })
    }

    /// With `yielding`, a rank that waits in MPI gives up its core.
    pub fn command(&self, ranks: usize, job: &Job, yielding: bool) -> Result<Command> {
        let mut command = Command::new(&self.path);
        // A launcher may refuse an option that it gets twice, so the user's takes the place of netfold's.
        let mut offer = |words: &[&str]| {
            let name = |word: &str| {
                word.trim_start_matches('-')
                    .split('=')
                    .next()
                    .map(str::to_owned)
            };
            if !self
                .extra
                .iter()
                .any(|word| word.starts_with('-') && name(word) == name(words[0]))
            {
                command.args(words);
            }
        };
        match self.mpi {
            Mpi::OpenMpi => {
                offer(&["--allow-run-as-root"]);
                offer(&["--oversubscribe"]);
                offer(&["--bind-to", "none"]);
                offer(&["--host", &format!("localhost:{ranks}")]);
                // Ranks have no network to search for.
                let defaults = [
                    (
                        "OMPI_MCA_mpi_yield_when_idle",
                        if yielding { "1" } else { "0" },
                    ),
                    ("OMPI_MCA_pml", "ob1"),
                    ("OMPI_MCA_btl", "self,vader,tcp"),
                    ("OMPI_MCA_btl_tcp_if_include", "lo"),
                ];
                command.envs(
                    defaults
                        .into_iter()
                        .filter(|(name, _)| env::var_os(name).is_none()),
                );
            }
            Mpi::Mpich => {
                offer(&["-launcher", "fork"]);
                offer(&["-hosts", "localhost"]);
                command.envs(yielding.then_some((variable::YIELD, "1")));
            }
        }
        // MPI's files go where they are removed even if it is killed.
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
        // Left by an outer launcher, these would make every rank take itself for the same one.
        command
            .env_remove("OMPI_COMM_WORLD_RANK")
            .env_remove("PMI_RANK");
        command
            .env(variable::RANKS, ranks.to_string())
            .env(variable::LITTER, job.litter());
        command.args(&self.extra).args(["-n", &ranks.to_string()]);
        command
            .arg(env::current_exe()?)
            .arg("rank")
            .arg(job.folder());
        Ok(command)
    }
}
