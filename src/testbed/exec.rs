//! `netfold exec`: one rank, under the user's own launcher.

use std::ffi::OsString;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::Result;
use netfold_driver::{OffloadPolicy, RetryTiming, Settings, Transport, variable};
use netfold_launch::failure::usage_error;
use netfold_launch::preload;
use netfold_launch::reporting_rank::run_and_report;
use netfold_study::units::short_time;

use super::Connection;
use crate::options::{Offload, StallTimeouts};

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
    /// [default: udp, or raw where that is allowed and udp does not work]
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
    stalls: StallTimeouts,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    offload: Offload,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let settings = settings(options)?;
    let mut words = options.command.clone();
    words[0] = preload::find_program(&words[0], ".".as_ref())?.into();
    let mut command =
        preload::preloaded(&preload::install(preload::PLUGIN, private_folder)?, &words);
    command.envs(settings.to_env()).env(variable::TOTAL, "");
    let may_use_raw = options.transport.is_none() && Transport::best() == Transport::Raw;
    command.env(variable::RAW_FALLBACK, if may_use_raw { "1" } else { "" });
    let sizes = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
    let ranks = sizes.iter().find_map(env::var_os).unwrap_or_default();
    command.env(variable::RANKS, ranks);
    match &options.report {
        Some(path) if is_rank_zero() => {
            let status = || options.connection.status().ok();
            run_and_report(command, status, settings.transport, path)
        }
        _ => Err(preload::cannot_run(&command.exec(), &command)),
    }
}

fn settings(options: &Options) -> Result<Settings> {
    // The secret is read here only so that a bad file stops the job, which would otherwise run without offload.
    if !OffloadPolicy::from(&options.offload).off {
        options.connection.secret.read()?;
    }
    if options.retry_min.is_zero() || options.retry_min > options.retry_max {
        return Err(usage_error(
            "--retry-min: give a time above 0, and no more than --retry-max",
        ));
    }
    let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
    let secret_file = options.connection.secret.path.as_ref();
    Ok(Settings {
        controller: options.connection.controller.clone(),
        // The path is made absolute because the program may change its folder before its first collective.
        secret_file: secret_file.map(std::path::absolute).transpose()?,
        host: options.host.clone().unwrap_or(host),
        transport: options.transport.unwrap_or(Transport::Udp),
        interface: options.interface.clone(),
        send_gap: options.send_gap,
        timing: RetryTiming {
            least: options.retry_min,
            most: options.retry_max,
            ..RetryTiming::default()
        },
        spin: options.spin,
        stall_after: options.stalls.stall_after,
        give_up_after: options.stalls.give_up_after,
        policy: (&options.offload).into(),
    })
}

/// Goes by the first of the launchers' rank variables that is set. If none is set, this process is the only rank.
fn is_rank_zero() -> bool {
    let names = [
        "OMPI_COMM_WORLD_RANK",
        "PMI_RANK",
        "PMIX_RANK",
        "SLURM_PROCID",
    ];
    let rank = names.iter().find_map(env::var_os);
    rank.is_none_or(|rank| rank == "0")
}

/// A folder for the plugin when the user's home cannot be written. No other user may be able to change its files.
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
