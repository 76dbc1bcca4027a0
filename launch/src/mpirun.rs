//! Finds the program and the `mpirun` that suits it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use netfold_driver::variable;

use super::{Job, Options, Programs};
use crate::failure::usage_error;
use crate::job::RANK_VARIABLES;
use crate::preload::{find_program, programs_among, refuse_static};
use crate::programs::Program;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Mpi {
    #[value(name = "openmpi", aliases = ["open-mpi", "ompi"])]
    OpenMpi,
    #[value(aliases = ["intel", "impi"])]
    Mpich,
}

impl Mpi {
    fn name(self) -> &'static str {
        match self {
            Self::OpenMpi => "openmpi",
            Self::Mpich => "mpich",
        }
    }

    /// The MPI that a program is linked with, and its library. A script has none.
    fn of_program(program: &Path) -> Option<(Self, PathBuf)> {
        let libraries = stdout_of(Command::new("ldd").arg(program))?;
        let find = |name: &str| libraries.lines().find(|line| line.trim().starts_with(name));
        let line = [
            "libmpi.so.40",
            "libmpich.so",
            "libmpi.so.12",
            "libmpi_abi.so",
        ]
        .into_iter()
        .find_map(find)?;
        let mpi = match find("libmpi.so.40").or_else(|| find("libopen-pal")) {
            Some(_) => Self::OpenMpi,
            None => Self::Mpich,
        };
        Some((
            mpi,
            line.split_whitespace().nth(2).unwrap_or_default().into(),
        ))
    }

    fn of_launcher(mpirun: &Path) -> Option<Self> {
        let version = stdout_of(Command::new(mpirun).arg("--version"))?;
        ((version.contains("HYDRA") || version.contains("Intel(R) MPI")).then_some(Self::Mpich))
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
    /// Each has its full path.
    pub(crate) programs: Vec<Program>,
}

impl Launcher {
    /// Finds the programs, and the `mpirun` for them.
    pub fn choose(options: &Options, Programs(mut programs): Programs) -> Result<Self> {
        let mut wanted = options
            .mpi
            .map(|mpi| (mpi, format!("--mpi {}", mpi.name())));
        let mut library = PathBuf::new();
        for Program { words, folder, .. } in &mut programs {
            words[0] = find_program(&words[0], folder)?.into();
            refuse_static(words, folder)?;
            // With `--mpi`, only the program itself can contradict the user.
            let most = options.mpi.map_or(usize::MAX, |_| 1);
            let mut paths = programs_among(words, folder).take(most);
            let Some((path, (linked, found))) =
                paths.find_map(|path| Some(path.clone()).zip(Mpi::of_program(&path)))
            else {
                continue;
            };
            let link = format!("{} is linked with {}", path.display(), linked.name());
            match &wanted {
                Some((mpi, reason)) if *mpi != linked => {
                    let advice = if options.mpi.is_some() {
                        "leave --mpi out, or build it again"
                    } else {
                        "build them with one MPI"
                    };
                    return Err(usage_error(format!("{reason}, but {link}: {advice}")));
                }
                _ => (wanted, library) = (wanted.or(Some((linked, link))), found),
            }
        }
        let wanted = wanted.map(|(mpi, _)| mpi);
        // The plain name comes first, so that the user's environment module or PATH decides, unless one was installed with the
        // program's library.
        let names = ["mpirun", "mpirun.openmpi", "mpirun.mpich"].into_iter();
        let mut installed =
            Vec::from_iter(names.flat_map(|name| which::which_all(name).into_iter().flatten()));
        let prefix = library
            .canonicalize()
            .ok()
            .and_then(|path| Some(path.parent()?.parent()?.to_owned()));
        installed.sort_by_key(|path| {
            !prefix
                .as_ref()
                .is_some_and(|prefix| path.starts_with(prefix.join("bin")))
        });
        let (mpi, path) = (installed.into_iter())
            .filter_map(|path| Some((Mpi::of_launcher(&path)?, path)))
            .find(|(mpi, _)| wanted.is_none_or(|wanted| wanted == *mpi))
            .with_context(|| {
                let package = if wanted == Some(Mpi::Mpich) {
                    "mpich"
                } else {
                    "openmpi-bin"
                };
                format!("no suitable mpirun is on the PATH: install the package `{package}`")
            })?;
        Ok(Self {
            mpi,
            path,
            user_options: options.mpirun_options(),
            programs,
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
                let intel = [
                    ("I_MPI_FABRICS", "shm"),
                    ("I_MPI_PIN", "0"),
                    ("I_MPI_THREAD_YIELD", if yielding { "2" } else { "0" }),
                ];
                set_default_env(&mut command, &intel);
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
            .args(&self.user_options);
        for (index, program) in self.programs.iter().enumerate() {
            let ranks = program
                .ranks
                .filter(|_| self.programs.len() > 1)
                .unwrap_or(ranks);
            command
                .args((index > 0).then_some(":"))
                .args(&program.options)
                .args(["-n", &ranks.to_string()])
                .arg(env::current_exe()?)
                .arg("rank")
                .arg(job.folder());
        }
        Ok(command)
    }
}
