//! Communicators, and the choice of what to offload on each.
//!
//! All ranks choose alike, so the first to reach a call chooses for all, by the plugin's own [`CommGroups`].

use std::collections::VecDeque;
use std::rc::Rc;

use netfold_driver::choice::{CommGroups, SCOPES};
use netfold_driver::{CallSpec, Mismatch};
use netfold_planning::conditions::Picos;
use netfold_trace::action::WORLD;
use netfold_wire::calls::Reason;
use netfold_wire::control::{FoldScope, WindowWidth};
use rustc_hash::FxHashMap;

use super::algorithms::Rhythm;
use super::fallback::{FallbackHistory, HostRanks};
use super::groups::Lease;
use super::members::ChosenCall;
use super::rank::State;
use super::{ProgramError, Simulator};
use crate::Collective;

/// What each rank tells the others when a communicator is made.
const AGREEMENT_BYTES: usize = 72;

/// The choice for one call.
struct Decision {
    collective: Collective,
    /// That of the first rank to make the call.
    spec: CallSpec,
    /// The group's number, or why the call falls back. `None` until the group has been set up.
    outcome: Option<Result<u64, Reason>>,
    /// Whether each rank must ask the controller to pin the group.
    pins: bool,
    yet_to_come: usize,
}

/// A set-up that the ranks are coming to.
#[derive(Clone, Copy)]
struct SetUp {
    fold: FoldScope,
    width: WindowWidth,
    /// The group that it replaces, which must end first.
    replaces: Option<u64>,
}

pub struct Communicator {
    /// Each rank's number in the world.
    pub members: Rc<[u32]>,
    pub hosts: Rc<HostRanks>,
    pub fallbacks: FallbackHistory,
    positions: FxHashMap<u32, usize>,
    groups: Result<CommGroups<Lease>, Reason>,
    /// The calls that some ranks have yet to reach, and how many came before them.
    decisions: VecDeque<Decision>,
    decided: usize,
    /// How many calls each rank has reached, and whether any was nonblocking.
    reached: Vec<(usize, bool)>,
    set_up: Option<SetUp>,
    /// How many ranks are parked in its creation or in a set-up, and how many have freed it.
    parked: usize,
    freed: usize,
}

/// A communicator, and its number for a rank of the world.
pub fn find(
    comms: &mut FxHashMap<u64, Communicator>,
    id: u64,
    rank: usize,
) -> Result<(&mut Communicator, usize), ProgramError> {
    let comm = comms.get_mut(&id);
    let found = comm.and_then(|comm| comm.positions.get(&(rank as u32)).copied().zip(Some(comm)));
    let unknown =
        || ProgramError::Invalid(format!("rank {rank} uses a communicator that it is not in"));
    found.map(|(own, comm)| (comm, own)).ok_or_else(unknown)
}

impl Simulator<'_> {
    pub(super) fn add_communicator(&mut self, id: u64, members: Vec<u32>) {
        let host = |&rank: &u32| self.ranks[rank as usize].host as u32;
        let (hosts, policy) = (
            HostRanks::new(members.iter().map(host)),
            self.cluster.policy,
        );
        let groups = if members.len() == 1 && self.ranks.len() > 1 {
            Err(Reason::SingleRank)
        } else if policy.off {
            Err(Reason::SwitchedOff)
        } else if hosts.ranks.len() == 1 && members.len() > 1 {
            Err(Reason::SingleHost)
        } else {
            Ok(CommGroups::new(policy, &hosts.layout, [const { None }; 3]))
        };
        let comm = Communicator {
            positions: members.iter().copied().zip(0..).collect(),
            reached: vec![(0, false); members.len()],
            members: members.into(),
            hosts: hosts.into(),
            fallbacks: FallbackHistory::default(),
            groups,
            decisions: VecDeque::new(),
            decided: 0,
            set_up: None,
            parked: 0,
            freed: 0,
        };
        self.comms.insert(id, comm);
    }

    pub(super) fn create_communicator(
        &mut self,
        rank: usize,
        id: u64,
        members: Vec<u32>,
        blocks: bool,
    ) -> Result<(), ProgramError> {
        if !self.comms.contains_key(&id) {
            self.add_communicator(id, members);
        }
        let (comm, _) = find(&mut self.comms, id, rank)?;
        if blocks && !matches!(comm.groups, Err(Reason::SingleRank | Reason::SwitchedOff)) {
            self.ranks[rank].state = State::Parked(None);
            comm.parked += 1;
            if comm.parked == comm.members.len() {
                self.agree(id);
            }
        }
        Ok(())
    }

    /// Once all ranks have made a communicator, takes over recycled groups, and may ask for one in advance.
    fn agree(&mut self, id: u64) {
        let comm = self.comms.get_mut(&id).expect("its ranks have made it");
        let ranks = || comm.members.iter().map(|&rank| rank as usize);
        if let Ok(groups) = &mut comm.groups {
            let recycled = SCOPES.map(|fold| self.groups.take_recycled(fold, &comm.members));
            *groups = CommGroups::new(self.cluster.policy, &comm.hosts.layout, recycled);
            let request = |rank: usize| self.ranks[rank].advance_groups.request(id == WORLD);
            let pin = |lease: &mut Lease, call| self.groups.pin(lease, call, self.now);
            if let Some(credit) = ranks().filter_map(request).max()
                && groups
                    .lease(FoldScope::All)
                    .start_in_advance(credit, id == WORLD, pin)
            {
                ranks().for_each(|rank| self.ranks[rank].advance_groups.note_set_up());
                comm.set_up = Some(SetUp {
                    fold: FoldScope::All,
                    width: WindowWidth::Spare,
                    replaces: None,
                });
            }
        }
        self.groups.awaited_by.push(id);
    }

    pub(super) fn free_communicator(&mut self, id: u64) {
        let Some(comm) = self.comms.get_mut(&id) else {
            return;
        };
        comm.freed += 1;
        if comm.freed == comm.members.len()
            && let Some(Ok(mut groups)) = self.comms.remove(&id).map(|comm| comm.groups)
        {
            (groups.take_all()).for_each(|(_, lease)| self.groups.recycle(lease));
        }
    }

    /// Whether the cards do a rank's next call. `None` if the rank must wait for a set-up, and then ask again.
    pub(super) fn choose(
        &mut self,
        rank: usize,
        id: u64,
        collective: Collective,
        spec: &CallSpec,
        blocks: bool,
    ) -> Result<Option<Result<(), Reason>>, ProgramError> {
        let (comm, own) = find(&mut self.comms, id, rank)?;
        let (reached, has_been_nonblocking) = &mut comm.reached[own];
        if comm.groups.is_ok() && !blocks && !std::mem::replace(has_been_nonblocking, true) {
            (self.ranks[rank].advance_groups).note_nonblocking_communicator();
        }
        let index = *reached - comm.decided;
        if index == comm.decisions.len() {
            let pin = |lease: &mut Lease, call| self.groups.pin(lease, call, self.now);
            let groups = comm.groups.as_mut().map_err(|reason| *reason);
            let begun = groups.and_then(|groups| {
                let (fold, width) = groups.begin_call(collective, spec, blocks, pin)?;
                let lease = groups.lease(fold);
                let Some(width) = width else {
                    return Ok(Some(lease.group(blocks)?.0.number));
                };
                comm.set_up = Some(SetUp {
                    fold,
                    width,
                    replaces: lease.take_group().map(|lease| lease.number),
                });
                Ok(None)
            });
            let outcome = begun.transpose();
            if let Some(Ok(group)) = outcome {
                self.groups.expect_ranks(group, comm.members.len());
            }
            comm.decisions.push_back(Decision {
                collective,
                spec: spec.clone(),
                outcome,
                pins: std::mem::take(&mut self.groups.has_been_asked),
                yet_to_come: comm.members.len(),
            });
        }
        let decision = &mut comm.decisions[index];
        if (decision.collective, decision.spec.bytes) != (collective, spec.bytes) {
            return Err(Mismatch.into());
        }
        let Some(outcome) = decision.outcome else {
            comm.parked += 1;
            if comm.parked == comm.members.len() {
                self.groups.awaited_by.push(id);
            }
            return Ok(None);
        };
        let pins = decision.pins;
        (*reached, decision.yet_to_come) = (*reached + 1, decision.yet_to_come - 1);
        if decision.yet_to_come == 0 {
            comm.decisions.pop_front();
            comm.decided += 1;
        }
        self.ranks[rank].chosen = outcome.ok().map(|group| ChosenCall {
            group,
            root: spec.root.map(|root| comm.members[root]),
            spec: spec.clone(),
            blocks,
        });
        if pins {
            self.ask_controller(rank);
        }
        Ok(Some(outcome.map(drop)))
    }

    /// Releases the ranks of each communicator that have all come to its creation or to a set-up, once it is done.
    pub(super) fn advance_set_ups(&mut self) -> Result<(), ProgramError> {
        self.close_groups();
        for id in std::mem::take(&mut self.groups.awaited_by) {
            let replaced = self.comms[&id].set_up.and_then(|set_up| set_up.replaces);
            match replaced.is_none_or(|group| self.close_group(group)) {
                true => self.end_set_up(id)?,
                false => self.groups.awaited_by.push(id),
            }
        }
        Ok(())
    }

    fn end_set_up(&mut self, id: u64) -> Result<(), ProgramError> {
        let mut comm = self.comms.remove(&id).expect("its ranks are waiting");
        let (conditions, size) = (&self.conditions, comm.members.len());
        let mut cost: Picos = match comm.hosts.ranks.len() {
            1 => 0,
            hosts => {
                let sizes = [hosts, size * AGREEMENT_BYTES];
                (self
                    .algorithms
                    .best(conditions, Collective::Allgather, sizes, Rhythm::Alone))
                .1
            }
        };
        if let (Some(SetUp { fold, width, .. }), Ok(groups)) =
            (comm.set_up.take(), &mut comm.groups)
        {
            let ready_at = self.now + cost + self.cluster.set_up * size as u64;
            let call = groups.lease(fold).calls();
            let outcome = self.open_group(&comm.members, fold, width, call, ready_at)?;
            // A group that does not fit has been planned, but no rank has joined it.
            cost += self.cluster.set_up * if outcome.is_ok() { size as u64 } else { 1 };
            let renewed = groups.lease(fold).renew(outcome);
            if let Some(decision) = comm
                .decisions
                .back_mut()
                .filter(|last| last.outcome.is_none())
            {
                let outcome = renewed
                    .and_then(|()| groups.check_gain(fold, decision.collective, &decision.spec))
                    .and_then(|()| Ok(groups.lease(fold).group(true)?.0.number));
                _ = outcome.inspect(|&group| self.groups.expect_ranks(group, size));
                decision.outcome = Some(outcome);
            }
        }
        self.times.set_up += u128::from(cost) * size as u128;
        comm.parked = 0;
        for &rank in comm.members.iter() {
            self.release(rank as usize, self.now + cost);
        }
        self.groups.has_been_asked = false;
        self.comms.insert(id, comm);
        Ok(())
    }
}
