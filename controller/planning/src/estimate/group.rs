//! Reads the paths of a group's data off its schedule.

use std::borrow::Cow;
use std::collections::HashMap;

use super::{Estimate, Path, SharedPorts};
use crate::schedule::{Member, RouteNode, RouteTree, Schedule, ScheduleError, Sender};
use crate::topology::Port;
use crate::{Plan, Topology};

impl Plan {
    /// An estimate that takes every hop for a fold, and every call for an Allreduce. It needs no topology.
    pub fn estimate(&self) -> Estimate {
        self.estimate_of(&self.schedule.split())
    }

    pub(crate) fn estimate_of(&self, stripes: &[Cow<Schedule>]) -> Estimate {
        let last = &*stripes[stripes.len() - 1];
        let path = Path {
            hops: self.hops,
            cards: self.hops,
            folds: self.hops,
            busiest_link: busiest_link([last], |_, _| 1),
            busiest_card: 0,
        };
        let mut estimate = Estimate::new(last.members.len(), path);
        let in_all_stripes = busiest_link(stripes.iter().map(|stripe| &**stripe), |_, _| 1);
        estimate.load_percent =
            (100 * in_all_stripes).div_ceil(stripes.len() as u64 * path.busiest_link);
        estimate
    }

    /// An estimate that tells the collectives apart.
    pub fn estimate_on(&self, topology: &Topology) -> Result<Estimate, ScheduleError> {
        let stripes = self.schedule.split();
        let mut estimate = self.estimate_of(&stripes);
        let schedule = &*stripes[stripes.len() - 1];
        let trees = schedule.route_trees(topology)?;
        // Behind switches, data enters a card only to be folded, and at either end.
        let has_switch = (schedule.forwards.iter()).any(|forward| !topology.is_card(forward.node));
        let shared_ports = SharedPorts::new(topology, schedule);
        let most_cards = |hops: u32, folds| match (shared_ports, has_switch) {
            // Hosts on a switch have a switch before and after each card.
            (Some(_), _) => hops / 2,
            (None, true) => hops.min(folds + 2),
            (None, false) => hops,
        };
        let path = |(hops, folds): (u32, u32), busiest_link, busiest_card| Path {
            hops: hops.try_into().unwrap_or(u16::MAX),
            cards: most_cards(hops, folds).try_into().unwrap_or(u16::MAX),
            folds: folds.try_into().unwrap_or(u16::MAX),
            busiest_link,
            busiest_card,
        };
        let (from_all, _) = schedule.longest_paths(&trees, |_| true)?;
        let (from_root, has_root) = schedule.longest_paths(&trees, |member| member == 0)?;
        let longest = |paths: &[(u32, u32)]| paths.iter().copied().max().unwrap_or_default();
        let (link, card) = (estimate.all.busiest_link, busiest_card(schedule, &trees));
        estimate.all = path(longest(&from_all), link, card);
        estimate.to_root = path(from_all[0], link, card);
        let root_load = busiest_link([schedule], |sender, _| {
            has_root[schedule.index(sender)].into()
        });
        estimate.from_root = path(longest(&from_root), root_load, card);
        let down = |member: &Member| {
            trees[schedule.index(Sender::Cell(member.result))].places[&RouteNode::Host(member.host)]
                .1
        };
        estimate.result_hops = schedule.members.iter().map(down).max().unwrap_or(0) as u16;
        estimate.direct = schedule.direct_sender().map(|sender| {
            let root = RouteNode::Host(schedule.members[0].host);
            path(
                (farthest(&trees[schedule.index(sender)], root) - 1, 0),
                1,
                0,
            )
        });
        estimate.shared_ports = shared_ports;
        estimate.add_link_settings(topology, &stripes)?;
        Ok(estimate)
    }
}

/// The most load, and at least 1, that leaves by one port in a round of each of `stripes`. `load` is that of one frame.
pub(super) fn busiest_link<'a>(
    stripes: impl IntoIterator<Item = &'a Schedule>,
    load: impl Fn(Sender, Port) -> u64,
) -> u64 {
    let mut loads = HashMap::new();
    for forward in stripes.into_iter().flat_map(|stripe| &stripe.forwards) {
        for port in forward.egress() {
            *loads.entry(port).or_insert(0) += load(forward.sender, port);
        }
    }
    loads.into_values().fold(1, u64::max)
}

/// A card copies a frame once for every cell that folds it, and at least once. The frames of one port take turns, and so
/// do the card's own results.
fn busiest_card(schedule: &Schedule, trees: &[RouteTree]) -> u64 {
    let mut copies = HashMap::new();
    for (index, cell) in schedule.cells.iter().enumerate() {
        copies.entry((Sender::Cell(index), cell.card)).or_insert(0);
        for input in &cell.inputs {
            *copies.entry((input.sender, cell.card)).or_insert(0) += u64::from(input.fold);
        }
    }
    let mut sources = HashMap::new();
    for ((sender, card), copies) in copies {
        let tree = &trees[schedule.index(sender)];
        let link = tree.stops[tree.places[&RouteNode::Node(card)].0]
            .1
            .map(|(_, port)| port);
        let from_own_host = (link.is_none() && sender.cell().is_none()).then_some(sender);
        *sources.entry((card, link, from_own_host)).or_insert(0) += copies.max(1);
    }
    sources.into_values().max().unwrap_or(0)
}

/// The most links between `from` and another node of a tree.
fn farthest(tree: &RouteTree, from: RouteNode) -> u32 {
    let mut distances = vec![None; tree.stops.len()];
    let ancestors = std::iter::successors(Some(tree.places[&from].0), |&stop| {
        Some(tree.stops[stop].1?.0)
    });
    ancestors
        .zip(0..)
        .for_each(|(stop, distance)| distances[stop] = Some(distance));
    for (stop, (_, parent)) in tree.stops.iter().enumerate() {
        distances[stop] = distances[stop].or_else(|| Some(distances[parent.as_ref()?.0]? + 1));
    }
    distances.into_iter().flatten().max().unwrap_or(0).max(2)
}
