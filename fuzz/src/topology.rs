//! Fuzzes the topology parser. The input is a topology's name or its file.
//!
//! A topology that loads must print as a file that loads to the same topology, and its plans must pass the checker.

use netfold_planning::{Planner, Topology};
use netfold_wire::control::FoldScope;

/// A few bytes can name thousands of nodes or hosts. A topology with more than this many is built but not checked.
const MAX_NODES: usize = 32;

pub fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let Ok(topology) = Topology::from_name(&text).or_else(|_| Topology::from_toml(&text)) else {
        return;
    };
    if topology.nodes().max(topology.hosts().len()) > MAX_NODES {
        return;
    }
    let printed = topology.description().to_string();
    assert_eq!(
        Topology::from_toml(&printed).as_ref(),
        Ok(&topology.simulated())
    );
    let hosts = topology.hosts().len();
    assert!((1..=topology.nodes()).contains(&topology.nodes_across(hosts)));
    for fold in [FoldScope::All, FoldScope::Inclusive, FoldScope::Exclusive] {
        let plan = Planner::default().plan_alone(&topology, hosts, fold);
        plan.unwrap().schedule.check(&topology, fold).unwrap();
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![include_str!("../../examples/ring.toml").to_owned()];
    for name in
        "attached:6 star:2 tree:5 ring:3 torus:2x2 hypercube:1 openflow:3 fattree:2".split(' ')
    {
        let topology = Topology::from_name(name).unwrap();
        let mut description = topology.description();
        seeds.extend([name.into(), description.to_string()]);
        let (host, card) = (&mut description.hosts[0].details, &mut description.cards[0]);
        host.interface = Some("eth0".into());
        host.mac = Some([2, 0, 0, 0, 0, 1]);
        host.send_gap = Some(netfold_planning::topology::DMA_GAP);
        card.ip = Some([10, 0, 0, 250].into());
        card.agent = Some(topology.cards()[0].agent());
        seeds.push(description.to_string());
    }
    seeds.into_iter().map(String::into_bytes).collect()
}
