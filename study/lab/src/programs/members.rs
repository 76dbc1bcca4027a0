//! Hands offloaded calls to the members in the timed network, and their results back to the ranks.
//!
//! The ranks of one host share a member, whose call folds their inputs in rank order as [`netfold_driver::Leader`]'s does.

use std::collections::VecDeque;

use netfold_driver::{Call, CallData, CallSpec, Mismatch, fold};
use netfold_network::timed::{Overlap, Program};
use netfold_planning::conditions::Picos;
use netfold_trace::action::RequestId;
use netfold_wire::Op;
use netfold_wire::control::FoldScope;
use rustc_hash::FxHashMap;

use super::messages::{MEMORY_STEP, memory_cost};
use super::rank::{Finished, WaitCost};
use super::{ProgramError, Simulator};

/// A follower that only sends returns at once, while its leader has no more than this much to take from it.
const PIPE_BYTES: usize = 64 << 10;
const MESSAGE_HEADER: usize = 64;

/// A call that the cards are to do.
pub struct ChosenCall {
    pub group: u64,
    /// As a rank of the world.
    pub root: Option<u32>,
    pub spec: CallSpec,
    pub blocks: bool,
}

/// A rank's place in a group.
#[derive(Clone, Copy)]
pub struct RankPlace {
    /// Its member's number in the timed network, and in the group.
    pub member: usize,
    pub number: usize,
    /// Its index among its host's ranks. The leader has 0.
    pub local: usize,
}

/// One rank's side of a member's call.
struct Part {
    rank: usize,
    /// `None` once the rank has its result.
    request: Option<RequestId>,
    /// Its root is a member.
    spec: CallSpec,
    input: Vec<u8>,
    blocks: bool,
}

struct HostCall {
    parts: Vec<Option<Part>>,
    /// The index of the root among this host's ranks.
    local_root: Option<usize>,
    /// The member's spec. Its vector is `vector`.
    spec: CallSpec,
    vector: Vec<u8>,
}

impl HostCall {
    /// In a Bcast or a Scatter, the leader waits only for the root.
    fn is_ready(&self) -> bool {
        let has_come = |local: usize| self.parts[local].is_some();
        match self.spec.op == Op::Copy && self.spec.root.is_some() {
            true => has_come(0) && self.local_root.is_none_or(has_come),
            false => (0..self.parts.len()).all(has_come),
        }
    }
}

struct Member {
    number: usize,
    /// Whether any host of the group has several ranks.
    is_shared: bool,
    calls: VecDeque<HostCall>,
    /// How many calls have left `calls`, how many have been run, and how many each local rank has begun.
    retired: usize,
    run: usize,
    begun: Vec<usize>,
    /// The CPU time of its sends and receives, before the present call.
    busy_before: Picos,
    is_closing: bool,
}

impl Member {
    fn present_call(&mut self) -> Option<&mut HostCall> {
        self.calls.get_mut(self.run - self.retired)
    }

    /// Where hosts have several ranks, the cards give each leader the fold of all earlier hosts.
    fn scans_locally(&self, spec: &CallSpec) -> bool {
        self.is_shared && spec.fold != FoldScope::All
    }

    /// A local rank's output, from a call that has been run.
    fn output(&self, call: &HostCall, local: usize, spec: &CallSpec) -> Vec<u8> {
        if !self.scans_locally(spec) {
            return call.vector[spec.takes.clone()].to_vec();
        }
        let count = local + usize::from(spec.fold == FoldScope::Inclusive);
        let fold_in = |mut partial: Vec<u8>, input: &[u8]| {
            fold(spec.op, spec.element, &mut partial, input);
            partial
        };
        let mut inputs = call.parts[..count]
            .iter()
            .flatten()
            .map(|part| &part.input[..]);
        let own = inputs
            .next()
            .map(|first| inputs.fold(first.to_vec(), fold_in));
        match self.number {
            0 => own.unwrap_or_default(),
            _ => own
                .as_deref()
                .into_iter()
                .fold(call.vector.clone(), fold_in),
        }
    }
}

/// By their numbers in the timed network.
#[derive(Default)]
pub struct Members {
    all: FxHashMap<usize, Member>,
    /// Those that have just run a call.
    returned: Vec<usize>,
}

impl Members {
    pub fn add(&mut self, member: usize, number: usize, ranks: usize, is_shared: bool) {
        let state = Member {
            number,
            is_shared,
            calls: VecDeque::new(),
            retired: 0,
            run: 0,
            begun: vec![0; ranks],
            busy_before: 0,
            is_closing: false,
        };
        self.all.insert(member, state);
    }

    fn get(&mut self, member: usize) -> &mut Member {
        self.all.get_mut(&member).expect("it has not ended")
    }

    pub fn has_no_calls(&self, member: usize) -> bool {
        self.all[&member].calls.is_empty()
    }

    pub fn is_closing(&self, member: usize) -> bool {
        self.all[&member].is_closing
    }

    pub fn remove(&mut self, member: usize) {
        self.all.remove(&member);
    }

    pub fn close(&mut self, member: usize) {
        self.get(member).is_closing = true;
    }
}

impl Program for Members {
    fn is_waiting(&self, member: usize) -> bool {
        let member = &self.all[&member];
        let call = member.calls.get(member.run - member.retired);
        call.map_or(!member.is_closing, |call| !call.is_ready())
    }

    /// Folds the local ranks' inputs into one call, and returns the leader's time for reading them.
    fn prepare(&mut self, number: usize) -> Option<Picos> {
        let member = self.get(number);
        let (is_first, is_shared) = (member.number == 0, member.is_shared);
        let call = member.present_call()?;
        let mut parts = call.parts.iter().flatten();
        let leader = parts.next().expect("the call is ready");
        let (mut spec, mut time) = (leader.spec.clone(), 0);
        call.vector = vec![0; spec.bytes];
        call.vector[spec.gives.clone()].copy_from_slice(&leader.input);
        for Part {
            spec: own, input, ..
        } in parts.filter(|part| !part.input.is_empty())
        {
            fold(
                spec.op,
                spec.element,
                &mut call.vector[own.gives.clone()],
                input,
            );
            spec.gives = match spec.gives.is_empty() {
                true => own.gives.clone(),
                false => spec.gives.start.min(own.gives.start)..spec.gives.end.max(own.gives.end),
            };
            time += memory_cost(input.len());
        }
        if is_shared && spec.fold != FoldScope::All {
            spec = CallSpec::prefix(
                spec.op,
                spec.element,
                spec.bytes,
                FoldScope::Exclusive,
                is_first,
            );
        } else if call.parts.len() > 1 {
            let is_for_another =
                spec.op != Op::Copy && spec.root.is_some() && call.local_root.is_none();
            spec.takes = 0..if is_for_another { 0 } else { spec.bytes };
        }
        call.spec = spec;
        Some(time)
    }

    fn call(&mut self, member: usize) -> Call<'_> {
        let call = self
            .get(member)
            .present_call()
            .expect("it has been prepared");
        Call::new(call.spec.clone(), CallData::InPlace(&mut call.vector))
    }

    fn finish(&mut self, member: usize) {
        self.get(member).run += 1;
        self.returned.push(member);
    }

    fn overlap(&self) -> Option<Overlap> {
        None
    }
}

impl Simulator<'_> {
    /// Begins the call that a rank has just chosen to offload.
    pub(super) fn offload(
        &mut self,
        index: usize,
        request: RequestId,
        input: Vec<u8>,
    ) -> Result<(), ProgramError> {
        let rank = &mut self.ranks[index];
        let chosen = rank
            .chosen
            .take()
            .filter(|chosen| chosen.spec.gives.len() == input.len());
        let ChosenCall {
            group,
            root,
            mut spec,
            blocks,
        } = chosen.ok_or(Mismatch)?;
        let group = self.groups.group(group);
        group.expected -= 1;
        let (place, root) = (
            group.places[&(index as u32)],
            root.map(|root| group.places[&root]),
        );
        spec.root = root.map(|root| root.number);
        (rank.work_since_collective, rank.polling_since_offload) = (0, 0);
        // A nonblocking call goes to a thread, and a follower's input to its leader.
        rank.clock += self.conditions.call_cost * u64::from(!blocks);
        rank.clock += memory_cost(input.len()) * u64::from(place.local > 0);
        let clock = rank.clock;

        let member = self.groups.members.get(place.member);
        let position = member.begun[place.local] - member.retired;
        member.begun[place.local] += 1;
        if position == member.calls.len() {
            member.calls.push_back(HostCall {
                parts: member.begun.iter().map(|_| None).collect(),
                local_root: root
                    .filter(|root| root.member == place.member)
                    .map(|root| root.local),
                spec: spec.clone(),
                vector: Vec::new(),
            });
        }
        let call = &mut member.calls[position];
        let signature = |spec: &CallSpec| (spec.op, spec.element, spec.root);
        if signature(&call.spec) != signature(&spec) {
            return Err(Mismatch.into());
        }
        let has_room = (position + 1) * (input.len() + MESSAGE_HEADER) <= PIPE_BYTES;
        let returns = place.local > 0 && spec.root.is_some() && spec.takes.is_empty() && has_room;
        call.parts[place.local] = Some(Part {
            rank: index,
            request: (!returns).then_some(request),
            spec,
            input,
            blocks,
        });
        if returns {
            self.finish(
                index,
                Finished::new(request, clock, WaitCost::Collective(0)),
            );
        }
        self.times.offloaded += 1;
        self.groups.used_at = self.groups.used_at.max(clock);
        self.network.wake(place.member, clock);
        self.hand_out(place.member, clock, 0);
        Ok(())
    }

    /// Gives the ranks the results of the calls that members have just run.
    pub(super) fn deliver_results(&mut self) {
        while let Some(number) = self.groups.members.returned.pop() {
            let (busy, member) = (self.network.busy(number), self.groups.members.get(number));
            let taken = busy - std::mem::replace(&mut member.busy_before, busy);
            self.hand_out(number, self.network.returned_at(number), taken);
        }
    }

    /// Completes each request whose call has been run, from the time `at`. A nonblocking call has `taken` that much
    /// from its leader's core.
    fn hand_out(&mut self, number: usize, at: Picos, taken: Picos) {
        let (member, mut results) = (self.groups.members.get(number), Vec::new());
        for position in 0..member.run - member.retired {
            let mut at = at;
            // The leader serves its followers first.
            for local in (0..member.begun.len()).rev() {
                let part = member.calls[position].parts[local].as_mut();
                let Some(request) = part.and_then(|part| part.request.take()) else {
                    continue;
                };
                let call = &member.calls[position];
                let part = call.parts[local].as_ref().expect("it has a request");
                let output = member.output(call, local, &part.spec);
                let copying = memory_cost(output.len()) * u64::from(local > 0);
                at += copying;
                let mut finished = match local {
                    0 => Finished::new(
                        request,
                        at,
                        WaitCost::Collective(taken * u64::from(!part.blocks)),
                    ),
                    _ => {
                        Finished::new(request, at + MEMORY_STEP + copying, WaitCost::Collective(0))
                    }
                };
                finished.completion.data = vec![output.into()];
                results.push((part.rank, finished));
            }
        }
        while member.retired < member.run && member.calls[0].parts.iter().all(Option::is_some) {
            member.calls.pop_front();
            member.retired += 1;
        }
        (results.into_iter()).for_each(|(rank, finished)| self.finish(rank, finished));
    }
}
