//! Keeps a wrong topology from making a loop: a card must not switch frames between ports that are on one switch.

use std::io;
use std::time::Duration;

use netfold_planning::Topology;
use netfold_planning::topology::Peer;
use netfold_wire::registers::{self as reg, Counter, DMA_PORT, Registers};
use netfold_wire::tables::{Cell, Rule, Store};
use netfold_wire::{AttachedPort, Label};

use crate::card;

const PROBE_TIME: Duration = Duration::from_millis(30);

/// Fails if a probe crosses between two ports of a card that the topology cables to hosts. A card that is switching
/// already has been checked, and may be in use.
pub fn check(topology: &Topology, cards: &mut [impl Registers]) -> io::Result<()> {
    check_cards(topology, cards.iter_mut().enumerate())
}

/// As [`check`], for some of the cards, each with its index.
pub fn check_cards<'a, R: Registers + 'a>(
    topology: &Topology,
    cards: impl IntoIterator<Item = (usize, &'a mut R)>,
) -> io::Result<()> {
    let mut probed = Vec::new();
    for (index, card) in cards {
        let cables = topology.cables(index).iter();
        let to_hosts = cables
            .filter(|(port, peer)| matches!(peer, Peer::Host(_)) && *port < u16::from(DMA_PORT));
        let ports = Vec::from_iter(to_hosts.map(|cable| cable.0 as u8));
        // The controller reports a card that has the wrong bitstream, by its name.
        if ports.len() > 1 && card::check(card).is_ok() && card.read(reg::FLOOD)? == 0 {
            let probes = send_probes(card, index % AttachedPort::MAX_CARDS, &ports)?;
            probed.push((index, card, probes));
        }
    }
    std::thread::sleep(PROBE_TIME * u32::from(!probed.is_empty()));
    let mut looping = None;
    for (index, card, (rules, before)) in probed {
        card::remove(card, &rules)?;
        if card.read(Counter::Duplicate.address())? != before {
            looping = Some(topology.name(index));
        }
    }
    looping.map_or(Ok(()), |name| {
        Err(io::Error::other(format!(
            "card {name} has ports on one switch, where the topology has hosts, and would make a loop: \
             have `netfold doctor --agent HOSTS --write FILE` make a new topology"
        )))
    })
}

/// Makes `ports` attached ports, which forward nothing, and sends a probe to each one's address out of all the others.
/// The card stores a probe as it sends it, so one that comes back is a duplicate. Returns the rules, and that count.
fn send_probes(
    card: &mut impl Registers,
    number: usize,
    ports: &[u8],
) -> io::Result<(Vec<Rule>, u32)> {
    let (group, mask) = (
        rand::random(),
        ports.iter().fold(0, |mask, port| mask | 1 << port),
    );
    let rule = |&port: &u8| Rule {
        group,
        sender: Label::unicast(AttachedPort::new(number, port), port.into()),
        ports: mask & !(1 << port),
        store: Some(Store {
            cell: Cell {
                base: port.into(),
                slots: 1,
                inputs: 2,
                emits: Label(0),
            },
            ..Store::default()
        }),
        ..Rule::default()
    };
    let (rules, before) = (
        Vec::from_iter(ports.iter().map(rule)),
        card.read(Counter::Duplicate.address())?,
    );
    card::attach(card, number, mask)?;
    card::install(card, &rules)?;
    (rules.iter()).try_for_each(|rule| card::emit(card, group, rule.sender))?;
    Ok((rules, before))
}
