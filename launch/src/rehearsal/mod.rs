//! A rehearsal of a testbed: simulated boards, and a machine for each host, each card and the controller.

mod folder;
mod shell;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use netfold_controller::agent::Family;
use netfold_network::live::machines::{self, INTERFACE, MachineSpec, Machines};
use netfold_network::live::{EmulatedBoard, HostPorts, Network, OpenVSwitch, bridge};
use netfold_planning::Topology;
use netfold_planning::topology::{DMA_GAP, Peer, Port};
use netfold_study::units::probability;
use netfold_wire::Address;
use netfold_wire::registers::DMA_PORT;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::folder::{FolderGuard, instructions, write_files};
pub use self::shell::enter;
use crate::failure::{print, say, usage_error};

const CONTROLLER: &str = "controller";
const MAX_MACHINES: usize = 128;
/// No one has published how long SUME's DMA driver takes to send a frame. This is a guess.
const SUME_DMA_TRANSFER_TIME: Duration = Duration::from_micros(20);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Dma {
    Ideal,
    /// A frame sent within 20 µs of the one before is discarded
    Sume,
}

impl Dma {
    fn limits_rate(self, topology: &Topology, port: Port) -> bool {
        self == Self::Sume && topology.is_card(port.node) && port.number == u16::from(DMA_PORT)
    }
}

#[derive(clap::Args)]
#[group(id = "rehearsal")]
pub struct Options {
    /// A name such as attached:8 or ring:4, or a TOML file: how things are really cabled
    #[arg(long, value_name = "T", default_value = "star:4")]
    topology: String,
    /// A folder to make, and to remove at the end, for the boards, the topology and `ssh`
    #[arg(long, value_name = "FOLDER", default_value = "netfold-sim")]
    dir: PathBuf,
    /// How hosts on DMA ports send
    #[arg(long, default_value = "ideal", ignore_case = true)]
    dma: Dma,
    /// Break the cable at a host, or at CARD:PORT, as a file of that name in FOLDER/cut does
    #[arg(long, value_name = "END", value_delimiter = ',')]
    cut: Vec<String>,
    /// Load the reference switch on a card, in place of netfold
    #[arg(long, value_name = "CARD", value_delimiter = ',')]
    stock: Vec<String>,
    /// Give frames a VLAN tag on their way to the cards, as a switch's trunk port does
    #[arg(long)]
    vlan: bool,
    /// How often a register access is refused as busy, and how often one times out
    #[arg(long, value_name = "P", default_value = "0", value_parser = probability)]
    flaky_registers: f64,
}

/// Returns once a signal has ended the rehearsal.
pub fn run(options: &Options, faults: netfold_network::Faults) -> Result<ExitCode> {
    let topology = Topology::load(&options.topology).map_err(usage_error)?;
    let topology = with_machine_addresses(&topology, options.dma)?;
    for end in &options.cut {
        cable_port(&topology, end).map_err(|cause| usage_error(format!("--cut {cause}")))?;
    }
    let is_card = |name: &String| topology.cards().iter().any(|card| card.name == *name);
    if let Some(name) = options.stock.iter().find(|name| !is_card(name)) {
        return Err(usage_error(format!(
            "--stock {name}: the topology has no such card"
        )));
    }
    let path = std::path::absolute(&options.dir)?;
    (fs::DirBuilder::new().mode(0o700).create(&path)).map_err(|cause| {
        let path = path.display();
        usage_error(format!("--dir {path}: {cause}: name a new folder"))
    })?;
    let folder = FolderGuard(path);
    write_files(&folder.0, &topology)?;
    let _machines = Machines::create(&machine_specs(&topology), &folder.0.join("machines"))
        .context("cannot make the machines, which need user and network namespaces")?;

    let network = Network::new(topology.clone(), faults)?;
    for end in &options.cut {
        File::create(folder.0.join("cut").join(end.trim()))?;
    }
    crate::runtime()?.block_on(serve(options, &topology, network, &folder.0))
}

async fn serve(
    options: &Options,
    topology: &Topology,
    mut network: Network,
    folder: &Path,
) -> Result<ExitCode> {
    let transfer_times = topology
        .hosts()
        .iter()
        .map(|host| SUME_DMA_TRANSFER_TIME * options.dma.limits_rate(topology, host.port).into());
    let (mut host_ports, mut boards) = (
        HostPorts::raw(&Vec::from_iter(transfer_times))?,
        JoinSet::new(),
    );
    for ((card, registers), seed) in topology.cards().iter().zip(network.cards()).zip(0..) {
        let mut board = EmulatedBoard::new(registers.clone(), Family::Sume, seed);
        board.stock = options.stock.contains(&card.name);
        board.flakiness = options.flaky_registers;
        let listener =
            UnixListener::bind(folder.join("boards").join(&card.name)).context("--dir")?;
        boards.spawn(board.serve(listener, host_ports.waker()));
    }
    host_ports.tags_frames = options.vlan;
    (bridge::attach(topology, &mut host_ports).await).context("cannot make a Linux bridge")?;
    let mut switches = None;
    if !topology.switches().is_empty() {
        let started = OpenVSwitch::start(topology, &folder.join("switches"));
        let started = switches.insert(started.context("cannot start the switches")?);
        started
            .attach(topology, &mut host_ports)
            .await
            .context("--dir")?;
    }
    let (cuts, cutter) = (folder.join("cut"), host_ports.cutter());
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    print(instructions(topology, &options.dir))?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
    let mut names = topology.hosts().iter().map(|host| &host.name);
    if let Some(name) = names.find(|name| !name.chars().all(is_plain)) {
        say(format!(
            "Open MPI will refuse the host name `{name}`: it takes only ASCII letters, digits, `-` and `.`"
        ));
    }
    say("the stand-in boards are up; Ctrl-C ends them");
    tokio::select! {
        Err(error) = host_ports.serve(&mut network) => return Err(error).context("the simulated network failed"),
        Err(error) = watch_cuts(topology, &cuts, cutter) => return Err(error),
        Err(error) = restart_switches(&mut switches) => return Err(error),
        Some(ended) = boards.join_next() => match ended?? {},
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
    }
    let count = host_ports.discarded();
    say(format!(
        "{count} frames were discarded by hosts' DMA drivers"
    ));
    Ok(ExitCode::SUCCESS)
}

/// The controller's machine, the hosts, and a machine for each card's agent.
fn machine_specs(topology: &Topology) -> Vec<MachineSpec> {
    let spec = |name: &str, host| MachineSpec {
        name: name.into(),
        host,
    };
    let hosts = topology.hosts().iter().enumerate();
    let hosts =
        hosts.map(|(index, host)| spec(&host.name, Some((index, topology.host_station(index)))));
    let cards = topology.cards().iter().map(|card| spec(&card.name, None));
    std::iter::once(spec(CONTROLLER, None))
        .chain(hosts)
        .chain(cards)
        .collect()
}

/// Returns `topology` with the agent addresses, interfaces and send gaps of the rehearsal's machines.
fn with_machine_addresses(topology: &Topology, dma: Dma) -> Result<Topology> {
    let specs = machine_specs(topology);
    if specs.len() > MAX_MACHINES {
        return Err(usage_error(format!(
            "a rehearsal has fewer than {MAX_MACHINES} hosts and cards in all"
        )));
    }
    let mut names = specs[1..].iter().map(|spec| spec.name.as_str());
    if let Some(name) = names.find(|name| [CONTROLLER, ".", ".."].contains(name)) {
        return Err(usage_error(format!(
            "a rehearsal cannot have a host or card named `{name}`"
        )));
    }
    let port = netfold_wire::agent::PORT;
    let mut agents =
        (1..).map(|machine| Address::Tcp(format!("{}:{port}", machines::address(machine))));
    let mut description = topology.description();
    for (entry, host) in description.hosts.iter_mut().zip(topology.hosts()) {
        let details = &mut entry.details;
        (details.agent, details.interface) = (agents.next(), Some(INTERFACE.into()));
        details.send_gap = details
            .send_gap
            .or(dma.limits_rate(topology, host.port).then_some(DMA_GAP));
    }
    for card in &mut description.cards {
        (card.agent, card.ip) = (agents.next(), None);
    }
    Ok(Topology::from_toml(&description.to_string())?)
}

/// A port of the cable that has an end called `name`.
fn cable_port(topology: &Topology, name: &str) -> Result<Port, String> {
    let is_named = |end| topology.end(end).to_string() == name.trim();
    let cable = topology
        .cable_ends()
        .find(|&(a, b)| is_named(a) || is_named(Peer::Port(b)));
    let port = cable.map(|(_, port)| port);
    port.ok_or_else(|| format!("{name}: give a host, or a CARD:PORT that has a cable"))
}

/// Polls `folder`, and keeps a cable cut while the folder has a file named after one of the cable's ends.
async fn watch_cuts(
    topology: &Topology,
    folder: &Path,
    cut: impl Fn(Vec<Port>),
) -> Result<Infallible> {
    let mut known = BTreeSet::new();
    loop {
        let entries = fs::read_dir(folder).with_context(|| folder.display().to_string())?;
        let names = BTreeSet::from_iter(entries.flatten().map(|entry| entry.file_name()));
        if names != known {
            let port = |name: &OsString| cable_port(topology, &name.to_string_lossy()).map_err(say);
            cut(names.iter().flat_map(port).collect());
            known = names;
        }
        sleep(Duration::from_millis(20)).await;
    }
}

/// Starts Open vSwitch again a second after it ends, as a service manager would.
async fn restart_switches(switches: &mut Option<OpenVSwitch>) -> Result<Infallible> {
    let Some(switches) = switches else {
        return std::future::pending().await;
    };
    loop {
        switches.bridges_ended().await;
        sleep(Duration::from_secs(1)).await;
        switches.start_bridges()?;
    }
}
