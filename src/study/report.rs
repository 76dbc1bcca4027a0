//! `netfold report`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use netfold_launch::failure::{print, say};
use netfold_study::Report;
use netfold_study::report::{OutputFile, page};

#[derive(clap::Args)]
pub struct Options {
    /// What --json or --report gave
    #[arg(required = true, value_name = "JSON")]
    studies: Vec<PathBuf>,
    /// Write them all as one page, and print nothing
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let reports = options.studies.iter().map(|path| Report::read(path));
    let reports = reports.collect::<Result<Vec<_>, _>>()?;
    if let Some(path) = &options.html {
        OutputFile::open("--html", path)?.write(&page(&reports))?;
        return Ok(ExitCode::SUCCESS);
    }
    for report in &reports {
        report.warnings.iter().for_each(say);
    }
    print(Vec::from_iter(reports.iter().map(Report::to_string)).join("\n\n"))
}
