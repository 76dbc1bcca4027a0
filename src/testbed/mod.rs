//! The commands of a testbed, and the options that they share.

pub mod agent;
mod board;
pub mod controller;
pub mod doctor;
pub mod exec;
pub mod self_test;
pub mod status;
pub mod tune;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use netfold_channel::Secret;
use netfold_controller::Service;
use netfold_controller::service::Listener;
use netfold_driver::{ControlClient, variable};
use netfold_launch::failure::{say, usage_error};
use netfold_wire::{Address, agent as agent_wire, control};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

#[derive(clap::Args)]
struct SecretFile {
    /// The file with the testbed's shared secret
    #[arg(long = "secret-file", env = variable::SECRET_FILE, value_name = "FILE")]
    path: Option<PathBuf>,
}

impl SecretFile {
    fn read(&self) -> Result<Option<Secret>> {
        let secret = self.path.as_deref().map(Secret::read);
        secret.transpose().map_err(usage_error)
    }
}

#[derive(clap::Args)]
struct Connection {
    /// Where the controller listens: HOST or HOST:PORT
    #[arg(long, env = variable::CONTROLLER, value_name = "ADDRESS")]
    #[arg(default_value = "127.0.0.1", value_parser = controller_address)]
    controller: Address,
    #[command(flatten)]
    secret: SecretFile,
}

impl Connection {
    fn connect(&self, timeout: Duration) -> Result<ControlClient> {
        Ok(ControlClient::connect_within(
            &self.controller,
            self.secret.read()?.as_ref(),
            timeout,
        )?)
    }
}

fn controller_address(text: &str) -> Result<Address, String> {
    Address::parse(text, control::PORT)
}

fn agent_address(text: &str) -> Result<Address, String> {
    Address::parse(text, agent_wire::PORT)
}

/// Serves what `start` returns. Binds first, so that a bad address fails before any card is touched.
fn serve<S: Service>(
    address: &Address,
    secret: Option<Secret>,
    start: impl FnOnce() -> Result<Arc<Mutex<S>>>,
) -> Result<ExitCode> {
    // Each rank has a connection, so raise the limit on open files.
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit)?;
    netfold_launch::runtime()?.block_on(async {
        let listener = match Listener::bind(address, secret).await {
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                return Err(usage_error(format!("--listen {address}: {error}")));
            }
            outcome => outcome.with_context(|| format!("cannot listen on {address}"))?,
        };
        let service = start()?;
        say(format!("listening on {}", listener.address()?));
        match listener
            .serve(service, |notice| tracing::warn!("{notice}"))
            .await? {}
    })
}
