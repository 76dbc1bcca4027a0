//! How long a poll that has found nothing will go on finding nothing, so that a live rank need not ask each time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use netfold_planning::conditions::Picos;
use netfold_trace::action::Answer;

use super::Simulator;

/// What is on its way to one rank.
#[derive(Default)]
pub struct Lookahead {
    /// The earliest that each of the program's messages, and each completion that has been scheduled, can come.
    earliest: BinaryHeap<Reverse<Picos>>,
    /// How many collectives the rank has begun and not completed. One may complete at any time.
    pub collectives: usize,
}

impl Lookahead {
    pub fn expect(&mut self, earliest: Picos) {
        self.earliest.push(Reverse(earliest));
    }

    /// Drops the earliest time. If that is another message's, the time that stays in its place has passed too.
    pub fn note_arrival(&mut self) {
        self.earliest.pop();
    }
}

impl Simulator<'_> {
    pub(super) fn answer_empty_poll(&self, index: usize) -> Answer {
        let (conditions, lookahead) = (&self.conditions, &self.ranks[index].lookahead);
        let shares_hosts = self.ranks.len() > self.cluster.topology.hosts().len();
        let unsent = match shares_hosts || lookahead.collectives > 0 {
            true => self.now,
            false => self.now + conditions.cost(1) + 2 * conditions.host_to_wire,
        };
        let sent = lookahead.earliest.peek();
        Answer::NothingBefore(sent.map_or(unsent, |earliest| earliest.0.min(unsent)))
    }
}
