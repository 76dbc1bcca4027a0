//! The options that say where a report goes.

use std::io;
use std::path::PathBuf;

use super::{OutputFile, Report, page};
use crate::StudyError;

#[derive(clap::Args)]
#[group(id = "results")]
#[command(next_help_heading = "Results")]
pub struct Options {
    /// Write them as JSON too
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Write them as a page with plots too
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub struct Files([Option<OutputFile>; 2]);

impl Options {
    pub fn is_wanted(&self) -> bool {
        self.report.is_some() || self.html.is_some()
    }

    pub fn open(&self) -> Result<Files, StudyError> {
        let files = [
            OutputFile::open_optional("--report", self.report.as_deref())?,
            OutputFile::open_optional("--html", self.html.as_deref())?,
        ];
        OutputFile::check_distinct(files.iter().flatten())?;
        Ok(Files(files))
    }
}

impl Files {
    pub fn write(self, report: &Report) -> io::Result<()> {
        let [json, html] = self.0;
        json.map_or(Ok(()), |file| file.write(&report.to_json()))?;
        html.map_or(Ok(()), |file| {
            file.write(&page(std::slice::from_ref(report)))
        })
    }
}
