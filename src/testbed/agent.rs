//! `netfold agent`.

use std::io;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use netfold_controller::agent::{Agent, TestCall};
use netfold_driver::{
    Call, CallData, CallError, CallSpec, Engine, Member, Port, RetryTiming, Transport, Tuning,
    WaitPolicy, socket,
};
use netfold_launch::failure::{say, usage_error};
use netfold_wire::agent::{Description, HostDescription, InterfaceDetails};
use netfold_wire::codec::Element;
use netfold_wire::control::MemberConfig;
use netfold_wire::frame::payload_within;
use netfold_wire::{Address, Op};

use super::board::BoardOptions;
use super::{SecretFile, agent_address, serve};

/// The gap between the frames of the doctor's test call. A test needs no speed, so the gap is safe for any driver.
const TEST_SEND_GAP: Duration = Duration::from_micros(500);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("role").args(["card", "host"]).required(true).multiple(true))]
pub struct Options {
    /// The name in the topology of the card in this machine
    #[arg(long, env = "NETFOLD_AGENT_CARD", value_name = "NAME")]
    card: Option<String>,
    #[command(flatten)]
    board: BoardOptions,
    /// The name in the topology of this machine, if it is a host, so that the doctor can test its link
    #[arg(long, env = "NETFOLD_AGENT_HOST", value_name = "NAME")]
    host: Option<String>,
    /// The host's interface to its card
    #[arg(long, env = "NETFOLD_AGENT_INTERFACE", default_value = "nf0")]
    interface: String,
    /// Where to listen. Beyond loopback it needs a secret
    #[arg(long, env = "NETFOLD_AGENT_LISTEN", value_name = "ADDRESS")]
    #[arg(default_value = "127.0.0.1", value_parser = agent_address)]
    listen: Address,
    #[command(flatten)]
    secret: SecretFile,
}

pub fn run(options: Options) -> Result<ExitCode> {
    serve(&options.listen, options.secret.read()?, || {
        let mut description = Description {
            card: options.card,
            ..Description::default()
        };
        let mut board = None;
        if let Some(card) = &description.card {
            description.simulated = options.board.is_stand_in();
            let board = board.insert(options.board.open()?);
            // The agent keeps running, so that the doctor can tell a wrong bitstream from an absent agent.
            if let Err(cause) = board.prepare() {
                tracing::warn!("card {card} cannot be used yet: {cause}");
            }
        }
        let mut tester: Option<TestCall> = None;
        if let Some(name) = options.host {
            let interface = options.interface.clone();
            if Transport::best() == Transport::Udp {
                say("raw sockets are refused, so the doctor's frames use UDP");
            }
            description.host = Some(HostDescription {
                name,
                mac: mac(&interface)?,
                interface: interface.clone(),
            });
            tester = Some(Box::new(move |config, bytes, timeout| {
                test_call(&interface, config, bytes, timeout)
            }));
        }
        let mut agent = Agent::new(description, board, tester);
        agent.interface = Box::new(move || details(&options.interface));
        Ok(Arc::new(Mutex::new(agent)))
    })
}

fn details(interface: &str) -> io::Result<InterfaceDetails> {
    Ok(InterfaceDetails {
        mtu: socket::mtu(interface)?,
        is_vlan: Path::new("/proc/self/net/vlan").join(interface).exists(),
        buffers: socket::granted_buffers()?,
    })
}

fn mac(interface: &str) -> Result<[u8; 6]> {
    let mut addresses =
        nix::ifaddrs::getifaddrs()?.filter(|entry| entry.interface_name == interface);
    (addresses.find_map(|entry| entry.address?.as_link_addr()?.addr())).ok_or_else(|| {
        usage_error(format!(
            "there is no interface {interface}: name the host's with --interface"
        ))
    })
}

/// Runs the doctor's test call: a sum in a group of one member, so the result must equal the input.
/// Returns false on a timeout.
fn test_call(
    interface: &str,
    config: MemberConfig,
    bytes: usize,
    timeout: Duration,
) -> io::Result<bool> {
    if !config.window.is_power_of_two() {
        return Err(io::Error::other("a window is a power of two"));
    }
    let input = Vec::from_iter(std::iter::repeat_with(rand::random::<u8>).take(bytes));
    let mut output = vec![0; bytes];
    let port = Port::open(
        Transport::best(),
        interface.as_ref(),
        TEST_SEND_GAP,
        &config,
    )?;
    let engine = Engine::new(config, RetryTiming::default(), Tuning::default());
    let mut member = Member::with_engine(
        engine.with_max_payload(payload_within(socket::mtu(interface)?)),
        port,
    );
    let began = Instant::now();
    let spec = CallSpec::fold(Op::Sum, Element::U32, bytes, 0..bytes);
    let mut wait = WaitPolicy {
        spin: Duration::ZERO,
        idle: &mut |_| began.elapsed() < timeout,
    };
    let data = CallData::Exchange(&input, &mut output);
    match member.run(&mut Call::new(spec, data), &mut wait) {
        Err(CallError::GaveUp) => Ok(false),
        Err(cause) => Err(io::Error::other(cause)),
        Ok(()) if input == output => Ok(true),
        Ok(()) => Err(io::Error::other("the result was wrong")),
    }
}
