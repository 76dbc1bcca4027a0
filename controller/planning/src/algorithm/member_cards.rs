//! Chooses the card that first folds each member's frames.

use std::collections::BTreeMap;

use crate::schedule::ScheduleError;
use crate::{Allocator, Topology};

/// The card of each host's member. A host on a card uses that card. The hosts of a switch share up to `most_cards` of
/// the cards nearest to it, the least used first, in proportion to their working links.
pub fn assign(
    topology: &Topology,
    allocator: &Allocator,
    hosts: &[usize],
    most_cards: usize,
) -> Result<Vec<usize>, ScheduleError> {
    let mut cards = Vec::from_iter(hosts.iter().map(|&host| topology.hosts()[host].port.node));
    let mut by_switch = BTreeMap::<_, Vec<_>>::new();
    for (member, &node) in cards.iter().enumerate() {
        if !topology.is_card(node) {
            by_switch.entry(node).or_default().push(member);
        }
    }
    for (switch, members) in by_switch {
        let paths = topology.paths_by(switch, |port| allocator.link_load(port));
        let mut nearest = Vec::from_iter(paths.order.into_iter().filter(|&n| topology.is_card(n)));
        let first =
            *(nearest.first()).ok_or_else(|| ScheduleError::unreachable(topology, switch, 0))?;
        nearest.retain(|&card| paths.distance[card] == paths.distance[first]);
        let links = |card| {
            (topology.neighbours(card))
                .filter(|link| allocator.is_up(link.1))
                .count()
        };
        nearest.sort_by_key(|&card| (allocator.used(card), usize::MAX - links(card), card));
        let shares = nearest.into_iter().take(most_cards);
        let shares = Vec::from_iter(shares.flat_map(|card| std::iter::repeat_n(card, links(card))));
        for (index, &member) in members.iter().enumerate() {
            cards[member] = shares[index * shares.len() / members.len()];
        }
    }
    Ok(cards)
}
