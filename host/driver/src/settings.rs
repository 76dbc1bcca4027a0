//! What a launcher tells a rank, through `NETFOLD_*` variables.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::Timing;

const CONTROLLER: &str = "NETFOLD_CONTROLLER";
const HOST: &str = "NETFOLD_HOST";
const TRANSPORT: &str = "NETFOLD_TRANSPORT";
const INTERFACE: &str = "NETFOLD_INTERFACE";
const RETRY_MIN: &str = "NETFOLD_RETRY_MIN";
const RETRY_MAX: &str = "NETFOLD_RETRY_MAX";
const SPIN: &str = "NETFOLD_SPIN";

const DEFAULT_SPIN: Duration = Duration::from_micros(200);

#[derive(Debug, thiserror::Error)]
#[error("{variable}: {cause}")]
pub struct SettingsError {
    variable: &'static str,
    cause: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Transport {
    Raw {
        interface: String,
    },
    /// A simulated port.
    Unix {
        path: PathBuf,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub controller: PathBuf,
    /// This host's name in the topology.
    pub host: String,
    pub transport: Transport,
    pub timing: Timing,
    /// How long a waiting member polls before it sleeps.
    pub spin: Duration,
}

impl Settings {
    /// Names the folder in which each rank keeps its count of calls.
    pub const TALLY: &str = "NETFOLD_TALLY";
    /// Names the folder for links to files that the launcher should remove at the end.
    pub const LITTER: &str = "NETFOLD_LITTER";
    /// How many ranks the launcher started.
    pub const RANKS: &str = "NETFOLD_RANKS";
    /// If set, MPICH's waiting ranks yield their core.
    pub const YIELD: &str = "NETFOLD_YIELD";

    pub fn from_env() -> Result<Self, SettingsError> {
        let transport = match text(TRANSPORT)?.as_str() {
            "raw" => Transport::Raw {
                interface: text(INTERFACE)?,
            },
            "unix" => Transport::Unix {
                path: required(INTERFACE)?.into(),
            },
            other => return Err(error(TRANSPORT, format!("{other:?} is not raw or unix"))),
        };
        let defaults = Timing::default();
        Ok(Self {
            controller: required(CONTROLLER)?.into(),
            host: text(HOST)?,
            transport,
            timing: Timing {
                least: duration(RETRY_MIN, defaults.least)?,
                most: duration(RETRY_MAX, defaults.most)?,
                ..defaults
            },
            spin: duration(SPIN, DEFAULT_SPIN)?,
        })
    }

    pub fn to_env(&self) -> Vec<(&'static str, OsString)> {
        let (transport, interface) = match &self.transport {
            Transport::Raw { interface } => ("raw", interface.into()),
            Transport::Unix { path } => ("unix", path.into()),
        };
        let time = |time| humantime::format_duration(time).to_string().into();
        vec![
            (CONTROLLER, self.controller.clone().into()),
            (HOST, self.host.clone().into()),
            (TRANSPORT, transport.into()),
            (INTERFACE, interface),
            (RETRY_MIN, time(self.timing.least)),
            (RETRY_MAX, time(self.timing.most)),
            (SPIN, time(self.spin)),
        ]
    }
}

fn error(variable: &'static str, cause: impl ToString) -> SettingsError {
    let cause = cause.to_string();
    SettingsError { variable, cause }
}

fn required(variable: &'static str) -> Result<OsString, SettingsError> {
    env::var_os(variable).ok_or_else(|| error(variable, "not set: start the program with netfold"))
}

fn text(variable: &'static str) -> Result<String, SettingsError> {
    required(variable).map(|value| value.to_string_lossy().into())
}

fn duration(variable: &'static str, default: Duration) -> Result<Duration, SettingsError> {
    text(variable).map_or(Ok(default), |value| {
        humantime::parse_duration(&value).map_err(|cause| error(variable, cause))
    })
}
