//! Folds wherever shortest paths to a central card meet.

use std::collections::VecDeque;

use netfold_wire::tables::INPUTS;

use super::{Algorithm, MemberCard, ScheduleBuilder};
use crate::schedule::Sender;
use crate::topology::Paths;

/// The most senders that reach a cell by one port. With a member on the cell's own card, the cell is then full.
const FAN_IN: usize = 3;
/// How many of the least used cards with members are tried as the root, besides the cards at the centre.
const ROOT_CANDIDATES: usize = 6;

pub struct Tree;

impl Algorithm for Tree {
    fn name(&self) -> &'static str {
        "tree"
    }

    fn draft(&self, builder: &mut ScheduleBuilder) {
        let paths = paths_to_root(builder);
        // The partial results that reach each node.
        let mut arriving = vec![Vec::new(); builder.topology.nodes()];
        for card in builder.member_cards() {
            arriving[card.card] = fold_members(builder, &card);
        }
        let root = paths.order[0];
        for &node in paths.order[1..].iter().rev() {
            let mut inputs = std::mem::take(&mut arriving[node]);
            if builder.can_fold(node) && inputs.len() > 1 {
                inputs = vec![fold(builder, node, inputs)];
            }
            let parent = paths.toward[node].expect("only the root has none").1.node;
            if builder.can_fold(parent) || parent == root {
                inputs = reduce_fan_in(builder, &inputs);
            }
            arriving[parent].extend(inputs);
        }
        let (_, root) = fold(builder, root, std::mem::take(&mut arriving[root]));
        builder.broadcast(root);
    }
}

/// A partial result: the lowest member that it includes, and its sender.
type Partial = (Sender, Sender);

fn fold(builder: &mut ScheduleBuilder, card: usize, mut inputs: Vec<Partial>) -> Partial {
    inputs.sort_unstable();
    let cell = builder.cell(card, inputs.iter().map(|input| input.1));
    (inputs[0].0, cell)
}

/// Folds a card's members in a balanced tree, until what is left fits a cell or two. Only hosts on a switch are so many.
fn fold_members(builder: &mut ScheduleBuilder, card: &MemberCard) -> Vec<Partial> {
    let mut partials = VecDeque::from_iter(card.members.iter().map(|&member| (member, member)));
    while partials.len() > INPUTS + 1 {
        let inputs = partials.drain(..INPUTS).collect();
        partials.push_back(fold(builder, card.card, inputs));
    }
    partials.into()
}

/// A switch cannot fold, so the cards behind it fold for each other until at most [`FAN_IN`] senders are left.
fn reduce_fan_in(builder: &mut ScheduleBuilder, inputs: &[Partial]) -> Vec<Partial> {
    let subtree = |part: &[Partial]| {
        if let [lone] = part {
            return *lone;
        }
        let mut rest = part.to_vec();
        let used_slots = |&index: &usize| builder.room.used(builder.card(part[index].1));
        let head = rest.remove((0..part.len()).min_by_key(used_slots).unwrap_or(0));
        let inputs = [vec![head], reduce_fan_in(builder, &rest)].concat();
        fold(builder, builder.card(head.1), inputs)
    };
    let size = inputs.len().div_ceil(FAN_IN).max(1);
    inputs.chunks(size).map(subtree).collect()
}

/// The paths to the root: the card whose farthest member is nearest. A tie goes to the least used card.
fn paths_to_root(builder: &ScheduleBuilder) -> Paths {
    let (topology, allocator) = (builder.topology, builder.room);
    let cards = Vec::from_iter(builder.member_cards().iter().map(|card| card.card));
    let paths_to = |node| topology.paths_by(node, |port| allocator.link_load(port));
    let farthest = |paths: &Paths| {
        let card = *cards
            .iter()
            .max_by_key(|&&card| paths.distance[card])
            .expect("a group has a member");
        (card, paths.distance[card])
    };
    // In a tree this finds a longest path between members, and no card is nearer to all members than its middle.
    let across = paths_to(farthest(&paths_to(cards[0])).0);
    let path = Vec::from_iter(across.route(farthest(&across).0));
    let middle = path[path.len() / 2];
    let mut candidates = vec![middle];
    if topology.is_card(middle) {
        candidates.extend(topology.neighbours(middle).map(|(_, far)| far.node));
    }
    candidates.retain(|&node| topology.is_card(node) && across.distance[node] != u32::MAX);

    let mut least_used = cards.clone();
    least_used.sort_by_key(|&card| allocator.used(card));
    candidates.extend(least_used.into_iter().take(ROOT_CANDIDATES));
    let cost = |paths: &Paths| {
        let root = paths.order[0];
        (
            !builder.can_fold(root),
            farthest(paths).1,
            allocator.used(root),
        )
    };
    let best = candidates.into_iter().map(paths_to).min_by_key(cost);
    best.expect("a member's card is tried")
}
