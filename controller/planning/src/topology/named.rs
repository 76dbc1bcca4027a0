//! Topologies by name.

use netfold_wire::registers::DMA_PORT;

use super::{
    MAX_HOSTS, MAX_SWITCH_CABLES, MAX_SWITCHES, PlainSwitch, Port, Topology, TopologyError,
};

const TIMES: [char; 3] = ['x', '×', '*'];
/// Between the switches of a named topology. Its description can then be read back as a file.
const MAX_SWITCH_LINKS: usize = 100_000;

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
        "star" | "tree" | "ring" | "openflow" | "attached" if size.trim() == "n" => Err(fail("put a number of hosts in place of N, or give -n")),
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
        "torus" => (size.split_once(TIMES).and_then(|(x, y)| Some([number(x)?, number(y)?])))
            .filter(|[x, y]| (1..=MAX_HOSTS).contains(&x.saturating_mul(*y)))
            .map(torus)
            .ok_or_else(|| fail(&format!("write torus:XxY, such as torus:4x4, for 1 to {MAX_HOSTS} hosts"))),
        "hypercube" => (number(size).filter(|&dimensions| dimensions <= 4).map(hypercube))
            .ok_or_else(|| fail("write hypercube:D, for 2^D hosts; D is at most 4, as a card has four ports")),
        "fattree" | "fat-tree" => (number(size).filter(|k| (2..=40).contains(k) && k % 2 == 0).map(fat_tree))
            .ok_or_else(|| fail("write fattree:K, for K^3/4 hosts; K is the ports of a switch, and even, from 2 to 40")),
        "leafspine" | "leaf-spine" => {
            let [leaves, hosts, spines] = three_counts(size)
                .ok_or_else(|| fail("write leafspine:LEAVESxHOSTSxSPINES, such as leafspine:4x8x2, with the hosts of one leaf"))?;
            check_size(leaves * hosts, leaves + spines, leaves.max(hosts + spines), leaves * spines).map_err(|advice| fail(&advice))?;
            Ok(leaf_spine(leaves, hosts, spines))
        }
        "dragonfly" => {
            let [groups, switches, hosts] = three_counts(size).ok_or_else(|| {
                fail("write dragonfly:GROUPSxSWITCHESxHOSTS, such as dragonfly:3x2x4, with the switches of one group and the hosts of one switch")
            })?;
            let cables = hosts + switches - 1 + (groups - 1).div_ceil(switches);
            let links = (groups * switches * (switches - 1) + groups * (groups - 1)) / 2;
            check_size(groups * switches * hosts, groups * switches, cables, links).map_err(|advice| fail(&advice))?;
            Ok(dragonfly(groups, switches, hosts))
        }
        _ => Err(fail(
            "give attached:N, star:N, tree:N, ring:N, torus:XxY, hypercube:D, openflow:N, fattree:K, leafspine:LxHxS, dragonfly:GxSxH or the path of a TOML file",
        )),
    }
}

/// Parses `AxBxC`, where each is at least 1 and small enough to be multiplied.
fn three_counts(text: &str) -> Option<[usize; 3]> {
    let count = |part: &str| {
        part.trim()
            .parse()
            .ok()
            .filter(|count| (1..1 << 20).contains(count))
    };
    text.split(TIMES)
        .map(count)
        .collect::<Option<Vec<_>>>()?
        .try_into()
        .ok()
}

/// `cables` is the most that one switch has, and `links` counts those between switches.
fn check_size(hosts: usize, switches: usize, cables: usize, links: usize) -> Result<(), String> {
    let limits = [
        (hosts, MAX_HOSTS, "hosts"),
        (switches, MAX_SWITCHES, "switches"),
        (cables, MAX_SWITCH_CABLES, "links on one switch"),
        (links, MAX_SWITCH_LINKS, "links between switches"),
    ];
    match limits.into_iter().find(|(count, most, _)| count > most) {
        Some((count, most, what)) => Err(format!("that is {count} {what}, and the most is {most}")),
        None => Ok(()),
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
    hosts_on_switches(1, hosts, 1).0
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

/// A card in each of `hosts` hosts on each of the first `edges` of `switches` switches. Returns the first switch too.
fn hosts_on_switches(edges: usize, hosts: usize, switches: usize) -> (Topology, usize) {
    let mut topology = cards_in_hosts(edges * hosts);
    let first = add_switches(&mut topology, switches);
    for card in 0..edges * hosts {
        topology.connect(port(card, 0), port(first + card / hosts, card % hosts + 1));
    }
    (topology, first)
}

/// Links two switches by the next free port of each.
fn link_switches(topology: &mut Topology, a: usize, b: usize) {
    let [a, b] = [a, b].map(|node| port(node, topology.cables(node).len() + 1));
    topology.connect(a, b);
}

/// The leaves come first, and each has one link to every spine.
fn leaf_spine(leaves: usize, hosts: usize, spines: usize) -> Topology {
    let (mut topology, first) = hosts_on_switches(leaves, hosts, leaves + spines);
    for leaf in first..first + leaves {
        (0..spines).for_each(|spine| link_switches(&mut topology, leaf, first + leaves + spine));
    }
    topology
}

/// Each two switches of a group have a link, and so have each two groups. A group's switches take its links in turn.
fn dragonfly(groups: usize, switches: usize, hosts: usize) -> Topology {
    let (mut topology, first) = hosts_on_switches(groups * switches, hosts, groups * switches);
    let pairs = |count| (0..count).flat_map(move |a| (a + 1..count).map(move |b| (a, b)));
    let node = |group, switch| first + group * switches + switch % switches;
    for group in 0..groups {
        pairs(switches)
            .for_each(|(a, b)| link_switches(&mut topology, node(group, a), node(group, b)));
    }
    pairs(groups).for_each(|(a, b)| link_switches(&mut topology, node(a, b - 1), node(b, a)));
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
