//! What a launcher tells a rank, through `NETFOLD_*` variables. The launcher has normalised each value.

use std::env;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use netfold_wire::{Address, control};
use variable::*;

use crate::{RetryTiming, Transport};

/// The variables' names.
pub mod variable {
    pub use crate::deprecated::in_variable::*;

    pub const CONTROLLER: &str = "NETFOLD_CONTROLLER";
    pub const SECRET_FILE: &str = "NETFOLD_SECRET_FILE";
    pub const HOST: &str = "NETFOLD_HOST";
    pub const TRANSPORT: &str = "NETFOLD_TRANSPORT";
    pub const INTERFACE: &str = "NETFOLD_INTERFACE";
    pub const SEND_GAP: &str = "NETFOLD_SEND_GAP";
    pub const RETRY_MIN: &str = "NETFOLD_RETRY_MIN";
    pub const RETRY_MAX: &str = "NETFOLD_RETRY_MAX";
    pub const SPIN: &str = "NETFOLD_SPIN";
    pub const STALL_AFTER: &str = "NETFOLD_STALL_AFTER";
    pub const GIVE_UP_AFTER: &str = "NETFOLD_GIVE_UP_AFTER";
    pub const ALWAYS: &str = "NETFOLD_ALWAYS";
    pub const OFF: &str = "NETFOLD_OFF";
    pub const MIN_SIZE: &str = "NETFOLD_MIN_SIZE";
    pub const MAX_SIZE: &str = "NETFOLD_MAX_SIZE";

    /// If not empty, a rank on which UDP does not work changes to raw sockets.
    pub const RAW_FALLBACK: &str = "NETFOLD_RAW_FALLBACK";
    /// The folder in which each rank keeps its count of calls.
    pub const TALLY: &str = "NETFOLD_TALLY";
    /// Set by `netfold exec`: ranks sum their counts in `MPI_Finalize`. If the value is not empty, rank 0
    /// writes the sums to that path, followed by its transport's name if it fell back to raw sockets.
    pub const TOTAL: &str = "NETFOLD_TOTAL";
    /// The folder for links to files that the launcher should remove at the end.
    pub const CLEANUP_FOLDER: &str = "NETFOLD_LITTER";
    /// How many ranks the launcher started.
    pub const RANKS: &str = "NETFOLD_RANKS";
    /// If set, MPICH's waiting ranks yield their core.
    pub const YIELD: &str = "NETFOLD_YIELD";
}

#[derive(Debug, thiserror::Error)]
#[error("{variable}: {cause}")]
pub struct SettingsError {
    variable: &'static str,
    cause: String,
}

/// Which calls to offload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffloadPolicy {
    pub off: bool,
    /// Offload even where the group's table says that the MPI library is faster.
    pub always: bool,
    /// `min_size` and `max_size` are in bytes. They do not apply to a Barrier, which has no size.
    pub min_size: u64,
    pub max_size: u64,
}

impl OffloadPolicy {
    pub const ANYTHING: Self = Self {
        off: false,
        always: true,
        min_size: 0,
        max_size: u64::MAX,
    };

    /// The policy that offloads only what both policies allow.
    pub fn and(self, other: Self) -> Self {
        Self {
            off: self.off || other.off,
            always: self.always && other.always,
            min_size: self.min_size.max(other.min_size),
            max_size: self.max_size.min(other.max_size),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub controller: Address,
    pub secret_file: Option<PathBuf>,
    /// This host's name in the topology.
    pub host: String,
    pub transport: Transport,
    /// The network interface or, for [`Transport::Unix`], a simulated port's path. `None` uses the
    /// topology's.
    pub interface: Option<OsString>,
    /// The least time between two sent frames. `None` uses the topology's.
    pub send_gap: Option<Duration>,
    pub timing: RetryTiming,
    /// How long a waiting member polls before it sleeps.
    pub spin: Duration,
    /// How long a rank waits before it says why.
    pub stall_after: Duration,
    /// How long a link, a card or another rank must be dead before a rank ends the job.
    pub give_up_after: Duration,
    pub policy: OffloadPolicy,
}

impl Settings {
    pub fn from_env() -> Result<Self, SettingsError> {
        let time = humantime::parse_duration;
        Ok(Self {
            controller: required(CONTROLLER, |text| Address::parse(text, control::PORT))?,
            secret_file: optional(SECRET_FILE).map(PathBuf::from),
            host: required(HOST, str::parse)?,
            transport: required(TRANSPORT, str::parse)?,
            interface: optional(INTERFACE),
            send_gap: optional(SEND_GAP)
                .map(|_| required(SEND_GAP, time))
                .transpose()?,
            timing: RetryTiming {
                least: required(RETRY_MIN, time)?,
                most: required(RETRY_MAX, time)?,
                ..RetryTiming::default()
            },
            spin: required(SPIN, time)?,
            stall_after: required(STALL_AFTER, time)?,
            give_up_after: required(GIVE_UP_AFTER, time)?,
            policy: OffloadPolicy {
                always: required(ALWAYS, str::parse)?,
                off: required(OFF, str::parse)?,
                min_size: required(MIN_SIZE, str::parse)?,
                max_size: required(MAX_SIZE, str::parse)?,
            },
        })
    }

    /// Lists every setting's variable, so that a rank inherits none. An empty value counts as unset.
    pub fn to_env(&self) -> Vec<(&'static str, OsString)> {
        let text = |value: &dyn Display| OsString::from(value.to_string());
        let time = |time| text(&humantime::format_duration(time));
        let secret_file = self.secret_file.clone().unwrap_or_default();
        vec![
            (CONTROLLER, text(&self.controller)),
            (SECRET_FILE, secret_file.into()),
            (HOST, text(&self.host)),
            (TRANSPORT, self.transport.name().into()),
            (INTERFACE, self.interface.clone().unwrap_or_default()),
            (SEND_GAP, self.send_gap.map(time).unwrap_or_default()),
            (RETRY_MIN, time(self.timing.least)),
            (RETRY_MAX, time(self.timing.most)),
            (SPIN, time(self.spin)),
            (STALL_AFTER, time(self.stall_after)),
            (GIVE_UP_AFTER, time(self.give_up_after)),
            (ALWAYS, text(&self.policy.always)),
            (OFF, text(&self.policy.off)),
            (MIN_SIZE, text(&self.policy.min_size)),
            (MAX_SIZE, text(&self.policy.max_size)),
        ]
    }
}

fn optional(variable: &str) -> Option<OsString> {
    env::var_os(variable).filter(|value| !value.is_empty())
}

fn required<T, E: Display>(
    variable: &'static str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<T, SettingsError> {
    let outcome = match optional(variable) {
        Some(value) => parse(&value.to_string_lossy()).map_err(|cause| cause.to_string()),
        None => Err("not set: start the program with `netfold exec` or `netfold run`".into()),
    };
    outcome.map_err(|cause| SettingsError { variable, cause })
}
