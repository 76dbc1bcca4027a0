//! `netfold controller`.

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use netfold_controller::agent::RemoteCard;
use netfold_controller::loop_check::check_cards;
use netfold_controller::{Chooser, Controller, metrics_server, openflow};
use netfold_launch::failure::{say, usage_error};
use netfold_launch::report::pluralize;
use netfold_launch::{OPENFLOW_ENV, TOPOLOGY_ENV};
use netfold_planning::Topology;
use netfold_planning::estimate::Tuning;
use netfold_study::units::short_time;
use netfold_wire::Address;

use super::{SecretFile, controller_address, serve};
use crate::fabric::Planning;

/// How long to wait for the switches before serving without them. Open vSwitch tries to connect at least once every 8 s.
const SWITCH_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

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
    /// Where to serve Prometheus's metrics, to anyone, or `off` [default: 127.0.0.1:20040]
    #[arg(long, env = "NETFOLD_METRICS", value_name = "ADDRESS")]
    metrics: Option<String>,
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
        let metrics = options.bind_metrics()?;
        let (mut cards, mut missing) = (Vec::new(), BTreeSet::new());
        for (index, card) in topology.cards().iter().enumerate() {
            cards.push(
                match RemoteCard::claim(&card.name, card.agent(), secret.clone()) {
                    Err(error) if error.kind() == io::ErrorKind::NotConnected => {
                        missing.insert(index);
                        RemoteCard::unclaimed(&card.name, card.agent(), secret.clone())
                    }
                    claimed => claimed.with_context(|| format!("card {}", card.name))?,
                },
            );
        }
        let is_tuning_simulated = tuning.as_ref().is_some_and(|tuning| tuning.simulated);
        let check_tuning =
            move |card: &RemoteCard| match is_tuning_simulated && !card.is_simulated() {
                true => Err(io::Error::other(
                    "--tuning: those times are of simulated cards, and these cards are real",
                )),
                false => Ok(card.is_simulated()),
            };
        let present = |(index, _): &(usize, &mut RemoteCard)| !missing.contains(index);
        let mut simulated = false;
        for (_, card) in cards.iter_mut().enumerate().filter(present) {
            simulated |= check_tuning(card).map_err(usage_error)?;
        }
        check_cards(&topology, cards.iter_mut().enumerate().filter(present))?;

        let switches = options.await_switches(&topology)?;
        let mut controller = Controller::with_missing(topology.clone(), cards, switches, missing)?;
        controller.check_late_card = Box::new(move |index, card| {
            check_cards(&topology, [(index, &mut *card)]).and_then(|()| check_tuning(card))
        });
        (controller.planner, controller.simulated) = (planner, simulated);
        controller.round_trip = options.round_trip.unwrap_or_default();
        if let Some(Tuning { rows, mpi, .. }) = &tuning {
            say(format!(
                "choosing by {} measured against {mpi:?}",
                pluralize(rows.len(), "time")
            ));
        }
        controller.chooser = Chooser::new(tuning);
        (controller.patrol, controller.keeps_orphans) = (true, true);
        let controller = Arc::new(Mutex::new(controller));
        if let Some(listener) = metrics {
            tracing::info!(
                "the metrics are at http://{}/metrics",
                listener.local_addr()?
            );
            metrics_server::spawn(listener, Arc::downgrade(&controller))?;
        }
        Ok(controller)
    })
}

impl Options {
    fn bind_metrics(&self) -> Result<Option<TcpListener>> {
        let Some(given) = &self.metrics else {
            // Another controller on this machine may have the port, which is no reason to serve no job.
            let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, metrics_server::PORT));
            return Ok(bound
                .inspect_err(|error| {
                    tracing::warn!("there are no metrics: {error}: give --metrics")
                })
                .ok());
        };
        if given.trim().eq_ignore_ascii_case("off") {
            return Ok(None);
        }
        let Ok(Address::Tcp(address)) = Address::parse(given, metrics_server::PORT) else {
            return Err(usage_error("--metrics: give HOST, HOST:PORT or off"));
        };
        Ok(Some(TcpListener::bind(&address).with_context(|| {
            format!("--metrics: cannot listen on {address}")
        })?))
    }

    fn await_switches(&self, topology: &Topology) -> Result<Vec<openflow::Remote>> {
        if topology.switches().is_empty() {
            return Ok(Vec::new());
        }
        let address = &self.openflow;
        let listener =
            openflow::Listener::bind(address, topology, |error| tracing::warn!("{error}"));
        let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
        say(format!("waiting for the switches on {address}"));
        if let Err(error) = listener.wait(SWITCH_CONNECT_TIMEOUT) {
            tracing::warn!("{error}");
        }
        Ok(listener.switches())
    }
}
