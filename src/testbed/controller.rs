//! `netfold controller`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use netfold_channel::Address;
use netfold_controller::agent::RemoteCard;
use netfold_controller::{Controller, Topology};

use super::{SecretFile, TOPOLOGY, controller_address, serve};
use crate::failure::mistake;

#[derive(clap::Args)]
pub struct Options {
    /// The testbed's topology file
    #[arg(long, env = TOPOLOGY, value_name = "FILE")]
    topology: String,
    /// Where to listen. Beyond loopback it needs a secret
    #[arg(long, env = "NETFOLD_CONTROLLER_LISTEN", value_name = "ADDRESS")]
    #[arg(default_value = "127.0.0.1", value_parser = controller_address)]
    listen: Address,
    #[command(flatten)]
    secret: SecretFile,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let topology = Topology::load(&options.topology).map_err(mistake)?;
    let secret = options.secret.read()?;
    serve(&options.listen, secret.clone(), || {
        let cards = topology.cards().iter().map(|card| {
            RemoteCard::claim(&card.name, card.agent(), secret.clone())
                .with_context(|| format!("card {}", card.name))
        });
        let cards: Vec<RemoteCard> = cards.collect::<Result<_>>()?;
        let simulated = cards.iter().any(RemoteCard::is_simulated);
        let mut controller = Controller::new(topology, cards)?;
        controller.simulated = simulated;
        Ok(controller)
    })
}
