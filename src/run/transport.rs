//! Chooses how frames reach the simulated cards.

use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use netfold_network::live::{Edge, namespace};
use serde::{Deserialize, Serialize};

use crate::failure::say;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    /// Raw sockets on veth pairs, in a private network namespace
    Raw,
    /// Unix sockets, which need no namespace
    Unix,
}

impl Transport {
    /// Settles on a transport, and moves this process into the namespace if it needs one.
    pub fn enter(wanted: Option<Self>) -> Result<Self> {
        if wanted == Some(Self::Unix) {
            return Ok(Self::Unix);
        }
        // A child tries first, because there is no way back out of a namespace that is of no use.
        let probe = Command::new(std::env::current_exe()?)
            .arg("probe")
            .output()?;
        if probe.status.success() {
            namespace::enter().context("cannot enter a network namespace")?;
            return Ok(Self::Raw);
        }
        let cause = String::from_utf8_lossy(&probe.stderr);
        let cause = cause.trim().trim_start_matches("netfold: ");
        if wanted.is_some() {
            bail!("raw sockets are not to be had here ({cause}): use --transport unix");
        }
        say(format!(
            "using Unix sockets, as raw ones are not to be had here ({cause})"
        ));
        Ok(Self::Unix)
    }
}

pub fn probe() -> Result<ExitCode> {
    namespace::enter().context("cannot enter a network namespace")?;
    super::runtime()?.block_on(Edge::raw(1))?;
    Ok(ExitCode::SUCCESS)
}
