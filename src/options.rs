//! Options that several subcommands take.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use netfold_driver::{OffloadPolicy, variable};
use netfold_study::units::{size, wall_time};

#[derive(Args)]
#[command(next_help_heading = "What to offload. Where ranks differ, the strictest holds")]
pub struct Offload {
    /// Leave every call to the MPI library
    #[arg(long, env = variable::OFF, value_parser = clap::builder::FalseyValueParser::new())]
    off: bool,
    /// Offload even the calls that the MPI library would do faster
    #[arg(long, env = variable::ALWAYS, value_parser = clap::builder::FalseyValueParser::new())]
    always: bool,
    /// Leave smaller calls to the MPI library
    #[arg(long, env = variable::MIN_SIZE, value_name = "SIZE", value_parser = size)]
    min_size: Option<usize>,
    /// Leave larger calls to the MPI library
    #[arg(long, env = variable::MAX_SIZE, value_name = "SIZE", value_parser = size)]
    max_size: Option<usize>,
}

impl From<&Offload> for OffloadPolicy {
    fn from(offload: &Offload) -> Self {
        Self {
            off: offload.off,
            always: offload.always,
            min_size: offload.min_size.map_or(0, |size| size as u64),
            max_size: offload.max_size.map_or(u64::MAX, |size| size as u64),
        }
    }
}

#[derive(Args)]
pub struct StallTimeouts {
    /// How long a rank waits for the cards before it says why; 0 is never
    #[arg(long, env = variable::STALL_AFTER, value_name = "TIME", default_value = "10s", value_parser = wall_time)]
    pub stall_after: Duration,
    /// How long a dead link or card may hold a call up before the job is ended; 0 is for ever
    #[arg(long, env = variable::GIVE_UP_AFTER, value_name = "TIME", default_value = "20s", value_parser = wall_time)]
    pub give_up_after: Duration,
}

/// A parser of paths that have `extension`, or no extension at all.
pub fn path_with_extension(
    extension: &'static str,
) -> impl Fn(&str) -> Result<PathBuf, String> + Clone {
    move |text| match Path::new(text).extension() {
        Some(given) if !given.eq_ignore_ascii_case(extension) => Err(format!(
            "the file is {}: give a name that ends in .{extension}",
            extension.to_uppercase()
        )),
        _ => Ok(text.into()),
    }
}
