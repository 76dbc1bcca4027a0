//! Topologies by name.

use netfold_wire::registers::DMA_PORT;

use super::{MAX_HOSTS, MAX_SWITCH_CABLES, PlainSwitch, Port, Topology, TopologyError};

pub fn build(name: &str) -> Result<Topology, TopologyError> {
    let fail = |advice: &str| TopologyError(format!("topology `{name}`: {advice}"));
    let lower = name.to_lowercase();
    let (shape, size) = lower.split_once(':').unwrap_or((&lower, ""));
    let number = |text: &str| text.trim().parse::<usize>().ok();
    let hosts = |max: usize, hint: &str| {
        let advice = format!("write {shape}:N, where N is a number of hosts from 1 to {max}{hint}");
        number(size)
            .filter(|hosts| (1..=max).contains(hosts))
            .ok_or_else(|| fail(&advice))
    };
    match shape.trim() {
        "star" => hosts(4, " (a card has four ports; tree:N takes more)").map(tree),
        "tree" => hosts(MAX_HOSTS, "").map(tree),
        "ring" => hosts(MAX_HOSTS, "").map(|hosts| torus([hosts, 1])),
        "openflow" => hosts(MAX_SWITCH_CABLES, " (fattree:K takes more)").map(openflow),
        "attached" => {
            let (count, kind) = size.split_once(':').unwrap_or((size, "snooping"));
            let snoops = ["flooding", "snooping"].iter().position(|&word| word == kind.trim());
            let most = MAX_SWITCH_CABLES - usize::from(DMA_PORT);
            (number(count).filter(|hosts| (1..=most).contains(hosts)).zip(snoops))
                .map(|(hosts, snoops)| attached(hosts, snoops == 1))
                .ok_or_else(|| fail(&format!("write attached:N or attached:N:flooding, where N is a number of hosts from 1 to {most}")))
        }
        "torus" => (size.split_once(['x', '×', '*']).and_then(|(x, y)| Some([number(x)?, number(y)?])))
            .filter(|[x, y]| (1..=MAX_HOSTS).contains(&x.saturating_mul(*y)))
            .map(torus)
            .ok_or_else(|| fail(&format!("write torus:XxY, such as torus:4x4, for 1 to {MAX_HOSTS} hosts"))),
        "hypercube" => (number(size).filter(|&dimensions| dimensions <= 4).map(hypercube))
            .ok_or_else(|| fail("write hypercube:D, for 2^D hosts; D is at most 4, as a card has four ports")),
        "fattree" | "fat-tree" => (number(size).filter(|k| (2..=40).contains(k) && k % 2 == 0).map(fat_tree))
            .ok_or_else(|| fail("write fattree:K, for K^3/4 hosts; K is the ports of a switch, and even, from 2 to 40")),
        _ => Err(fail(
            "give attached:N, star:N, tree:N, ring:N, torus:XxY, hypercube:D, openflow:N, fattree:K or the path of a TOML file",
        )),
    }
}

fn port(node: usize, number: usize) -> Port {
    let number = number as u16;
    Port { node, number }
}

fn cards_in_hosts(hosts: usize) -> Topology {
    let mut topology = Topology::default();
    for host in 0..hosts {
        let card = topology.add_card(format!("c{host}"));
        topology.add_host(format!("h{host}"), port(card, DMA_PORT.into()));
    }
    topology
}

/// Ports 0 and 1 lead to the previous and the next card of a row, and ports 2 and 3 to those of a column.
fn torus([width, height]: [usize; 2]) -> Topology {
    let mut topology = cards_in_hosts(width * height);
    for card in 0..width * height {
        for (axis, length, stride) in [(0, width, 1), (2, height, width)] {
            let at = card / stride % length;
            if at + 1 < length || length > 2 {
                let next = card - at * stride + (at + 1) % length * stride;
                topology.connect(port(card, axis + 1), port(next, axis));
            }
        }
    }
    topology
}

fn hypercube(dimensions: usize) -> Topology {
    let mut topology = cards_in_hosts(1 << dimensions);
    for card in 0..1 << dimensions {
        for axis in (0..dimensions).filter(|axis| card >> axis & 1 == 0) {
            topology.connect(port(card, axis), port(card | 1 << axis, axis));
        }
    }
    topology
}

fn add_switches(topology: &mut Topology, count: usize) -> usize {
    for number in 0..count {
        topology.add_switch(format!("s{number}"), number as u64 + 1);
    }
    topology.cards.len()
}

fn openflow(hosts: usize) -> Topology {
    let mut topology = cards_in_hosts(hosts);
    let switch = add_switches(&mut topology, 1);
    (0..hosts).for_each(|card| topology.connect(port(card, 0), port(switch, card + 1)));
    topology
}

fn attached(hosts: usize, snoops: bool) -> Topology {
    let mut topology = Topology::default();
    let (card, name) = (topology.add_card("c0".into()), "s0".into());
    let switch = topology.add_plain_switch(PlainSwitch { name, snoops });
    (0..hosts).for_each(|host| topology.add_host(format!("h{host}"), port(switch, host + 1)));
    for number in 0..DMA_PORT.into() {
        topology.connect(port(card, number), port(switch, hosts + 1 + number));
    }
    topology
}

/// The edge switches come first, then the aggregation switches, and then the core switches.
fn fat_tree(k: usize) -> Topology {
    let (half, edges) = (k / 2, k * k / 2);
    let mut topology = cards_in_hosts(edges * half);
    let first = add_switches(&mut topology, 2 * edges + half * half);
    for (edge, link) in (0..edges).flat_map(|edge| (0..half).map(move |link| (edge, link))) {
        let (pod, position, up) = (edge / half, edge % half, half + link + 1);
        topology.connect(port(edge * half + link, 0), port(first + edge, link + 1));
        topology.connect(
            port(first + edge, up),
            port(first + edges + pod * half + link, position + 1),
        );
        topology.connect(
            port(first + edges + edge, up),
            port(first + 2 * edges + position * half + link, pod + 1),
        );
    }
    topology
}

/// The tree with the fewest cards on its longest path, filled from the left.
fn tree(hosts: usize) -> Topology {
    // Each step of the series makes the longest path one card longer: a branch that holds 3^n hosts
    // is n cards deep.
    let branches = (0..)
        .map(|n| 3usize.pow(n))
        .flat_map(|size| [[size; 4], [3 * size, size, size, size]])
        .find(|sizes| sizes.iter().sum::<usize>() >= hosts)
        .expect("the series has no end");
    let mut topology = Topology::default();
    add_subtree(&mut topology, hosts, &branches);
    topology
}

/// Adds a card whose ports lead to `hosts` hosts, at most `branches[port]` on each.
fn add_subtree(topology: &mut Topology, mut hosts: usize, branches: &[usize]) -> usize {
    let card = topology.add_card(format!("c{}", topology.cards.len()));
    for (&max, number) in branches.iter().zip(0..) {
        let (count, near) = (max.min(hosts), port(card, number));
        hosts -= count;
        if count == 1 {
            topology.add_host(format!("h{}", topology.hosts.len()), near);
        } else if count > 1 {
            let card = add_subtree(topology, count, &[3usize.pow((count - 1).ilog(3)); 3]);
            topology.connect(near, port(card, 3));
        }
    }
    card
}
