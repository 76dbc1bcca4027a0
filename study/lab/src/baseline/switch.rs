//! Times the ranks' steps on one lossless, store-and-forward switch.
//!
//! The model favours the hosts: a send never waits for its receiver, and arithmetic is free.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter::Peekable;

use netfold_network::timed::{Burst, ReceiveCalls};
use netfold_planning::conditions::{Conditions, Picos};
use netfold_planning::estimate::{floor, frames, on_wire};

use super::{Inbox, Step};

struct Rank<S: Iterator> {
    steps: Peekable<S>,
    clock: Picos,
    receive_calls: ReceiveCalls,
    uplink_free: Picos,
    downlink_free: Picos,
    /// The rank's latest message has yet to reach the switch, and its later messages must not overtake that one.
    sending: bool,
    inbox: Inbox<usize>,
}

/// A message on its way to the switch, ordered by when its first frame can go on.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Message {
    first: Picos,
    last: Picos,
    from: usize,
    to: usize,
    bytes: usize,
}

/// When ranks take their last steps.
#[derive(Clone, Copy)]
pub struct Finish {
    pub first: Picos,
    pub root: Picos,
    pub last: Picos,
    pub last_rank: usize,
}

/// How long one rank's steps occupy its core and its link, whatever the other ranks do.
#[derive(Clone, Copy, Default)]
pub struct Load {
    core: Picos,
    uplink: Picos,
    downlink: Picos,
    /// How often a receive follows a send.
    turns: u64,
}

impl Load {
    /// The load of `steps`, or `None` if its [`Self::bound`] reaches `limit`.
    pub fn of(
        conditions: &Conditions,
        steps: impl Iterator<Item = Step>,
        limit: Picos,
    ) -> Option<Self> {
        let (mut load, mut has_sent) = (Self::default(), false);
        for step in steps {
            match step {
                Step::Work(time) => load.core += time,
                Step::Send(_, span) => {
                    load.core += conditions.cost(frames(span.len()));
                    load.uplink += on_wire(conditions, span.len());
                    has_sent = true;
                }
                Step::Take(_, span) | Step::Fold(_, span) => {
                    load.core += conditions.frame_cost * frames(span.len()) as u64;
                    load.downlink += on_wire(conditions, span.len());
                    load.turns += u64::from(std::mem::take(&mut has_sent));
                }
            }
            if load.bound() >= limit {
                return None;
            }
        }
        Some(load)
    }

    /// The least time of the steps, if every message that they take is there already.
    pub fn own_work(&self) -> Picos {
        self.core.max(self.uplink)
    }

    /// The least time of the call.
    pub fn bound(&self) -> Picos {
        self.own_work().max(self.downlink)
    }

    /// A rough time, by which to order candidates.
    pub fn estimate(&self, conditions: &Conditions) -> Picos {
        self.bound() + self.turns * floor(conditions, 1, 0)
    }
}

/// Simulates one script of steps for each rank. Returns `None` unless the last rank ends before `limit`.
pub fn run<S: Iterator<Item = Step>>(
    conditions: &Conditions,
    scripts: Vec<S>,
    limit: Picos,
    mut tick: impl FnMut(),
) -> Option<Finish> {
    let mut ranks = Vec::from_iter(scripts.into_iter().map(|steps| Rank {
        steps: steps.peekable(),
        clock: 0,
        receive_calls: ReceiveCalls::default(),
        uplink_free: 0,
        downlink_free: 0,
        sending: false,
        inbox: Inbox::default(),
    }));
    let starts = ranks
        .iter_mut()
        .enumerate()
        .filter_map(|(index, rank)| rank.advance(conditions, index));
    let mut messages = BinaryHeap::from_iter(starts.map(Reverse));
    while let Some(Reverse(message)) = messages.pop() {
        let (from, to, bytes) = (message.from, message.to, message.bytes);
        if message.first >= limit {
            return None;
        }
        tick();
        let receiver = &mut ranks[to];
        let (first, last, link) = (message.first, message.last, &mut receiver.downlink_free);
        let burst = Burst { first, last, bytes };
        let arrival = burst.cross(conditions, link, conditions.host_to_wire).last;
        receiver.inbox.push(from, arrival);
        ranks[from].sending = false;
        for index in [from, to] {
            messages.extend(ranks[index].advance(conditions, index).map(Reverse));
        }
    }
    assert!(
        ranks.iter_mut().all(|rank| rank.steps.peek().is_none()),
        "an algorithm deadlocked"
    );
    let clocks = ranks.iter().map(|rank| rank.clock);
    let (last, last_rank) = clocks.clone().zip(0..).max()?;
    (last < limit).then_some(Finish {
        first: clocks.min()?,
        root: ranks[0].clock,
        last,
        last_rank,
    })
}

impl<S: Iterator<Item = Step>> Rank<S> {
    /// Takes steps until a step sends a message or must wait for a message.
    fn advance(&mut self, conditions: &Conditions, me: usize) -> Option<Message> {
        while !self.sending {
            match self.steps.peek()?.clone() {
                Step::Work(time) => self.clock += time,
                Step::Take(from, span) | Step::Fold(from, span) => {
                    let arrival = self.inbox.pop(from)?;
                    self.clock =
                        (self.receive_calls).receive(conditions, self.clock, arrival, span.len());
                }
                Step::Send(to, span) => {
                    self.steps.next();
                    return Some(self.send(conditions, me, to, span.len()));
                }
            }
            self.steps.next();
        }
        None
    }

    fn send(&mut self, conditions: &Conditions, from: usize, to: usize, bytes: usize) -> Message {
        let burst = Burst::sent(conditions, self.clock, 0, bytes);
        let Burst { first, last, .. } =
            burst.cross(conditions, &mut self.uplink_free, conditions.switch);
        self.clock += conditions.cost(frames(bytes));
        self.sending = true;
        Message {
            first,
            last,
            from,
            to,
            bytes,
        }
    }
}
