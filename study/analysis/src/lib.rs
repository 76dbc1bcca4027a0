//! Answers "would offload help my program?", for the `netfold` command and the MPI benchmark.
//!
//! A [`Program`] is a trace or a model. [`replay`] runs one on a [`Network`]. Every study ends in a
//! [`Report`], which is text, JSON or a page, and takes its statistics from [`stats`].

pub mod census;
mod deprecated;
mod measured;
mod model;
mod network;
pub mod prediction;
mod program;
pub mod replay;
pub mod report;
pub mod sensitivity;
pub mod stats;
pub mod units;

pub use deprecated::*;
pub use measured::Measured;
pub use network::{CollectiveCost, MessageCost, Network};
pub use program::{MAX_RANKS, Program};
pub use report::Report;

use std::io::Read;
use std::path::Path;

/// A mistake in a file, or a question that it cannot answer.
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

/// A text file of at most so many MiB.
fn read(path: &Path, most: u64) -> Result<String, StudyError> {
    let text = std::fs::File::open(path)
        .and_then(|file| std::io::read_to_string(file.take((most << 20) + 1)))
        .map_err(|cause| StudyError::at(path, format!("cannot read it as UTF-8 text: {cause}")))?;
    if text.len() as u64 > most << 20 {
        return Err(StudyError::at(
            path,
            format!("it may be {most} MiB at most"),
        ));
    }
    Ok(text.trim_start_matches('\u{feff}').into())
}
