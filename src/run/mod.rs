//! `netfold run`: simulated cards, the controller and `mpirun`, from start to summary.

mod job;
mod launcher;
mod plugin;
#[allow(unsafe_code)]
mod processes;
mod report;
mod transport;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result};
use netfold_controller::{Controller, Topology, service};
use netfold_network::live::{self, Network};
use tokio::net::UnixListener;

use self::job::Job;
pub use self::job::become_rank;
use self::launcher::{Launcher, Mpi};
use self::processes::{Ending, Supervisor};
use self::report::{Report, ReportFile};
use self::transport::Transport;
pub use self::transport::probe;
use crate::failure::{FAILED, mistake, say};
use crate::options::{Fabric, Faults};

/// Each rank is a process, and each card takes 4 MB.
const MAX_RANKS: usize = 256;
const MAX_CARDS: usize = 1024;
const TIMED_OUT: u8 = 124;

#[derive(clap::Args)]
pub struct Options {
    /// How many ranks to start [default: one for each host]
    #[arg(short = 'n', long, visible_alias = "np", value_parser = ranks)]
    ranks: Option<usize>,
    #[command(flatten)]
    fabric: Fabric,
    /// Whose mpirun to use [default: the MPI that the program is linked with]
    #[arg(long, ignore_case = true)]
    mpi: Option<Mpi>,
    /// How frames reach the cards [default: raw where namespaces are allowed, else unix]
    #[arg(long, ignore_case = true)]
    transport: Option<Transport>,
    /// Write the counts of calls, and the cards' counters, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Exit with 125 if no call was offloaded
    #[arg(long)]
    require_offload: bool,
    /// Stop the program after this long, and exit with 124; 0 is no limit
    #[arg(long, value_name = "TIME", value_parser = crate::units::wall_time)]
    timeout: Option<Duration>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    faults: Faults,
}

fn ranks(text: &str) -> Result<usize, String> {
    let ranks = text
        .trim()
        .parse()
        .ok()
        .filter(|n| (1..=MAX_RANKS).contains(n));
    ranks.ok_or_else(|| format!("give a number of ranks from 1 to {MAX_RANKS}"))
}

pub fn run(options: Options) -> Result<ExitCode> {
    let topology = options.fabric.load(options.ranks)?;
    let ranks = options.ranks.unwrap_or(topology.hosts().len());
    if ranks > MAX_RANKS || topology.cards().len() > MAX_CARDS {
        return Err(mistake(format!(
            "a live run takes at most {MAX_RANKS} ranks and {MAX_CARDS} cards: \
             give a smaller topology, or fewer ranks with -n"
        )));
    }
    let program = launcher::find_program(&options.command[0])?;
    let launcher = Launcher::choose(options.mpi, &program, &options.command[1..])?;
    let report_file = options
        .report
        .as_deref()
        .map(ReportFile::open)
        .transpose()?;
    let transport = Transport::enter(options.transport)?;

    let (ending, report) = runtime()?.block_on(async {
        // From here on a signal leaves nothing behind.
        let supervisor = Supervisor::new()?;
        let command = [&[program.into()], &options.command[1..]].concat();
        let timing = live::timing(&(&options.faults).into());
        let job = Job::new(&topology, ranks, transport, timing, launcher.mpi, command)?;
        let mpirun = launcher.command(ranks, &job)?;
        simulate(&options, topology, &job, supervisor, mpirun).await
    })?;

    say(report.summary(&options.fabric.name(options.ranks), ranks));
    if let Some(file) = report_file {
        file.write(&report)?;
    }
    Ok(ExitCode::from(match ending {
        Ending::Exited(0) if options.require_offload && report.offloaded() == 0 => {
            say("--require-offload: no call was offloaded");
            FAILED
        }
        Ending::Exited(status) => status,
        Ending::Signalled(signal) => 128 + signal as u8,
        Ending::TimedOut => {
            say("--timeout: the program was stopped");
            TIMED_OUT
        }
    }))
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?)
}

async fn simulate(
    options: &Options,
    topology: Topology,
    job: &Job,
    mut supervisor: Supervisor,
    mpirun: Command,
) -> Result<(Ending, Report)> {
    let mut network = Network::new(topology.clone(), (&options.faults).into())?;
    let controller = Controller::new(topology.clone(), network.cards().to_vec())?;
    let listener = UnixListener::bind(job.controller())?;
    let mut edge = job.edge().await.context("cannot cable the hosts")?;

    let timeout = options.timeout.filter(|limit| !limit.is_zero());
    let ending = tokio::select! {
        ending = supervisor.run(mpirun, timeout) => ending.context("cannot run mpirun"),
        Err(error) = edge.serve(&mut network) => Err(error).context("the simulated network failed"),
        Err(error) = service::serve(listener, controller) => Err(error).context("the controller failed"),
    };
    // Ends what is left, so that the counts are final and the job's folder stays removed.
    drop(supervisor);
    Ok((ending?, Report::gather(job, &topology, &network, &edge)?))
}
