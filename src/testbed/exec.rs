//! `netfold exec`: one rank, under the user's own launcher.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;
use std::{env, fs};

use anyhow::Result;
use netfold_driver::{Policy, Settings, Timing, Transport, variable};
use netfold_wire::control::Status;
use netfold_wire::registers::Counter;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::unistd::Pid;

use super::Connection;
use crate::failure::{mistake, say};
use crate::launch::preload;
use crate::options::{Offload, Stalls};
use crate::report::Report;
use netfold_study::report::OutputFile;
use netfold_study::units::short_time;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    connection: Connection,
    /// This host's name in the topology [default: its host name]
    #[arg(long, env = variable::HOST, value_name = "NAME")]
    host: Option<String>,
    /// This host's interface to its card [default: the topology's]
    #[arg(long, env = variable::INTERFACE)]
    interface: Option<OsString>,
    /// [default: raw where that is allowed, else udp]
    #[arg(long, env = variable::TRANSPORT, value_name = "raw|udp")]
    transport: Option<Transport>,
    /// The least time between two frames, for SUME's DMA driver [default: the topology's]
    #[arg(long, env = variable::SEND_GAP, value_name = "TIME", value_parser = short_time)]
    send_gap: Option<Duration>,
    /// The least first time-out
    #[arg(long, env = variable::RETRY_MIN, value_name = "TIME", default_value = "50us", value_parser = short_time)]
    retry_min: Duration,
    /// The greatest first time-out
    #[arg(long, env = variable::RETRY_MAX, value_name = "TIME", default_value = "1ms", value_parser = short_time)]
    retry_max: Duration,
    /// How long a waiting rank polls before it sleeps
    #[arg(long, env = variable::SPIN, value_name = "TIME", default_value = "200us", value_parser = short_time)]
    spin: Duration,
    /// Have rank 0 print the summary, and write the report of `netfold run`
    #[arg(long, env = "NETFOLD_REPORT", value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    stalls: Stalls,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    offload: Offload,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let settings = settings(options)?;
    let mut words = options.command.clone();
    words[0] = preload::find_program(&words[0])?.into();
    let mut command =
        preload::preloaded(&preload::install(preload::PLUGIN, private_folder)?, &words);
    command.envs(settings.to_env()).env(variable::TOTAL, "");
    let sizes = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
    command.env(
        variable::RANKS,
        sizes.iter().find_map(env::var_os).unwrap_or_default(),
    );
    match &options.report {
        Some(path)
            if is_first(&[
                "OMPI_COMM_WORLD_RANK",
                "PMI_RANK",
                "PMIX_RANK",
                "SLURM_PROCID",
            ]) =>
        {
            run_and_report(command, &options.connection, settings.transport, path)
        }
        _ => Err(cannot_run(&command.exec(), &command)),
    }
}

fn cannot_run(cause: &io::Error, command: &Command) -> anyhow::Error {
    mistake(format!(
        "cannot run {}: {cause}",
        command.get_program().display()
    ))
}

fn settings(options: &Options) -> Result<Settings> {
    // Read here only so that a bad file stops the job, rather than leave it without offload.
    if !Policy::from(&options.offload).off {
        options.connection.secret.read()?;
    }
    if options.retry_min.is_zero() || options.retry_min > options.retry_max {
        return Err(mistake(
            "--retry-min: give a time above 0, and no more than --retry-max",
        ));
    }
    let transport = options.transport.unwrap_or_else(Transport::best);
    let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
    let local_ranks = [
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "MPI_LOCALRANKID",
        "SLURM_LOCALID",
    ];
    if options.transport.is_none() && transport == Transport::Udp && is_first(&local_ranks) {
        say(format!("{host}: raw sockets are refused, so using UDP"));
    }
    Ok(Settings {
        controller: options.connection.controller.clone(),
        // The program may change its folder before its first collective.
        secret_file: options
            .connection
            .secret
            .path
            .as_ref()
            .map(std::path::absolute)
            .transpose()?,
        host: options.host.clone().unwrap_or(host),
        transport,
        interface: options.interface.clone(),
        send_gap: options.send_gap,
        timing: Timing {
            least: options.retry_min,
            most: options.retry_max,
            ..Timing::default()
        },
        spin: options.spin,
        stall_after: options.stalls.stall_after,
        give_up_after: options.stalls.give_up_after,
        policy: (&options.offload).into(),
    })
}

/// By the first of the launchers' variables that is set. With none, this is the only rank.
fn is_first(variables: &[&str]) -> bool {
    variables
        .iter()
        .find_map(env::var_os)
        .is_none_or(|rank| rank == "0")
}

/// For a user whose home cannot be written. No one else may be able to change what is in it.
fn private_folder() -> io::Result<PathBuf> {
    let user = nix::unistd::geteuid().as_raw();
    let path = env::temp_dir().join(format!("netfold-{user}"));
    fs::DirBuilder::new()
        .mode(0o700)
        .recursive(true)
        .create(&path)?;
    let found = fs::symlink_metadata(&path)?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        return Err(io::Error::other(format!(
            "{} is not this user's alone",
            path.display()
        )));
    }
    Ok(path)
}

/// The plugin leaves the sum of all ranks' counts in a nameless file of this process's.
fn run_and_report(
    mut command: Command,
    connection: &Connection,
    transport: Transport,
    path: &Path,
) -> Result<ExitCode> {
    let (file, mut total) = (OutputFile::open("--report", path)?, tempfile::tempfile()?);
    command.env(
        variable::TOTAL,
        format!("/proc/{}/fd/{}", std::process::id(), total.as_raw_fd()),
    );
    let before = connection.status().ok();
    let status = run_passing_signals(&mut command).map_err(|cause| cannot_run(&cause, &command))?;

    let mut counts = Vec::new();
    total.read_to_end(&mut counts)?;
    if counts.is_empty() {
        say("there is no report, as the program did not reach MPI_Finalize");
    } else {
        let statuses = before.zip(connection.status().ok());
        let simulated = statuses.as_ref().is_some_and(|(_, after)| after.simulated);
        let mut report = Report::new(simulated, transport, &[counts]);
        match statuses {
            Some((before, after)) => add_cards(&mut report, &before, &after),
            None => say("the cards' counters are left out, as the controller did not give them"),
        }
        say(report.summary("this job"));
        file.write(&report.to_json())?;
    }
    Ok(ExitCode::from(
        status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .unwrap_or(1) as u8,
    ))
}

/// The program gets this process's signals, once each, as if it had taken its place.
#[allow(unsafe_code)]
fn run_passing_signals(command: &mut Command) -> io::Result<ExitStatus> {
    use Signal::*;
    let signals = SigSet::from_iter([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]);
    let mask = signals.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // Launchers signal a whole process group. Only the foreground one may read a terminal.
    if !io::stdin().is_terminal() {
        command.process_group(0);
    }
    let prepare = move || Ok(mask.thread_set_mask().and(prctl::set_pdeathsig(SIGKILL))?);
    // SAFETY: the closure makes two system calls, and allocates nothing.
    let mut child = unsafe { command.pre_exec(prepare) }.spawn()?;
    loop {
        match signals.wait()? {
            SIGCHLD => {
                if let Some(status) = child.try_wait()? {
                    return Ok(status);
                }
            }
            signal => kill(Pid::from_raw(child.id() as i32), signal)?,
        }
    }
}

/// What each card counted meanwhile, for this job and for any other.
fn add_cards(report: &mut Report, before: &Status, after: &Status) {
    for (before, after) in before.cards.iter().zip(&after.cards) {
        let grown = |&counter: &Counter| {
            let [before, after] =
                [before, after].map(|card| card.counters.get(counter.name()).copied());
            Some((counter, after?.wrapping_sub(before?)))
        };
        if let Some(counters) = Counter::ALL.iter().map(grown).collect::<Option<Vec<_>>>() {
            report.add_card(&after.name, counters);
        }
    }
}
