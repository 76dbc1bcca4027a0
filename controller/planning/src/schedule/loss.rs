//! Checks recovery from loss: simulates one round, with retransmissions, for each frame that a link could lose.

use super::{Entry, RouteNode, RouteTree, Schedule, ScheduleError, Sender};
use crate::Topology;

/// One way in which a sender's frames reach an input of a cell, or a member.
struct Delivery {
    sender: usize,
    /// The receiver's index in the sender's [`RouteTree`].
    stop: usize,
    /// The input's bit in its cell.
    input: u8,
    answer: Option<usize>,
}

/// A schedule as the simulation needs it. Each cell comes after the cells that feed it, and a member is treated as a
/// cell of one input. Senders are given by [`Schedule::index`].
struct Round {
    /// Each cell's index, the mask of all its inputs, and its deliveries.
    cells: Vec<(usize, u8, Vec<Delivery>)>,
    members: Vec<Delivery>,
}

#[derive(Clone, Copy, PartialEq)]
enum Emits {
    Nothing,
    Plain,
    Retransmitted,
}

impl Schedule {
    pub(super) fn check_losses(
        &self,
        topology: &Topology,
        trees: &[RouteTree],
    ) -> Result<(), ScheduleError> {
        let round = self.round(&self.topological_order()?, trees);
        let mut needed = Vec::from_iter(trees.iter().map(|tree| vec![0; tree.stops.len()]));
        let to_cells = round.cells.iter().flat_map(|cell| &cell.2);
        for delivery in to_cells.chain(&round.members) {
            needed[delivery.sender][delivery.stop] = 2;
        }
        for (sender, RouteTree { stops, .. }) in self.senders().zip(trees) {
            let index = self.index(sender);
            let parent = |node: usize| stops[node].1.map(|from| from.0);
            let needed = &mut needed[index];
            (1..stops.len())
                .filter_map(parent)
                .for_each(|node| needed[node] += 1);
            // Skip nodes that only pass the frame on: a loss there is the same as a loss at the next node.
            for lost in (1..stops.len()).filter(|&node| needed[node] > 1) {
                let mut cut = vec![false; stops.len()];
                for node in lost..stops.len() {
                    cut[node] = node == lost || parent(node).is_some_and(|node| cut[node]);
                }
                if let Some(stuck) =
                    round.stuck_member(|delivery| delivery.sender == index && cut[delivery.stop])
                {
                    let to = stops[lost].0.name(topology);
                    let entry = Entry::Sender(sender);
                    let [sender, stuck] =
                        [sender, Sender::Member(stuck)].map(|sender| self.name(sender));
                    return Err(ScheduleError::new(format!(
                        "if `{sender}` is lost on its way to {to}, nothing that `{stuck}` can resend makes it \
                         emit again: name `{sender}` as the `answer` of an input that comes back from there"
                    )).at(entry));
                }
            }
        }
        Ok(())
    }

    fn round(&self, order: &[usize], trees: &[RouteTree]) -> Round {
        let delivery = |sender, stop, input, answer: Option<Sender>| Delivery {
            sender: self.index(sender),
            stop: trees[self.index(sender)].places[&stop].0,
            input,
            answer: answer.map(|answer| self.index(answer)),
        };
        let cells = order.iter().map(|&index| {
            let (cell, mut deliveries) = (&self.cells[index], Vec::new());
            for (input, position) in cell.inputs.iter().zip(0..) {
                let answer = |sender| input.answer.filter(|_| sender == input.sender);
                for sender in input.senders() {
                    let card = RouteNode::Node(cell.card);
                    deliveries.push(delivery(sender, card, 1 << position, answer(sender)));
                }
            }
            let all_inputs = (1 << cell.inputs.len()) - 1;
            (self.index(Sender::Cell(index)), all_inputs, deliveries)
        });
        let members = self
            .members
            .iter()
            .map(|m| delivery(Sender::Cell(m.result), RouteNode::Host(m.host), 1, None));
        Round {
            cells: cells.collect(),
            members: members.collect(),
        }
    }
}

impl Round {
    /// A member that never gets its result, if the first frame of each `lost` delivery is lost.
    fn stuck_member(&self, lost: impl Fn(&Delivery) -> bool) -> Option<usize> {
        let senders = self.members.len() + self.cells.len();
        // `has` is 1 for a member that has its result, and for a cell the mask of the inputs that have arrived.
        let (mut has, mut asked) = (vec![0; senders], vec![false; senders]);
        let mut emits = vec![Emits::Plain; senders];
        let (mut first, mut idle_passes) = (true, 0);
        // Stop after two passes without progress, because an answer takes effect one pass later.
        while idle_passes < 2 {
            idle_passes += 1;
            let arrives = |emits: &[Emits], delivery: &Delivery| match first && lost(delivery) {
                true => Emits::Nothing,
                false => emits[delivery.sender],
            };
            for (cell, all, deliveries) in &self.cells {
                let (had, mut retransmitted) = (has[*cell], false);
                for delivery in deliveries {
                    let frame = arrives(&emits, delivery);
                    if frame != Emits::Nothing {
                        has[*cell] |= delivery.input;
                    }
                    retransmitted |= frame == Emits::Retransmitted;
                    if let Some(answer) = delivery.answer.filter(|_| frame == Emits::Retransmitted)
                    {
                        asked[answer] = true;
                    }
                }
                let again = std::mem::take(&mut asked[*cell]);
                emits[*cell] = match has[*cell] == *all {
                    true if retransmitted => Emits::Retransmitted,
                    true if again || had != *all => Emits::Plain,
                    _ => Emits::Nothing,
                };
                idle_passes *= u8::from(had == has[*cell]);
            }
            for (member, delivery) in self.members.iter().enumerate() {
                if has[member] == 0 && arrives(&emits, delivery) != Emits::Nothing {
                    (has[member], idle_passes) = (1, 0);
                }
                emits[member] = if has[member] == 0 {
                    Emits::Retransmitted
                } else {
                    Emits::Nothing
                };
            }
            has[..self.members.len()].contains(&0).then_some(())?;
            first = false;
        }
        has.iter().position(|&result| result == 0)
    }
}
