//! Random topologies and workloads.

use netfold_planning::Topology;
use netfold_wire::Op;
use netfold_wire::codec::Element;
use netfold_wire::control::FoldScope;
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::US;
use crate::Collective;
use crate::bench::Workload;

pub fn one_of<T: Copy>(rng: &mut impl Rng, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())]
}

pub fn random_topology(rng: &mut impl Rng) -> Topology {
    match rng.random_ratio(1, 4) {
        true => on_plain_switch(rng),
        false => connected_at_random(rng),
    }
}

/// Hosts, and some ports of up to three cards.
fn on_plain_switch(rng: &mut impl Rng) -> Topology {
    let (hosts, cards) = (rng.random_range(1..=14), rng.random_range(1..=3));
    let mut ends = Vec::from_iter((0..hosts).map(|n| format!("h{n}")));
    for card in 0..cards {
        let mask = rng.random_range(1..16);
        ends.extend(
            (0..4)
                .filter(|port| mask >> port & 1 == 1)
                .map(|port| format!("c{card}:{port}")),
        );
    }
    let switch = format!(
        "[[switch]]\nname = \"s\"\nopenflow = false\nsnooping = {}\n",
        rng.random::<bool>()
    );
    let links = ends.into_iter().map(|end| [end, "s".into()]);
    build([hosts, cards, 0], &switch, links.collect())
}

/// A random spanning tree of cards and OpenFlow switches, some more cables, and hosts on free ports.
fn connected_at_random(rng: &mut impl Rng) -> Topology {
    let (cards, switches) = (rng.random_range(1..8), rng.random_range(0..3));
    let ports = |name: &str, numbers: std::ops::Range<usize>| {
        Vec::from_iter(numbers.map(|n| format!("{name}:{n}")))
    };
    let mut nodes = Vec::from_iter((0..cards).map(|n| ports(&format!("c{n}"), 0..4)));
    nodes.extend((0..switches).map(|n| ports(&format!("s{n}"), 1..7)));
    nodes.shuffle(rng);
    let (mut links, count) = (Vec::new(), nodes.len());
    let mut pairs = Vec::from_iter((1..count).map(|node| (node, None)));
    pairs.extend((0..rng.random_range(0..5)).map(|_| (rng.random_range(0..count), Some(count))));
    for (node, below) in pairs {
        let open = Vec::from_iter(
            (0..below.unwrap_or(node)).filter(|&other| other != node && !nodes[other].is_empty()),
        );
        if let Some(&other) = open.choose(rng).filter(|_| !nodes[node].is_empty()) {
            let ends = nodes[node].pop().zip(nodes[other].pop());
            links.extend(ends.map(<[_; 2]>::from));
        }
    }
    let mut free = nodes.concat();
    let may_use_switches = rng.random();
    free.retain(|port| may_use_switches || port.starts_with('c'));
    free.extend((0..cards).map(|n| format!("c{n}:dma")));
    free.shuffle(rng);
    let hosts = rng.random_range(1..=free.len().min(9));
    for (n, port) in free.into_iter().take(hosts).enumerate() {
        links.push([format!("h{n}"), port]);
    }
    build([hosts, cards, switches], "", links)
}

fn build([hosts, cards, switches]: [usize; 3], more: &str, links: Vec<[String; 2]>) -> Topology {
    let mut text = format!("version = 1\n{more}");
    for (table, count) in [("host", hosts), ("card", cards), ("switch", switches)] {
        text.extend((0..count).map(|n| format!("[[{table}]]\nname = \"{}{n}\"\n", &table[..1])));
    }
    for ends in links {
        text += &format!("[[link]]\nends = {ends:?}\n");
    }
    Topology::from_toml(&text).expect("it is connected, and uses each port once")
}

/// Returns a random workload whose calls share an op and an element, and their size in bytes.
pub fn workload(rng: &mut impl Rng, ranks: usize, fold: FoldScope) -> (Workload, usize) {
    let kinds = Vec::from_iter(Collective::ALL.iter().copied().filter(|c| c.fold() == fold));
    let mut collectives = Vec::new();
    for _ in 0..rng.random_range(1..8) {
        // Runs of calls with a root are longer, to exercise early returns and joining ahead.
        let kind = one_of(rng, &kinds);
        let longest = match kind {
            Collective::Bcast => one_of(rng, &[12, 12, 48]),
            Collective::Reduce => one_of(rng, &[4, 4, 32]),
            Collective::Gather | Collective::Scatter => 6,
            _ => 2,
        };
        collectives.extend(vec![kind; rng.random_range(1..=longest)]);
    }
    let (op, mut element) = (one_of(rng, &Op::ALL[1..]), one_of(rng, Element::ALL));
    let is_for_floats = matches!(
        op,
        Op::Sum | Op::Prod | Op::Min | Op::Max | Op::Minloc | Op::Maxloc
    );
    while (!is_for_floats && element.is_float()) || !element.allows(op) {
        element = one_of(rng, Element::ALL);
    }
    // One time in twenty, the size may exceed a wide window.
    let most: usize = if rng.random_ratio(1, 20) {
        60_000
    } else {
        one_of(rng, &[16, 16, 300, 1500, 6000])
    };
    collectives.truncate(if most > 6000 { 3 } else { usize::MAX });
    let vectors = collectives.iter().map(|c| c.vector(1, ranks));
    let blocks = vectors.fold(1, usize::max);
    let workload = Workload {
        collectives,
        repeats: 1,
        skew: one_of(rng, &[0, 0, 5, 200]) * US,
        late: one_of(rng, &[0, 0, 0, 0, 300, 5000]) * US,
        root: match rng.random_ratio(1, 4) {
            true => Workload::ROTATE,
            false => rng.random_range(0..ranks),
        },
        op,
        element,
        nonblocking: false,
    };
    let bytes = rng.random_range(1..=most).div_ceil(16 * blocks) * 16;
    (workload, bytes)
}
