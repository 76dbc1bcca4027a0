//! netfold's messages and exit statuses.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

/// The exit status when netfold itself fails.
pub const FAILED: u8 = 125;
const USAGE_STATUS: u8 = 2;

/// A mistake in the user's arguments or files.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UsageError(String);

pub fn usage_error(message: impl Display) -> anyhow::Error {
    UsageError(message.to_string()).into()
}

/// Standard output is closed and no other output is wanted, so the command stops early, with success.
#[derive(Debug, thiserror::Error)]
#[error("nothing reads the output")]
pub struct StdoutClosed;

/// Prints `error`, and returns the exit status for it.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if error.is::<StdoutClosed>() {
        return ExitCode::SUCCESS;
    }
    say(shortened(&format!("{error:#}")));
    let is_usage = error.is::<UsageError>() || error.is::<netfold_study::StudyError>();
    ExitCode::from(if is_usage { USAGE_STATUS } else { FAILED })
}

/// A message may quote a file, whose lines may be of any length and number. Their middles are left out.
fn shortened(message: &str) -> String {
    fn ends<T: Clone>(all: &[T], kept: usize, gap: T) -> Vec<T> {
        match all.len() > 2 * kept {
            true => [&all[..kept], &[gap], &all[all.len() - kept..]].concat(),
            false => all.into(),
        }
    }
    let lines = ends(&Vec::from_iter(message.lines()), 20, "…").into_iter();
    let line = |line: &str| String::from_iter(ends(&Vec::from_iter(line.chars()), 300, '…'));
    Vec::from_iter(lines.map(line)).join("\n")
}

/// Writes to standard error, which may be closed.
pub fn say(message: impl Display) {
    let line = format!("netfold: {message}\n");
    io::stderr().write_all(line.as_bytes()).ok();
}

/// Writes to standard output. A broken pipe, as when `head` has read enough, is not an error.
pub fn print(text: impl Display) -> anyhow::Result<ExitCode> {
    print_line(text).map(|_| ExitCode::SUCCESS)
}

/// Like [`print()`], but returns whether standard output still has a reader.
pub fn print_line(text: impl Display) -> anyhow::Result<bool> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}
