//! `netfold controller`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use netfold_controller::agent::RemoteCard;
use netfold_controller::{Chooser, Controller, openflow};
use netfold_launch::failure::{say, usage_error};
use netfold_launch::report::pluralize;
use netfold_launch::{OPENFLOW_ENV, TOPOLOGY_ENV};
use netfold_planning::Topology;
use netfold_planning::estimate::Tuning;
use netfold_study::units::short_time;
use netfold_wire::Address;

use super::{SecretFile, controller_address, serve};
use crate::fabric::Planning;

/// How long to wait for the switches. Open vSwitch tries to connect at least once every 8 s.
const SWITCH_CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Options {
    /// The testbed's topology file
    #[arg(long, env = TOPOLOGY_ENV, value_name = "FILE")]
    topology: String,
    /// Where to listen. Beyond loopback it needs a secret
    #[arg(long, env = "NETFOLD_CONTROLLER_LISTEN", value_name = "ADDRESS")]
    #[arg(default_value = "127.0.0.1", value_parser = controller_address)]
    listen: Address,
    /// Where the topology's OpenFlow switches connect. They prove no secret
    #[arg(
        long,
        env = OPENFLOW_ENV,
        value_name = "ADDRESS",
        default_value = "127.0.0.1"
    )]
    #[arg(value_parser = |text: &str| Address::parse(text, openflow::PORT))]
    openflow: Address,
    /// The time of an offloaded Barrier of all hosts. Where that is long, groups get larger windows
    /// [default: what `netfold bench` assumes]
    #[arg(long, env = "NETFOLD_ROUND_TRIP", value_name = "TIME", value_parser = short_time)]
    round_trip: Option<Duration>,
    /// Choose what to offload by the times that `netfold tune` wrote [default: by an estimate]
    #[arg(long, env = "NETFOLD_TUNING", value_name = "FILE")]
    tuning: Option<PathBuf>,
    #[command(flatten)]
    planning: Planning,
    #[command(flatten)]
    secret: SecretFile,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let topology = Topology::load(&options.topology).map_err(usage_error)?;
    let (planner, secret) = (options.planning.planner(&topology)?, options.secret.read()?);
    let tuning = options.tuning.as_deref().map(Tuning::read).transpose();
    let tuning = tuning.map_err(usage_error)?;
    serve(&options.listen, secret.clone(), || {
        let cards = topology.cards().iter().map(|card| {
            RemoteCard::claim(&card.name, card.agent(), secret.clone())
                .with_context(|| format!("card {}", card.name))
        });
        let mut cards: Vec<RemoteCard> = cards.collect::<Result<_>>()?;
        let simulated = cards.iter().any(RemoteCard::is_simulated);
        if !simulated && tuning.as_ref().is_some_and(|tuning| tuning.simulated) {
            return Err(usage_error(
                "--tuning: those times are of simulated cards, and these cards are real",
            ));
        }
        netfold_controller::loop_check::check(&topology, &mut cards)?;
        let mut switches = Vec::new();
        if !topology.switches().is_empty() {
            let address = &options.openflow;
            let listener = openflow::Listener::bind(address, &topology, say);
            let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
            say(format!("waiting for the switches on {address}"));
            switches = listener.wait(SWITCH_CONNECT_TIMEOUT)?;
        }
        let mut controller = Controller::new(topology, cards, switches)?;
        (controller.planner, controller.simulated) = (planner, simulated);
        controller.round_trip = options.round_trip.unwrap_or_default();
        if let Some(Tuning { rows, mpi, .. }) = &tuning {
            say(format!(
                "choosing by {} measured against {mpi:?}",
                pluralize(rows.len(), "time")
            ));
        }
        controller.chooser = Chooser::new(tuning);
        controller.patrol = true;
        Ok(controller)
    })
}
