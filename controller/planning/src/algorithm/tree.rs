//! Folds wherever shortest paths to a central card meet.

use super::{Algorithm, ScheduleBuilder};
use crate::schedule::Sender;
use crate::topology::Paths;

/// The most senders that reach a cell by one port. With a member of its own, that fills the cell.
const FAN_IN: usize = 3;
/// How many of the least used cards with members are tried as the root, beside the middle ones.
const TRIED: usize = 6;

pub struct Tree;

impl Algorithm for Tree {
    fn name(&self) -> &'static str {
        "tree"
    }

    fn draft(&self, draft: &mut ScheduleBuilder) {
        let paths = from_centre(draft);
        // What reaches each node, with the lowest member in it.
        let mut arriving = vec![Vec::new(); draft.topology.nodes()];
        for site in draft.member_cards() {
            arriving[site.card] =
                Vec::from_iter(site.members.iter().map(|&member| (member, member)));
        }
        let root = paths.order[0];
        for &node in paths.order[1..].iter().rev() {
            let mut inputs = std::mem::take(&mut arriving[node]);
            if draft.can_fold(node) && inputs.len() > 1 {
                inputs = vec![fold(draft, node, inputs)];
            }
            let parent = paths.toward[node].expect("only the root has none").1.node;
            if draft.can_fold(parent) || parent == root {
                inputs = delegate(draft, &inputs);
            }
            arriving[parent].extend(inputs);
        }
        let (_, root) = fold(draft, root, std::mem::take(&mut arriving[root]));
        draft.broadcast(root);
    }
}

type Partial = (Sender, Sender);

fn fold(draft: &mut ScheduleBuilder, card: usize, mut inputs: Vec<Partial>) -> Partial {
    inputs.sort_unstable();
    (
        inputs[0].0,
        draft.cell(card, inputs.iter().map(|input| input.1)),
    )
}

/// A switch cannot fold, so the cards behind it fold for each other until few enough are left.
fn delegate(draft: &mut ScheduleBuilder, inputs: &[Partial]) -> Vec<Partial> {
    let subtree = |part: &[Partial]| {
        if let [lone] = part {
            return *lone;
        }
        let mut rest = part.to_vec();
        let burden = |&place: &usize| draft.room.used(draft.card(part[place].1));
        let head = rest.remove((0..part.len()).min_by_key(burden).unwrap_or(0));
        let inputs = [vec![head], delegate(draft, &rest)].concat();
        fold(draft, draft.card(head.1), inputs)
    };
    inputs
        .chunks(inputs.len().div_ceil(FAN_IN).max(1))
        .map(subtree)
        .collect()
}

/// Paths to the card whose farthest member is nearest; of several such, to the least used.
fn from_centre(draft: &ScheduleBuilder) -> Paths {
    let ScheduleBuilder { topology, room, .. } = draft;
    let cards = Vec::from_iter(draft.member_cards().iter().map(|site| site.card));
    let paths_to = |node| topology.paths_by(node, |port| room.link_load(port));
    let farthest = |paths: &Paths| {
        let card = *cards
            .iter()
            .max_by_key(|&&card| paths.distance[card])
            .expect("a group has a member");
        (card, paths.distance[card])
    };
    // In a tree this is a longest path between members, so no card is nearer to all than its middle.
    let across = paths_to(farthest(&paths_to(cards[0])).0);
    let path = Vec::from_iter(across.route(farthest(&across).0));
    let middle = path[path.len() / 2];
    let beside = topology
        .is_card(middle)
        .then(|| topology.neighbours(middle).map(|(_, far)| far.node));
    let mut tried = Vec::from_iter(std::iter::once(middle).chain(beside.into_iter().flatten()));
    tried.retain(|&node| topology.is_card(node));

    let mut unused = cards.clone();
    unused.sort_by_key(|&card| room.used(card));
    tried.extend(unused.into_iter().take(TRIED));
    let merit = |paths: &Paths| {
        let root = paths.order[0];
        (!draft.can_fold(root), farthest(paths).1, room.used(root))
    };
    let best = tried.into_iter().map(paths_to).min_by_key(merit);
    best.expect("a member's card is tried")
}
