//! How the command speaks, and how it fails.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::process::ExitCode;

/// The status where netfold itself fails.
pub const FAILED: u8 = 125;
const MISTAKE: u8 = 2;

/// A mistake in the user's arguments or files.
#[derive(Debug)]
struct Mistake(String);

impl Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Mistake {}

pub fn mistake(message: impl Display) -> anyhow::Error {
    Mistake(message.to_string()).into()
}

pub fn report(error: &anyhow::Error) -> ExitCode {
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
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
