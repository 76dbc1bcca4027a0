//! `netfold exec`: one rank, under the user's own launcher.

use std::ffi::OsString;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::Result;
use netfold_abi::launch::{is_rank_zero, started_ranks};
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
    rank: RankOptions,
    /// Have rank 0 print the summary, and write the report of `netfold run`
    #[arg(long, env = "NETFOLD_REPORT", value_name = "FILE")]
    report: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    offload: Offload,
}

/// How a rank reaches the controller and its card.
#[derive(clap::Args)]
pub struct RankOptions {
    #[command(flatten)]
    pub(super) connection: Connection,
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
    #[command(flatten)]
    stalls: StallTimeouts,
}

/// A controller that hangs must not keep a job from starting or from ending.
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);

pub fn run(options: &Options) -> Result<ExitCode> {
    let settings = options.rank.settings((&options.offload).into())?;
    let mut words = options.command.clone();
    words[0] = preload::find_program(&words[0], ".".as_ref())?.into();
    preload::refuse_static(&words, ".".as_ref())?;
    let mut command = preload::preloaded(&install_plugin()?, &words);
    command.envs(options.rank.environment(&settings));
    match &options.report {
        Some(path) if is_rank_zero() => {
            let status = || {
                options
                    .rank
                    .connection
                    .connect(STATUS_TIMEOUT)
                    .ok()?
                    .status()
                    .ok()
            };
            run_and_report(command, status, settings.transport, path)
        }
        _ => Err(preload::cannot_run(&command.exec(), &command)),
    }
}

impl RankOptions {
    pub fn settings(&self, policy: OffloadPolicy) -> Result<Settings> {
        // The secret is read here only so that a bad file stops the job, which would otherwise run without offload.
        if !policy.off {
            self.connection.secret.read()?;
        }
        if self.retry_min.is_zero() || self.retry_min > self.retry_max {
            return Err(usage_error(
                "--retry-min: give a time above 0, and no more than --retry-max",
            ));
        }
        let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        let secret_file = self.connection.secret.path.as_ref();
        Ok(Settings {
            controller: self.connection.controller.clone(),
            // The path is made absolute because the program may change its folder before its first collective.
            secret_file: secret_file.map(std::path::absolute).transpose()?,
            host: self.host.clone().unwrap_or(host),
            transport: self.transport.unwrap_or(Transport::Udp),
            interface: self.interface.clone(),
            send_gap: self.send_gap,
            timing: RetryTiming {
                least: self.retry_min,
                most: self.retry_max,
                ..RetryTiming::default()
            },
            spin: self.spin,
            stall_after: self.stalls.stall_after,
            give_up_after: self.stalls.give_up_after,
            policy,
        })
    }

    /// The variables that the plugin reads.
    pub fn environment(&self, settings: &Settings) -> Vec<(&'static str, OsString)> {
        let may_use_raw = self.transport.is_none() && Transport::best() == Transport::Raw;
        let mut variables = settings.to_env();
        variables.extend([
            (variable::TOTAL, OsString::new()),
            (
                variable::RAW_FALLBACK,
                if may_use_raw { "1" } else { "" }.into(),
            ),
            (variable::RANKS, started_ranks().unwrap_or_default()),
        ]);
        variables
    }
}

pub fn install_plugin() -> Result<PathBuf> {
    preload::install(preload::PLUGIN, private_folder)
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
