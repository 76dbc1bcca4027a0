//! One rank's clock and requests, and how it takes its actions.

use netfold_driver::choice::AdvanceGroups;
use netfold_network::timed::ReceiveCalls;
use netfold_planning::conditions::Picos;
use netfold_trace::action::{Action, Answer, Completion, RequestId, WORLD, Wanted};
use rustc_hash::FxHashMap;

use super::fallback::Fallbacks;
use super::lookahead::Lookahead;
use super::mailbox::Mailbox;
use super::members::ChosenCall;
use super::{Event, ProgramError, Ranks, Simulator};

/// Virtual times below this, which is over 50 days, add up without overflow.
const MAX_TIME: Picos = 1 << 62;
/// How many ranks the report of a deadlock names.
const NAMED_RANKS: usize = 6;

pub enum State {
    Ready,
    /// The action is tried again whenever something reaches the rank.
    Waiting(Action),
    /// The rank waits for other ranks to [release](Simulator::release) it, and then tries the action again, if any.
    Parked(Option<Action>),
    Ended,
}

/// A request that is complete, and what it costs the rank to wait for.
pub struct Finished {
    pub at: Picos,
    pub completion: Completion,
    pub cost: WaitCost,
}

#[derive(Clone, Copy)]
pub enum WaitCost {
    Nothing,
    /// Receiving a message from this rank.
    Message(usize),
    /// With the time that the plugin's thread has taken from the rank's core.
    Collective(Picos),
}

impl Finished {
    pub fn new(request: RequestId, at: Picos, cost: WaitCost) -> Self {
        let completion = Completion {
            request,
            ..Completion::default()
        };
        Self {
            at,
            completion,
            cost,
        }
    }
}

struct CurrentCall {
    function: usize,
    began: Picos,
    is_collective: bool,
}

pub struct Rank {
    pub host: usize,
    pub clock: Picos,
    pub state: State,
    pub mailbox: Mailbox,
    pub lookahead: Lookahead,
    pub receive_calls: ReceiveCalls,
    pub fallbacks: Fallbacks,
    pub advance_groups: AdvanceGroups,
    /// The collective that the cards are about to do.
    pub chosen: Option<ChosenCall>,
    /// The rank's work since its latest collective began.
    pub work_since_collective: Picos,
    /// Its time in empty polls since its latest offloaded call began, which the plugin's thread can take without holding it up.
    pub polling_since_offload: Picos,
    finished: FxHashMap<RequestId, Finished>,
    wake_at: Option<Picos>,
    /// The ledger's index for each of the rank's function numbers.
    functions: Vec<usize>,
    call: CurrentCall,
}

impl Rank {
    /// A rank in `MPI_Init`, which has that index in the ledger.
    pub fn new(host: usize, init: usize) -> Self {
        Self {
            host,
            clock: 0,
            state: State::Waiting(Action::Created {
                comm: WORLD,
                members: Vec::new(),
                blocks: true,
            }),
            mailbox: Mailbox::default(),
            lookahead: Lookahead::default(),
            receive_calls: ReceiveCalls::default(),
            fallbacks: Fallbacks::default(),
            advance_groups: AdvanceGroups::AT_START,
            chosen: None,
            work_since_collective: 0,
            polling_since_offload: 0,
            finished: FxHashMap::default(),
            wake_at: None,
            functions: Vec::new(),
            call: CurrentCall {
                function: init,
                began: 0,
                is_collective: true,
            },
        }
    }
}

impl Simulator<'_> {
    /// Has a rank run as soon as its clock allows.
    pub(super) fn wake(&mut self, index: usize) {
        let rank = &mut self.ranks[index];
        let at = rank.clock.max(self.now);
        if rank.wake_at.is_none_or(|set| at < set) {
            rank.wake_at = Some(at);
            self.events.push(at, Event::Run(index));
        }
    }

    /// Lets a parked rank go on at `at`.
    pub(super) fn release(&mut self, index: usize, at: Picos) {
        let rank = &mut self.ranks[index];
        if let State::Parked(action) = &mut rank.state {
            rank.state = action.take().map_or(State::Ready, State::Waiting);
            rank.clock = rank.clock.max(at);
            self.wake(index);
        }
    }

    /// Completes a rank's request, now or at its time.
    pub(super) fn finish(&mut self, rank: usize, finished: Finished) {
        if finished.at > self.now {
            self.ranks[rank].lookahead.expect(finished.at);
            return self.events.push(finished.at, Event::Finish(rank, finished));
        }
        let request = finished.completion.request;
        self.ranks[rank].finished.insert(request, finished);
        self.wake(rank);
    }

    /// Takes a rank's actions until one takes time or must wait. Returns false if `source` stops the simulation.
    pub(super) fn run_rank(
        &mut self,
        index: usize,
        source: &mut impl Ranks,
    ) -> Result<bool, ProgramError> {
        if self.ranks[index].wake_at != Some(self.now) {
            return Ok(true);
        }
        while self.ranks[index].clock <= self.now {
            self.advance_fallbacks(index);
            let rank = &mut self.ranks[index];
            let action = match std::mem::replace(&mut rank.state, State::Ready) {
                State::Ready if rank.clock > self.now => break,
                State::Ready => source.next(index, self.now),
                State::Waiting(action) => Some(action),
                other => {
                    (rank.state, rank.wake_at) = (other, None);
                    return Ok(true);
                }
            };
            let Some(action) = action else {
                return Ok(false);
            };
            let answer = self.take(index, action)?;
            let rank = &mut self.ranks[index];
            if !matches!(rank.state, State::Ready) {
                rank.wake_at = None;
                // The last rank to come to a meeting releases all, itself included.
                self.release_meetings(source)?;
                return Ok(true);
            }
            rank.clock = rank.clock.max(self.now);
            if let Some(answer) = answer {
                source.answer(index, rank.clock, answer);
            }
        }
        self.ranks[index].wake_at = None;
        self.wake(index);
        Ok(true)
    }

    /// Leaves the rank's state `Ready` if the action is done.
    fn take(&mut self, index: usize, action: Action) -> Result<Option<Answer>, ProgramError> {
        let rank = &mut self.ranks[index];
        rank.call.is_collective |=
            matches!(action, Action::Choose { .. } | Action::Fallback { .. });
        rank.lookahead.collectives += usize::from(matches!(
            action,
            Action::Offload(..) | Action::Fallback { .. }
        ));
        match action {
            Action::Function(name) => rank.functions.push(self.times.function(name)),
            Action::Call {
                function,
                work,
                polling,
            } => self.begin_call(index, function, [work, polling])?,
            Action::Unreported(name, calls) => self.times.count_calls(name, calls),
            Action::Send {
                to,
                envelope,
                data,
                mode,
            } => self.send(index, to as usize, envelope, data, mode),
            Action::Receive(request, selector) => self.post_receive(index, request, selector),
            Action::Cancel(request) => self.cancel_receive(index, request),
            Action::Wait {
                ref requests,
                wanted,
                blocks,
            } => {
                let completions = self.complete(index, requests, wanted);
                match completions.is_empty() {
                    false => return Ok(Some(Answer::Completed(completions))),
                    true if blocks => self.ranks[index].state = State::Waiting(action),
                    true => return Ok(Some(self.answer_empty_poll(index))),
                }
            }
            Action::Probe { selector, blocks } => match rank.mailbox.probe(&selector) {
                None if blocks => rank.state = State::Waiting(action),
                None => return Ok(Some(self.answer_empty_poll(index))),
                Some(found) => return Ok(Some(Answer::Probed(found))),
            },
            Action::Choose {
                comm,
                collective,
                ref spec,
                blocks,
            } => match self.choose(index, comm, collective, spec, blocks)? {
                Some(outcome) => return Ok(Some(Answer::Chosen(outcome))),
                None => self.ranks[index].state = State::Parked(Some(action)),
            },
            Action::Offload(request, input) => self.offload(index, request, input.into_vec())?,
            Action::Fallback {
                request,
                comm,
                pattern,
            } => self.start_fallback(index, request, comm, pattern)?,
            Action::Meet { key, ranks } => {
                rank.state = State::Parked(None);
                let arrived = self.meetings.entry(key).or_default();
                arrived.push(index);
                if arrived.len() == ranks as usize {
                    self.met = self.meetings.remove(&key).unwrap_or_default();
                }
            }
            Action::Created {
                comm,
                members,
                blocks,
            } => self.create_communicator(index, comm, members, blocks)?,
            Action::Freed(comm) => self.free_communicator(comm),
            Action::Time => return Ok(Some(Answer::Time)),
            Action::End => {
                rank.state = State::Ended;
                self.running -= 1;
                self.end_call(index);
            }
        }
        Ok(None)
    }

    fn release_meetings(&mut self, source: &mut impl Ranks) -> Result<(), ProgramError> {
        for rank in std::mem::take(&mut self.met) {
            self.release(rank, self.now);
            source.answer(rank, self.ranks[rank].clock, Answer::Met);
        }
        self.advance_set_ups()
    }

    fn end_call(&mut self, index: usize) {
        let Rank { clock, call, .. } = &self.ranks[index];
        let (function, length) = (call.function, clock - call.began);
        self.times.add_call(function, length, call.is_collective);
        (self.recorder).mpi_call(index, self.times.name(function), call.began, length);
    }

    fn begin_call(
        &mut self,
        index: usize,
        function: u16,
        nanos: [u64; 2],
    ) -> Result<(), ProgramError> {
        self.end_call(index);
        let rank = &mut self.ranks[index];
        let [work, polling] = nanos.map(|time| time.saturating_mul(1000).min(MAX_TIME));
        let invalid = |cause: &str| ProgramError::Invalid(cause.into());
        let function = rank.functions.get(usize::from(function));
        rank.call = CurrentCall {
            function: *function.ok_or_else(|| invalid("a call is of no known function"))?,
            began: rank.clock + work,
            is_collective: false,
        };
        rank.clock += work + polling;
        rank.work_since_collective = rank.work_since_collective.saturating_add(work);
        rank.polling_since_offload = rank.polling_since_offload.saturating_add(polling);
        self.times.work += u128::from(work);
        (rank.clock < MAX_TIME)
            .then_some(())
            .ok_or_else(|| invalid("the program would run for more than 50 days"))
    }

    /// Takes the finished requests that a Wait or a Test completes, in the order in which they finished.
    fn complete(
        &mut self,
        index: usize,
        requests: &[RequestId],
        wanted: Wanted,
    ) -> Vec<Completion> {
        let finished = &mut self.ranks[index].finished;
        // Requests mostly finish in order, so the search for one that has not begins at the end.
        if wanted == Wanted::All && !requests.iter().rev().all(|id| finished.contains_key(id)) {
            return Vec::new();
        }
        let timed = |&request| Some((finished.get(&request)?.at, request));
        let mut order = Vec::from_iter(requests.iter().filter_map(timed));
        order.sort_unstable();
        order.truncate(if wanted == Wanted::One { 1 } else { usize::MAX });
        let taken = Vec::from_iter(order.iter().filter_map(|(_, id)| finished.remove(id)));
        let pay = |Finished {
                       at,
                       completion,
                       cost,
                   }| {
            let rank = &mut self.ranks[index];
            match cost {
                WaitCost::Nothing => rank.clock = rank.clock.max(at),
                WaitCost::Collective(taken) => {
                    rank.lookahead.collectives -= 1;
                    let taken = taken.saturating_sub(rank.polling_since_offload);
                    (rank.clock, rank.call.is_collective) = (at.max(rank.clock + taken), true);
                }
                WaitCost::Message(from) => {
                    let bytes = completion.envelope.map_or(0, |envelope| envelope.bytes);
                    self.pay_for_receive(index, from, at, bytes);
                }
            }
            completion
        };
        taken.into_iter().map(pay).collect()
    }

    /// What the ranks wait for, once none can go on.
    pub(super) fn describe_waits(&self) -> String {
        let describe = |(index, rank): (usize, &Rank)| {
            let selector = match &rank.state {
                State::Waiting(Action::Wait { requests, .. }) => rank.mailbox.posted(requests),
                State::Waiting(Action::Probe { selector, .. }) => Some(*selector),
                _ => None,
            };
            let awaited = selector.map(|selector| {
                let comm = self.comms.get(&selector.comm);
                let in_world = |source| comm.and_then(|comm| comm.members.get(source as usize));
                let source = selector.source.map(|rank| *in_world(rank).unwrap_or(&rank));
                let source = source.map_or("any rank".into(), |rank| format!("rank {rank}"));
                format!(" for a message from {source}")
            });
            let function = self.times.name(rank.call.function);
            format!(
                "rank {index} waits in MPI_{function}{}",
                awaited.unwrap_or_default()
            )
        };
        // One rank of each kind of wait says more than the first few ranks do.
        let mut ranks = Vec::from_iter(self.ranks.iter().enumerate());
        if ranks.len() > NAMED_RANKS {
            ranks.dedup_by_key(|(_, rank)| rank.call.function);
            ranks.truncate(NAMED_RANKS);
        }
        let others = self.ranks.len() - ranks.len();
        let others = (others > 0).then(|| format!("{others} more wait too"));
        let faults = self.network.weather.counts();
        let harmed = faults.lost + faults.corrupted;
        let harmed = (harmed > 0).then(|| {
            format!("links have lost or damaged {harmed} of netfold's frames, which may be why")
        });
        Vec::from_iter(ranks.into_iter().map(describe).chain(others).chain(harmed)).join("; ")
    }
}
