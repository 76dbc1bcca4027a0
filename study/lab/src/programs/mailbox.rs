//! Matches a rank's receives with the messages that have arrived, in MPI's order.

use std::collections::VecDeque;

use netfold_planning::conditions::Picos;
use netfold_planning::estimate::floor;
use netfold_trace::action::{ByteBuf, Envelope, RequestId, Selector, SendMode};

use super::Simulator;
use super::rank::{Finished, WaitCost};

/// A message of the program's.
pub struct UserMessage {
    pub envelope: Envelope,
    pub data: ByteBuf,
    pub mode: SendMode,
}

struct Unexpected {
    from: usize,
    arrived: Picos,
    sent: UserMessage,
}

#[derive(Default)]
pub struct Mailbox {
    posted: VecDeque<(RequestId, Selector)>,
    unexpected: VecDeque<Unexpected>,
}

fn take_first<T>(queue: &mut VecDeque<T>, matches: impl Fn(&T) -> bool) -> Option<T> {
    queue.remove(queue.iter().position(matches)?)
}

impl Mailbox {
    pub fn probe(&self, selector: &Selector) -> Option<Envelope> {
        let mut envelopes = self.unexpected.iter().map(|message| message.sent.envelope);
        envelopes.find(|envelope| selector.matches(envelope))
    }

    /// The first of `requests` that is a receive with no message yet.
    pub fn posted(&self, requests: &[RequestId]) -> Option<Selector> {
        let found = self.posted.iter().find(|(id, _)| requests.contains(id));
        found.map(|&(_, selector)| selector)
    }
}

impl Simulator<'_> {
    pub(super) fn post_receive(&mut self, rank: usize, request: RequestId, selector: Selector) {
        let mailbox = &mut self.ranks[rank].mailbox;
        let matches = |message: &Unexpected| selector.matches(&message.sent.envelope);
        match take_first(&mut mailbox.unexpected, matches) {
            Some(message) => self.match_receive(rank, request, message),
            None => mailbox.posted.push_back((request, selector)),
        }
    }

    pub(super) fn cancel_receive(&mut self, rank: usize, request: RequestId) {
        let posted = &mut self.ranks[rank].mailbox.posted;
        if take_first(posted, |posted| posted.0 == request).is_some() {
            self.finish(rank, Finished::new(request, self.now, WaitCost::Nothing));
        }
    }

    pub(super) fn deliver_message(&mut self, from: usize, to: usize, sent: UserMessage) {
        if let SendMode::Acknowledged(request) = sent.mode {
            self.acknowledge(from, to, request);
        }
        let (mailbox, arrived) = (&mut self.ranks[to].mailbox, self.now);
        let posted = take_first(&mut mailbox.posted, |posted| {
            posted.1.matches(&sent.envelope)
        });
        let message = Unexpected {
            from,
            arrived,
            sent,
        };
        match posted {
            Some((request, _)) => self.match_receive(to, request, message),
            None => {
                mailbox.unexpected.push_back(message);
                self.wake(to);
            }
        }
    }

    fn match_receive(&mut self, rank: usize, request: RequestId, message: Unexpected) {
        if let SendMode::Synchronous(request) = message.sent.mode {
            self.acknowledge(message.from, rank, request);
        }
        let mut finished = Finished::new(request, message.arrived, WaitCost::Message(message.from));
        finished.completion.envelope = Some(message.sent.envelope);
        finished.completion.data = vec![message.sent.data];
        self.finish(rank, finished);
    }

    /// Completes a send after the time of an empty message back.
    fn acknowledge(&mut self, sender: usize, receiver: usize, request: RequestId) {
        let time = match self.share_a_host(sender, receiver) {
            true => 3 * super::messages::MEMORY_STEP,
            false => floor(&self.conditions, 1, 0),
        };
        let finished = Finished::new(request, self.now + time, WaitCost::Nothing);
        self.finish(sender, finished);
    }
}
