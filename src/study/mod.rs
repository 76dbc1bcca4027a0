//! The commands that study a program, or netfold's own costs.

pub mod census;
#[cfg(feature = "sim")]
pub mod costs;
pub mod emulate;
pub mod model;
#[cfg(feature = "sim")]
pub mod predict;
pub mod profile;
pub mod report;
pub mod sensitivity;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use netfold_launch::failure::{print, say};
use netfold_study::report::{Files, format_number};
use netfold_study::{Program, Report, units};
use netfold_trace::LinkParams;

#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
pub struct Results {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    files: netfold_study::report::Options,
}

impl Results {
    /// Runs `study`, and prints and writes its report. The files are opened first, so that a bad path fails at once.
    fn report(&self, study: impl FnOnce() -> Result<Report>) -> Result<ExitCode> {
        let (files, report) = (self.files.open()?, study()?);
        write_report(files, &report)?;
        print(if self.json {
            report.to_json()
        } else {
            report.to_string()
        })
    }
}

fn write_report(files: Files, report: &Report) -> Result<()> {
    report.warnings.iter().for_each(say);
    Ok(files.write(report)?)
}

#[derive(clap::Args)]
#[command(next_help_heading = "Network")]
pub struct Network {
    /// One way, for an empty message, such as 50us
    #[arg(long, value_name = "TIME", value_parser = units::short_time)]
    latency: Option<Duration>,
    /// Of each rank's link, each way, such as 1Gb/s
    #[arg(long, value_name = "RATE", value_parser = units::bit_rate)]
    bandwidth: Option<u64>,
    /// The share of each link that bursts of other traffic take, such as 50%
    #[arg(long, value_name = "SHARE", value_parser = traffic, requires = "bandwidth")]
    traffic: Option<f64>,
}

impl Network {
    /// The links that the options describe, or `None` if neither latency nor bandwidth was given.
    fn links(&self) -> Option<LinkParams> {
        (self.latency.is_some() || self.bandwidth.is_some()).then(|| LinkParams {
            latency: self.latency.unwrap_or_default().as_nanos() as u64,
            bandwidth: self.bandwidth,
            traffic: self.traffic.unwrap_or(0.0),
        })
    }
}

pub fn traffic(text: &str) -> Result<f64, &'static str> {
    (units::probability(text).ok().filter(|&load| load <= 0.99))
        .ok_or("give a share from 0 to 0.99, or up to 99%")
}

fn describe(links: LinkParams) -> String {
    let rate = match links.bandwidth {
        Some(rate) => format!("{} Gb/s", format_number(rate as f64 / 1e9)),
        None => "no limit on bandwidth".into(),
    };
    let mut text = format!(
        "{} µs and {rate}",
        format_number(links.latency as f64 / 1e3)
    );
    if links.traffic > 0.0 {
        let percent = format_number(100.0 * links.traffic);
        text += &format!(", with {percent}% taken by other traffic");
    }
    text
}

/// Opens a trace or a model. Raises the limit on open files first, because a replay keeps every rank's file open.
fn open_program(path: &Path, ranks: Option<u32>) -> Result<Program> {
    netfold_launch::raise_open_file_limit()?;
    Ok(Program::open(path, ranks)?)
}
