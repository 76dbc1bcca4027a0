//! Answers "would offload help my program?", for the `netfold` command and the MPI benchmark.
//!
//! A [`Program`] is a trace or a model. [`replay`] runs a program on a [`Network`]. Every study takes its statistics
//! from [`stats`] and ends in a [`Report`], which can be written as text, JSON or an HTML page.

pub mod census;
mod deprecated;
mod measured;
mod model;
mod network;
pub mod prediction;
mod program;
pub mod replay;
pub mod report;
pub mod scaling;
pub mod sensitivity;
pub mod stats;
pub mod sweep;
pub mod units;

pub use deprecated::*;
pub use measured::Measured;
pub use network::{CollectiveCost, MessageCost, Network};
pub use program::{MAX_RANKS, Program};
pub use report::Report;

use std::io::Read;
use std::path::Path;

/// An invalid input file, or a question that the input cannot answer.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StudyError(pub String);

impl StudyError {
    fn at(path: &Path, cause: impl std::fmt::Display) -> Self {
        Self(format!("{}: {cause}", path.display()))
    }
}

impl From<netfold_trace::TraceError> for StudyError {
    fn from(error: netfold_trace::TraceError) -> Self {
        Self(error.to_string())
    }
}

/// Reads a text file of at most `max_mib` MiB.
fn read(path: &Path, max_mib: u64) -> Result<String, StudyError> {
    let text = std::fs::File::open(path)
        .and_then(|file| std::io::read_to_string(file.take((max_mib << 20) + 1)))
        .map_err(|cause| StudyError::at(path, format!("cannot read it as UTF-8 text: {cause}")))?;
    if text.len() as u64 > max_mib << 20 {
        let cause = format!("it may be {max_mib} MiB at most");
        return Err(StudyError::at(path, cause));
    }
    Ok(text.trim_start_matches('\u{feff}').into())
}
