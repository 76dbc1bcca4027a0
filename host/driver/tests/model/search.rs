//! What must hold in every state, and what some state must show.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use stateright::{Checker, HasDiscoveries, Model, Property};

use crate::cell::Packet;
use crate::group::{Group, State, Step};
use crate::member::{Fault, Member};

pub const NO_HANG: &str = "all finish once the network behaves";

/// A situation that a search must reach, so that it cannot pass by exploring too little.
#[derive(Clone, Copy)]
pub enum Goal {
    Repair,
    Overtaking,
    JoiningAhead,
    EarlyResult,
    SlotReuse,
    RepairAfterReturn,
    ReturnByCopy,
    DeferredFrame,
}

impl Goal {
    fn property(self) -> Property<Search> {
        type Sometimes = Property<Search>;
        match self {
            Self::Repair => Sometimes::sometimes(
                "a result is repeated for one after another has finished",
                |search, state| {
                    let Search { group, .. } = search;
                    // A marked result follows the unmarked one of its round, if there was one.
                    state.network.windows(2).any(|pair| {
                        let round = pair[0].round();
                        pair.iter()
                            .all(|p| p.header.sender == group.root() && p.round() == round)
                            && any_two(state, |a, b| {
                                group.has_finished(a) && b.results >> round & 1 == 0
                            })
                    })
                },
            ),
            Self::Overtaking => {
                Sometimes::sometimes("a round is resent with no time-out", |_, state| {
                    state.timeouts == 0 && state.network.iter().any(|packet| packet.header.marked)
                })
            }
            Self::JoiningAhead => Sometimes::sometimes(
                "one returns from a call before another enters it",
                |_, state| any_two(state, |a, b| a.returned > b.entered),
            ),
            Self::EarlyResult => Sometimes::sometimes(
                "one has a call's results before it enters it",
                |_, state| {
                    any_two(state, |a, b| {
                        a.returned > b.entered && a.results & !b.results == 0
                    })
                },
            ),
            Self::RepairAfterReturn => Sometimes::sometimes(
                "a payload is resent after its call has returned",
                |search, state| {
                    let first = &state.members[0];
                    let is_repair = |p: &Packet| {
                        p.header.marked && p.header.sender.0 == 0 && !p.frame().payload.is_empty()
                    };
                    first.returned == search.group.program.len()
                        && first.results == 0
                        && state.network.iter().any(is_repair)
                },
            ),
            Self::ReturnByCopy => Sometimes::sometimes(
                "two have returned before any result has come",
                |_, state| {
                    state.members[..2]
                        .iter()
                        .all(|m| m.returned > 0 && m.results == 0)
                },
            ),
            Self::DeferredFrame => Sometimes::sometimes(
                "one returns from a call whose frame it has not sent",
                |_, state| {
                    state
                        .members
                        .iter()
                        .any(|m| m.engine.stats().sent < m.returned as u64)
                },
            ),
            Self::SlotReuse => Sometimes::sometimes("every cell reuses a slot", |_, state| {
                state.cells.iter().all(|cell| cell.has_reused_a_slot())
            }),
        }
    }
}

fn any_two(state: &State, holds: impl Fn(&Member, &Member) -> bool) -> bool {
    let members = &state.members;
    members.iter().any(|a| members.iter().any(|b| holds(a, b)))
}

fn free_of(state: &State, fault: Fault) -> bool {
    state
        .members
        .iter()
        .all(|member| member.fault != Some(fault))
}

struct Search {
    group: Group,
    goals: &'static [Goal],
    expanded: AtomicUsize,
}

impl Model for Search {
    type State = State;
    type Action = Step;

    fn init_states(&self) -> Vec<State> {
        vec![self.group.start()]
    }

    fn actions(&self, state: &State, steps: &mut Vec<Step>) {
        self.expanded.fetch_add(1, Relaxed);
        self.group.steps(state, steps);
    }

    fn next_state(&self, state: &State, step: Step) -> Option<State> {
        self.group.after(state, step)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let always = Property::<Self>::always;
        let mut properties = vec![
            always("calls return the right bytes", |_, state| {
                free_of(state, Fault::WrongBytes)
            }),
            always("no mismatch is raised", |_, state| {
                free_of(state, Fault::Mismatch)
            }),
            always("round s waits for round s - W", |_, state| {
                free_of(state, Fault::PastWindow)
            }),
            always(NO_HANG, |search, state| search.group.recovers(state)),
        ];
        properties.extend(self.goals.iter().map(|goal| goal.property()));
        properties
    }
}

/// The properties that were broken when the search stopped, each with the steps that break it.
/// Panics if there are none, unless it visited every state and met every goal.
pub fn failures(group: Group, goals: &'static [Goal]) -> BTreeMap<&'static str, Vec<Step>> {
    let (expanded, start) = (AtomicUsize::new(0), Instant::now());
    let search = Search {
        group,
        goals,
        expanded,
    };
    let checker = search
        .checker()
        .finish_when(HasDiscoveries::AnyFailures)
        .spawn_bfs()
        .join();
    let expanded = checker.model().expanded.load(Relaxed);
    println!("{expanded} states in {:.1?}", start.elapsed());
    let found = checker.discoveries().into_iter();
    let mut found = BTreeMap::from_iter(found.map(|(name, path)| (name, path.into_actions())));
    let names = goals.iter().map(|goal| goal.property().name);
    let unmet = Vec::from_iter(names.filter(|name| found.remove(name).is_none()));
    if found.is_empty() {
        assert_eq!(
            expanded,
            checker.unique_state_count(),
            "the search stopped short"
        );
        assert!(unmet.is_empty(), "never reached: {unmet:?}");
    }
    found
}

pub fn check(group: Group, goals: &'static [Goal]) {
    let failures = failures(group, goals);
    assert!(failures.is_empty(), "{failures:?}");
}
