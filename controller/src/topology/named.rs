//! `star:N` and `tree:N`.

use super::{MAX_HOSTS, Port, Topology, TopologyError};

pub fn build(name: &str) -> Result<Topology, TopologyError> {
    let fail = |mend: &str| TopologyError(format!("topology `{name}`: {mend}"));
    let (shape, count) = name.split_once(':').unwrap_or((name, ""));
    let (most, hint) = match shape.trim().to_lowercase().as_str() {
        "star" => (4, " (a card has four ports; tree:N takes more)"),
        "tree" => (MAX_HOSTS, ""),
        _ => return Err(fail("give star:N, tree:N or the path of a TOML file")),
    };
    match count.trim().parse() {
        Ok(hosts) if (1..=most).contains(&hosts) => Ok(tree(hosts)),
        _ => Err(fail(&format!(
            "write {shape}:N, where N is a number of hosts from 1 to {most}{hint}"
        ))),
    }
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
    let mut topology = Topology::empty();
    grow(&mut topology, hosts, &branches);
    topology
}

/// Adds a card whose ports lead to `hosts` hosts, at most `branches[port]` on each.
fn grow(topology: &mut Topology, mut hosts: usize, branches: &[usize]) -> usize {
    let card = topology.add_card(format!("c{}", topology.cards.len()));
    for (&most, number) in branches.iter().zip(0..) {
        let (share, port) = (most.min(hosts), Port { card, number });
        hosts -= share;
        if share == 1 {
            topology.add_host(format!("h{}", topology.hosts.len()), port);
        } else if share > 1 {
            let card = grow(topology, share, &[3usize.pow((share - 1).ilog(3)); 3]);
            topology.connect(port, Port { card, number: 3 });
        }
    }
    card
}
