//! `netfold agent`.

use std::io;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use netfold_controller::agent::{Agent, Board, Device, Family, TestCall};
use netfold_driver::{
    Call, CallData, CallError, CallSpec, Member, Port, RetryTiming, Transport, WaitPolicy,
};
use netfold_launch::failure::{mistake, say};
use netfold_wire::agent::{Description, HostDescription};
use netfold_wire::control::MemberConfig;
use netfold_wire::{Address, Element, Op};

use super::{SecretFile, agent_address, serve};

/// A test needs no speed, and so suits any driver.
const TEST_GAP: Duration = Duration::from_micros(500);

#[derive(Clone, Copy, clap::ValueEnum)]
enum BoardName {
    Sume,
    Plus,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("role").args(["card", "host"]).required(true).multiple(true))]
pub struct Options {
    /// The name in the topology of the card in this machine
    #[arg(long, env = "NETFOLD_AGENT_CARD", value_name = "NAME")]
    card: Option<String>,
    /// An interface of the card's driver, or the path of a board of `netfold sim`
    #[arg(long, env = "NETFOLD_AGENT_DEVICE", default_value = "nf0")]
    device: String,
    #[arg(
        long,
        env = "NETFOLD_AGENT_BOARD",
        default_value = "sume",
        ignore_case = true
    )]
    board: BoardName,
    /// Where the registers are, in hex [default: 0x44020000 on SUME, 0x20000 on PLUS]
    #[arg(long, env = "NETFOLD_AGENT_BASE", value_name = "ADDRESS", value_parser = hex)]
    base: Option<u32>,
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

fn hex(text: &str) -> Result<u32, &'static str> {
    let digits = text.trim().to_lowercase().replace('_', "");
    u32::from_str_radix(digits.trim_start_matches("0x"), 16)
        .map_err(|_| "give an address such as 0x44020000")
}

pub fn run(options: Options) -> Result<ExitCode> {
    serve(&options.listen, options.secret.read()?, || {
        let mut description = Description {
            card: options.card,
            ..Description::default()
        };
        let mut board = None;
        if let Some(card) = &description.card {
            let device = Device::open(&options.device)
                .with_context(|| format!("--device {}", options.device))?;
            let family = match options.board {
                BoardName::Sume => Family::Sume,
                BoardName::Plus => Family::Plus,
            };
            description.simulated = device.is_simulated();
            let board = board.insert(Board::new(
                device,
                family,
                options.base.unwrap_or(family.base()),
            ));
            // It stays up, so that the doctor can tell a wrong bitstream from an absent agent.
            if let Err(cause) = board.prepare() {
                say(format!("card {card} cannot be used yet: {cause}"));
            }
        }
        let mut caller: Option<TestCall> = None;
        if let Some(name) = options.host {
            let interface = options.interface;
            if Transport::best() == Transport::Udp {
                say("raw sockets are refused, so the doctor's frames use UDP");
            }
            description.host = Some(HostDescription {
                name,
                mac: mac(&interface)?,
                interface: interface.clone(),
            });
            caller = Some(Box::new(move |seat, bytes, patience| {
                call(&interface, seat, bytes, patience)
            }));
        }
        Ok(Agent::new(description, board, caller))
    })
}

fn mac(interface: &str) -> Result<[u8; 6]> {
    let mut addresses =
        nix::ifaddrs::getifaddrs()?.filter(|entry| entry.interface_name == interface);
    (addresses.find_map(|entry| entry.address?.as_link_addr()?.addr())).ok_or_else(|| {
        mistake(format!(
            "there is no interface {interface}: name the host's with --interface"
        ))
    })
}

/// The sum of one member's input is that input.
fn call(interface: &str, seat: MemberConfig, bytes: usize, patience: Duration) -> io::Result<bool> {
    if !seat.window.is_power_of_two() {
        return Err(io::Error::other("a window is a power of two"));
    }
    let input = Vec::from_iter(std::iter::repeat_with(rand::random::<u8>).take(bytes));
    let mut output = vec![0; bytes];
    let port = Port::open(Transport::best(), interface.as_ref(), TEST_GAP, &seat)?;
    let (mut member, began) = (
        Member::new(seat, port, RetryTiming::default()),
        Instant::now(),
    );
    let share = CallSpec::fold(Op::Sum, Element::U32, bytes, 0..bytes);
    let mut patience = WaitPolicy {
        spin: Duration::ZERO,
        idle: &mut |_| began.elapsed() < patience,
    };
    match member.run(
        &mut Call::new(share, CallData::Exchange(&input, &mut output)),
        &mut patience,
    ) {
        Err(CallError::GaveUp) => Ok(false),
        Err(cause) => Err(io::Error::other(cause)),
        Ok(()) if input == output => Ok(true),
        Ok(()) => Err(io::Error::other("the result was wrong")),
    }
}
