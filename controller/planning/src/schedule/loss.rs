//! Plays one round for each frame that a link could lose, by the rules of repair.

use super::{Entry, RouteNode, RouteTree, Schedule, ScheduleError, Sender};
use crate::Topology;

/// One way in which a sender's frames reach an input of a cell, or a member.
struct Feed {
    sender: usize,
    /// Its place in the sender's [`RouteTree`].
    stop: usize,
    /// The input's bit in its cell.
    input: u8,
    answer: Option<usize>,
}

/// Cells come after those that feed them, and a member is a cell of one input. Senders are indices.
struct Round {
    /// With the bits of all their inputs.
    cells: Vec<(usize, u8, Vec<Feed>)>,
    members: Vec<Feed>,
}

#[derive(Clone, Copy, PartialEq)]
enum Emits {
    Nothing,
    Plain,
    Marked,
}

impl Schedule {
    pub(super) fn check_losses(
        &self,
        topology: &Topology,
        order: &[usize],
        reach: &[RouteTree],
    ) -> Result<(), ScheduleError> {
        let round = self.round(order, reach);
        let mut needed = Vec::from_iter(reach.iter().map(|reach| vec![0; reach.stops.len()]));
        for feed in round
            .cells
            .iter()
            .flat_map(|cell| &cell.2)
            .chain(&round.members)
        {
            needed[feed.sender][feed.stop] = 2;
        }
        for (sender, RouteTree { stops, .. }) in self.senders().zip(reach) {
            let (index, before) = (self.index(sender), |place: usize| {
                stops[place].1.map(|from| from.0)
            });
            let needed = &mut needed[index];
            (1..stops.len())
                .filter_map(before)
                .for_each(|place| needed[place] += 1);
            // A stop that only passes the frame on loses what the next does.
            for lost in (1..stops.len()).filter(|&place| needed[place] > 1) {
                let mut cut = vec![false; stops.len()];
                for place in lost..stops.len() {
                    cut[place] = place == lost || before(place).is_some_and(|place| cut[place]);
                }
                if let Some(stuck) = round.stuck(|feed| feed.sender == index && cut[feed.stop]) {
                    let to = match stops[lost].0 {
                        RouteNode::Node(node) => topology.name(node),
                        RouteNode::Host(host) => &topology.hosts()[host].name,
                    };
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

    fn round(&self, order: &[usize], reach: &[RouteTree]) -> Round {
        let feed = |sender, stop, input, answer: Option<Sender>| Feed {
            sender: self.index(sender),
            stop: reach[self.index(sender)].places[&stop].0,
            input,
            answer: answer.map(|answer| self.index(answer)),
        };
        let cells = order.iter().map(|&index| {
            let (cell, mut feeds) = (&self.cells[index], Vec::new());
            for (input, position) in cell.inputs.iter().zip(0..) {
                let answer = |sender| input.answer.filter(|_| sender == input.sender);
                feeds.extend(
                    input
                        .senders()
                        .map(|s| feed(s, RouteNode::Node(cell.card), 1 << position, answer(s))),
                );
            }
            (
                self.index(Sender::Cell(index)),
                (1 << cell.inputs.len()) - 1,
                feeds,
            )
        });
        let members = self
            .members
            .iter()
            .map(|m| feed(Sender::Cell(m.result), RouteNode::Host(m.host), 1, None));
        Round {
            cells: cells.collect(),
            members: members.collect(),
        }
    }
}

impl Round {
    /// A member that never gets its result, if the first frames of the `lost` feeds are lost.
    fn stuck(&self, lost: impl Fn(&Feed) -> bool) -> Option<usize> {
        let senders = self.members.len() + self.cells.len();
        // A member has its result, and a cell these inputs.
        let (mut has, mut asked) = (vec![0; senders], vec![false; senders]);
        let mut emits = vec![Emits::Plain; senders];
        let (mut first, mut fruitless) = (true, 0);
        // An answer takes one more pass to bear fruit.
        while fruitless < 2 {
            fruitless += 1;
            let arrives = |emits: &[Emits], feed: &Feed| match first && lost(feed) {
                true => Emits::Nothing,
                false => emits[feed.sender],
            };
            for (cell, all, feeds) in &self.cells {
                let (had, mut marked) = (has[*cell], false);
                for feed in feeds {
                    let frame = arrives(&emits, feed);
                    has[*cell] |= if frame == Emits::Nothing {
                        0
                    } else {
                        feed.input
                    };
                    marked |= frame == Emits::Marked;
                    if let Some(answer) = feed.answer.filter(|_| frame == Emits::Marked) {
                        asked[answer] = true;
                    }
                }
                let again = std::mem::take(&mut asked[*cell]);
                emits[*cell] = match has[*cell] == *all {
                    true if marked => Emits::Marked,
                    true if again || had != *all => Emits::Plain,
                    _ => Emits::Nothing,
                };
                fruitless *= u8::from(had == has[*cell]);
            }
            for (member, feed) in self.members.iter().enumerate() {
                if has[member] == 0 && arrives(&emits, feed) != Emits::Nothing {
                    (has[member], fruitless) = (1, 0);
                }
                emits[member] = if has[member] == 0 {
                    Emits::Marked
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
