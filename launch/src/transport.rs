//! Chooses how frames reach the simulated cards.

use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use netfold_driver::Transport;
use netfold_network::live::{HostPorts, namespace};

use crate::failure::say;

/// Chooses a transport, and moves this process into a new network namespace if the transport needs one.
pub fn enter(wanted: Option<Transport>) -> Result<Transport> {
    if wanted == Some(Transport::Unix) {
        return Ok(Transport::Unix);
    }
    // A child process tries first, because this process could not leave a namespace that proves unusable.
    let probe = Command::new(std::env::current_exe()?)
        .arg("probe")
        .output()?;
    if probe.status.success() {
        namespace::enter().context("cannot enter a network namespace")?;
        return Ok(wanted.unwrap_or(Transport::Raw));
    }
    let cause = String::from_utf8_lossy(&probe.stderr);
    let cause = cause.trim().trim_start_matches("netfold: ");
    if wanted.is_some() {
        bail!("there is no network namespace to be had here ({cause}): use --transport unix");
    }
    say(format!(
        "using Unix sockets, as raw ones are not to be had here ({cause})"
    ));
    Ok(Transport::Unix)
}

/// `netfold probe`: succeeds if raw sockets work in a new network namespace.
pub fn probe() -> Result<ExitCode> {
    namespace::enter().context("cannot enter a network namespace")?;
    crate::runtime()?.block_on(async {
        namespace::cable(1).await?;
        HostPorts::raw(&[Default::default()]).map(drop)
    })?;
    Ok(ExitCode::SUCCESS)
}
