//! netfold's messages and exit statuses.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

/// The status where netfold itself fails.
pub const FAILED: u8 = 125;
const MISTAKE: u8 = 2;

/// A mistake in the user's arguments or files.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Mistake(String);

pub fn mistake(message: impl Display) -> anyhow::Error {
    Mistake(message.to_string()).into()
}

/// Standard output is closed, and there is no other result to go on for.
#[derive(Debug, thiserror::Error)]
#[error("nothing reads the output")]
pub struct Unread;

pub fn report(error: &anyhow::Error) -> ExitCode {
    if error.is::<Unread>() {
        return ExitCode::SUCCESS;
    }
    say(format!("{error:#}"));
    ExitCode::from(
        if error.is::<Mistake>() || error.is::<netfold_study::StudyError>() {
            MISTAKE
        } else {
            FAILED
        },
    )
}

/// Writes to standard error, which may be closed.
pub fn say(message: impl Display) {
    io::stderr()
        .write_all(format!("netfold: {message}\n").as_bytes())
        .ok();
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no failure.
pub fn print(text: impl Display) -> anyhow::Result<ExitCode> {
    print_line(text).map(|_| ExitCode::SUCCESS)
}

/// Likewise, and returns whether there is still a reader.
pub fn print_line(text: impl Display) -> anyhow::Result<bool> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}
