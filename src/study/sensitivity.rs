//! `netfold sensitivity`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use netfold_launch::ExitReason;
use netfold_launch::failure::say;
use netfold_runner::metered::{self, Metered};
use netfold_study::replay::{Outcome, replay};
use netfold_study::sensitivity::Sweep;
use netfold_study::{Report, units};
use netfold_trace::LinkParams;

use super::{Results, describe};

#[derive(clap::Args)]
pub struct Options {
    /// Replay this, in place of running a program
    #[arg(long, value_name = "TRACE|MODEL", conflicts_with_all = ["command", "mpi", "timeout"])]
    replay: Option<PathBuf>,
    #[command(flatten)]
    launch: metered::Options,
    /// How many times to run on each network
    #[arg(long, value_name = "N", default_value = "5", value_parser = clap::value_parser!(u64).range(3..=1000))]
    repeat: u64,
    /// Seed the order of the runs, and the bursts of other traffic
    #[arg(long, value_name = "S", default_value = "0")]
    seed: u64,
    /// The program and its arguments
    #[arg(
        required_unless_present = "replay",
        trailing_var_arg = true,
        value_name = "PROGRAM"
    )]
    command: Vec<OsString>,
    /// Of the undisturbed network
    #[arg(long, value_name = "TIME", default_value = "10us", value_parser = units::short_time, help_heading = "Networks")]
    base_latency: Duration,
    /// Of the undisturbed network
    #[arg(long, value_name = "RATE", default_value = "10Gb/s", value_parser = units::bit_rate, help_heading = "Networks")]
    base_bandwidth: u64,
    /// The latencies to try. With any of these three lists, only the given axes vary
    /// [default: 2, 5 and 10 times the base]
    #[arg(long, value_name = "TIMES", value_delimiter = ',', value_parser = units::short_time, help_heading = "Networks")]
    latency: Vec<Duration>,
    /// The bandwidths to try [default: a half, a fifth and a tenth of the base]
    #[arg(long, value_name = "RATES", value_delimiter = ',', value_parser = units::bit_rate, help_heading = "Networks")]
    bandwidth: Vec<u64>,
    /// The shares of each link that other traffic takes [default: 25%,50%,75%]
    #[arg(long, value_name = "SHARES", value_delimiter = ',', value_parser = super::traffic, help_heading = "Networks")]
    traffic: Vec<f64>,
    #[command(flatten)]
    results: Results,
}

impl Options {
    fn sweep(&self) -> Sweep {
        let (latency, rate) = (self.base_latency.as_nanos() as u64, self.base_bandwidth);
        let mut sweep = Sweep {
            base: LinkParams {
                latency,
                bandwidth: Some(rate),
                traffic: 0.0,
            },
            latencies: self.latency.iter().map(|t| t.as_nanos() as u64).collect(),
            bandwidths: self.bandwidth.clone(),
            traffic: self.traffic.clone(),
            repeats: self.repeat,
            seed: self.seed,
        };
        if sweep.runs() == sweep.repeats {
            sweep.latencies = [2, 5, 10].map(|factor| latency * factor).into();
            sweep.bandwidths = [2, 5, 10].map(|factor| rate / factor).into();
            sweep.traffic = vec![0.25, 0.5, 0.75];
        }
        sweep
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let (sweep, mut status) = (options.sweep(), None);
    let outcome = options.results.report(|| {
        let (mut report, how) = match &options.replay {
            Some(path) => (replayed(options, path, &sweep)?, "Simulated, from replays"),
            None => (emulated(options, &sweep, &mut status)?, "Measured, from emulated runs"),
        };
        report.notes.push(format!("{how}: {} on each network. The undisturbed one has {}.", sweep.repeats, describe(sweep.base)));
        report.notes.push("A score of 0 is no change, and 1 says that the mean and the deviation together double.".into());
        Ok(report)
    });
    outcome.or_else(|error| match status {
        Some(status) => {
            say(error);
            Ok(ExitCode::from(status))
        }
        None => Err(error),
    })
}

fn title(program: &Path, ranks: usize) -> String {
    let ranks = netfold_launch::report::pluralize(ranks, "rank");
    format!("The sensitivity of {}, on {ranks}", program.display())
}

fn replayed(options: &Options, path: &Path, sweep: &Sweep) -> Result<Report> {
    let program = super::open_program(path, options.launch.ranks.map(|ranks| ranks as u32))?;
    let mut last = Outcome::default();
    let mut report = sweep.run(title(path, program.ranks as usize), |mut links, seed| {
        last = replay(&program, &mut links, seed)?;
        anyhow::Ok(last.time)
    })?;
    last.warn(&program, &mut report);
    Ok(report)
}

/// Runs the sweep on emulated networks. If a run fails, `status` gets its exit status.
fn emulated(options: &Options, sweep: &Sweep, status: &mut Option<u8>) -> Result<Report> {
    let mut metered = Metered::new(&options.launch, &options.command)?;
    metered.quiet = true;
    let (mut runs, mut warning, mut overrun) = (0, None, 0);
    let title = title(options.command[0].as_ref(), metered.ranks);
    let mut report = sweep.run(title, |links, seed| {
        runs += 1;
        say(format!(
            "run {runs} of {}: {}",
            sweep.runs(),
            describe(links)
        ));
        let run = metered.run(Some(links), seed, None)?;
        if run.ending != ExitReason::Exited(0) {
            *status = Some(run.ending.status());
            bail!("that run did not succeed, so there is no score");
        }
        warning = run.unmetered_warning();
        overrun += u64::from(run.overrun_warning(metered.oversubscribed).is_some());
        Ok(run.summary().context(metered::NO_MPI_INIT)?.elapsed)
    })?;
    report.warn(warning);
    report.warn((overrun > 0).then(|| format!("in {overrun} of the {runs} runs this machine was slower than the network asked for, so the scores may be too low")));
    report.warn(metered.oversubscribed.then(|| "there are more ranks than cores, which hides the network: profile the program and use --replay".into()));
    Ok(report)
}
