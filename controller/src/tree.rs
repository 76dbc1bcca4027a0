//! The tree algorithm: fold on the way to a central card, and multicast the result back.

use netfold_wire::tables::INPUTS;

use crate::Topology;
use crate::schedule::{Cell, Forward, Input, Member, Schedule, Sender};

/// Plans a group with a member on each of `hosts`, which may repeat and must not be empty.
pub fn plan(topology: &Topology, hosts: &[usize]) -> Schedule {
    let cards = topology.cards().len();
    // What reaches each card, with the lowest member in it, and the ports that lead to members.
    let mut arriving: Vec<Vec<(usize, Sender)>> = vec![Vec::new(); cards];
    let mut down = vec![0u8; cards];
    for (member, &host) in hosts.iter().enumerate() {
        let port = topology.hosts()[host].port;
        arriving[port.card].push((member, Sender::Member(member)));
        down[port.card] |= 1 << port.number;
    }

    let root = centre(topology, &down);
    let paths = topology.paths_to(root);
    let mut schedule = Schedule::default();
    for &card in paths.order.iter().rev() {
        let mut inputs = std::mem::take(&mut arriving[card]);
        inputs.sort_unstable();
        let Some(&(lowest, first)) = inputs.first() else {
            continue;
        };
        let sender = match inputs.len() {
            1 if card != root => first,
            _ => fold(&mut schedule, card, inputs.iter().map(|input| input.1)),
        };
        if let Some((up, parent)) = paths.toward[card] {
            let ports = 1 << up;
            schedule.forwards.push(Forward {
                card,
                sender,
                ports,
            });
            arriving[parent.card].push((lowest, sender));
            down[parent.card] |= 1 << parent.number;
        }
    }

    let deepest = paths.order.iter().rfind(|&&card| down[card] != 0);
    schedule.hops = 2 * paths.route(*deepest.unwrap_or(&root)).count() as u16 - 1;
    let result = schedule.cells.len() - 1;
    for &card in paths.order.iter().filter(|&&card| down[card] != 0) {
        let (sender, ports) = (Sender::Cell(result), down[card]);
        schedule.forwards.push(Forward {
            card,
            sender,
            ports,
        });
    }
    schedule.members = hosts.iter().map(|&host| Member { host, result }).collect();
    schedule
}

/// Adds cells that fold `senders` in order: one, or a chain where they are more than a cell takes.
fn fold(schedule: &mut Schedule, card: usize, senders: impl Iterator<Item = Sender>) -> Sender {
    let (mut senders, mut partial) = (senders.peekable(), None);
    loop {
        let inputs = partial.into_iter().chain(&mut senders).take(INPUTS);
        let inputs = inputs.map(|sender| Input { sender, fold: true }).collect();
        let cell = Sender::Cell(schedule.cells.len());
        schedule.cells.push(Cell { card, inputs });
        if senders.peek().is_none() {
            return cell;
        }
        partial = Some(cell);
    }
}

/// The middle of a longest path between cards with members. On a tree, no card is nearer to all.
fn centre(topology: &Topology, member_ports: &[u8]) -> usize {
    let farthest = |order: &[usize]| {
        let found = order.iter().rfind(|&&card| member_ports[card] != 0);
        *found.expect("a group has a member")
    };
    let paths = topology.paths_to(farthest(&topology.paths_to(0).order));
    let path = Vec::from_iter(paths.route(farthest(&paths.order)));
    path[path.len() / 2]
}
