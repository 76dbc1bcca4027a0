//! Runs a program on this machine with the meter preloaded.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use netfold_launch::{ExitReason, Job, Launcher, Programs, Supervisor, preload};
use netfold_trace::LinkParams;
use netfold_trace::meter::{self, MeterConfig, Summary};
use tokio::runtime::Runtime;

/// The message for a run in which the meter never started.
pub const NO_MPI_INIT: &str = "no rank was seen to call MPI_Init: give a program that is linked dynamically with Open MPI, MPICH or Intel MPI";

#[derive(clap::Args)]
#[group(id = "launch")]
pub struct Options {
    /// How many ranks to start [default: 2]
    #[arg(short = 'n', long, visible_alias = "np", value_parser = netfold_launch::ranks)]
    pub ranks: Option<usize>,
    #[command(flatten)]
    mpirun: netfold_launch::Options,
}

pub struct Metered {
    pub ranks: usize,
    /// The machine is oversubscribed: there are more ranks than cores.
    pub oversubscribed: bool,
    /// The program has no standard input or output.
    pub quiet: bool,
    launcher: Launcher,
    timeout: Option<Duration>,
    supervisor: Supervisor,
    runtime: Runtime,
}

pub struct Run {
    pub ending: ExitReason,
    /// The summaries of the ranks that reached `MPI_Finalize`.
    pub summaries: Vec<Summary>,
}

impl Run {
    /// The summary of all ranks together. `None` if no rank reached `MPI_Finalize`.
    pub fn summary(&self) -> Option<Summary> {
        self.summaries.iter().copied().reduce(|a, b| Summary {
            elapsed: a.elapsed.max(b.elapsed),
            waits: a.waits + b.waits,
            overruns: a.overruns + b.overruns,
            unmetered: a.unmetered + b.unmetered,
        })
    }

    /// A warning, if more than a tenth of the waits took longer than on the emulated network.
    pub fn overrun_warning(&self, oversubscribed: bool) -> Option<String> {
        let all = self.summary().filter(|all| 10 * all.overruns > all.waits)?;
        let cause = if oversubscribed {
            "there are more ranks than cores"
        } else {
            "this machine is too slow or too busy"
        };
        Some(format!(
            "{}% of the waits for data took longer than was asked, as {cause}",
            100 * all.overruns / all.waits
        ))
    }

    /// A warning, if any calls were neither traced nor delayed.
    pub fn unmetered_warning(&self) -> Option<String> {
        let calls = self.summary().filter(|all| all.unmetered > 0)?.unmetered;
        Some(format!(
            "{calls} calls on intercommunicators, with ranks of another job or among neighbours were left as they are"
        ))
    }
}

impl Metered {
    pub fn new(options: &Options, words: &[OsString]) -> Result<Self> {
        let programs = Programs::parse(&options.mpirun, options.ranks, words)?;
        let ranks = programs.ranks().unwrap_or(2);
        let launcher = Launcher::choose(&options.mpirun, programs)?;
        let runtime = netfold_launch::runtime()?;
        Ok(Self {
            ranks,
            oversubscribed: ranks > std::thread::available_parallelism()?.get(),
            quiet: false,
            launcher,
            timeout: options.mpirun.timeout(),
            supervisor: runtime.block_on(async { Supervisor::new() })?,
            runtime,
        })
    }

    pub fn run(
        &mut self,
        links: Option<LinkParams>,
        seed: u64,
        trace: Option<&Path>,
    ) -> Result<Run> {
        let (job, oversubscribed) = (Job::new()?, self.oversubscribed);
        let config = MeterConfig {
            links,
            seed,
            crowded: oversubscribed,
        };
        let mut variables = vec![
            (meter::CONFIG, serde_json::to_string(&config)?.into()),
            (meter::FOLDER, job.folder().into()),
        ];
        variables.extend(trace.map(|folder| (meter::TRACE, folder.into())));
        job.describe(
            &self.launcher,
            preload::METER,
            std::iter::repeat_n(variables, self.ranks),
        )?;
        let mut mpirun = self.launcher.command(self.ranks, &job, oversubscribed)?;
        if self.quiet {
            mpirun.stdin(Stdio::null()).stdout(Stdio::null());
        }
        let ending = self
            .runtime
            .block_on(self.supervisor.run(mpirun, self.timeout));
        self.supervisor.kill_descendants();
        let summary = |rank| {
            serde_json::from_slice(&fs::read(meter::summary_file(job.folder(), rank)).ok()?).ok()
        };
        Ok(Run {
            ending: ending.context("cannot run mpirun")?,
            summaries: (0..self.ranks as u32).filter_map(summary).collect(),
        })
    }
}
