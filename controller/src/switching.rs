//! The spanning tree, and the routes along it, for frames that are not netfold's.

use netfold_wire::tables::Route;

use crate::Topology;

/// More routes than this would mostly collide in a card's table. Frames to the other hosts flood.
const MAX_ROUTES: usize = 64;

#[derive(Clone, Default)]
pub struct Switching {
    pub flood: u8,
    pub routes: Vec<Route>,
}

/// One entry for each card.
pub fn plan(topology: &Topology) -> Vec<Switching> {
    let toward = topology.paths_to(0).toward;
    let mut cards = vec![Switching::default(); toward.len()];
    for (card, link) in toward.iter().enumerate() {
        if let Some((up, parent)) = link {
            cards[card].flood |= 1 << up;
            cards[parent.card].flood |= 1 << parent.number;
        }
    }
    for (index, host) in topology.hosts().iter().enumerate() {
        cards[host.port.card].flood |= 1 << host.port.number;
        if index >= MAX_ROUTES {
            continue;
        }
        // Cards above the host lead down to it, and all the others lead up.
        let mut ports: Vec<_> = toward.iter().map(|link| link.map_or(0, |l| l.0)).collect();
        for port in std::iter::successors(Some(host.port), |p| toward[p.card].map(|l| l.1)) {
            ports[port.card] = port.number;
        }
        let mac = topology.host_station(index).mac;
        for (card, port) in cards.iter_mut().zip(ports) {
            card.routes.push(Route { mac, port });
        }
    }
    cards
}
