//! A collective that falls back, as the baseline's messages.
//!
//! A rank takes the steps of a nonblocking one whenever it is inside an MPI call, as MPI libraries do.

use std::iter::Peekable;
use std::rc::Rc;

use netfold_driver::{Mismatch, RankLayout};
use netfold_planning::conditions::Picos;
use netfold_trace::action::{Pattern, RequestId};
use netfold_wire::control::{FoldScope, OffloadTable};
use rustc_hash::FxHashMap;

use super::algorithms::Rhythm;
use super::messages::{Content, MAX_MESSAGE};
use super::rank::{Finished, WaitCost};
use super::{ProgramError, Simulator};
use crate::Collective::{self, *};
use crate::baseline::{Composition, Inbox, RankPosition, Step};

/// Calls with less work than this between them are a tight loop.
const TIGHT_WORK: Picos = 3_000_000;

/// A communicator, and the number of one of its collectives that fell back.
pub type CallId = (u64, u64);
/// Peers are ranks of the communicator.
type Steps = Box<dyn Iterator<Item = Step>>;

struct Script {
    call: CallId,
    request: RequestId,
    members: Rc<[u32]>,
    steps: Peekable<Steps>,
}

/// One rank's collectives under way.
#[derive(Default)]
pub struct Fallbacks {
    scripts: Vec<Script>,
    /// By call and sender.
    pub arrivals: Inbox<(CallId, usize)>,
}

/// A regular collective that some ranks have begun. The first has chosen its algorithm.
struct OpenCall {
    signature: (Collective, u32, u64),
    composition: Option<Composition>,
    yet_to_begin: usize,
}

/// What a communicator keeps of its fallbacks.
#[derive(Default)]
pub struct FallbackHistory {
    /// How many each rank has begun.
    begun: Vec<u64>,
    open: FxHashMap<u64, OpenCall>,
    /// The latest call's collective and root, and how many such calls came in a tight loop.
    latest: Option<(Collective, u32, usize)>,
}

impl FallbackHistory {
    fn rhythm(&mut self, collective: Collective, root: u32, is_tight: bool) -> Rhythm {
        let previous = self
            .latest
            .filter(|latest| is_tight && latest.0 == collective);
        let series = previous.map_or(1, |previous| previous.2 + 1);
        self.latest = Some((collective, root, series));
        match previous.filter(|_| series >= OffloadTable::SERIES) {
            None => Rhythm::Alone,
            Some(previous) if previous.1 == root => Rhythm::Loop,
            Some(_) => Rhythm::LoopOfChangingRoots,
        }
    }
}

/// MPI libraries do these collectives within each host, and between hosts with one rank of each.
fn is_hierarchical(collective: Collective) -> bool {
    matches!(collective, Barrier | Bcast | Reduce | Allreduce)
}

/// The steps of the party `own` among `count`, with peers counted from 0 and not from `root`.
fn composed(
    composition: Composition,
    [count, own, root]: [usize; 3],
) -> impl Iterator<Item = Step> {
    let steps = composition.phases.into_iter().flat_map(move |phase| {
        let position = RankPosition {
            ranks: count,
            rank: (own + count - root) % count,
            bytes: phase.bytes,
        };
        phase.algorithm.steps(phase.collective, position)
    });
    steps.map(move |step| step.with_peer(|peer| (peer + root) % count))
}

/// The root leads its host, and the lowest rank leads each other host.
fn hierarchical(
    layout: &Rc<HostRanks>,
    composition: Option<Composition>,
    collective: Collective,
    [own, root, bytes]: [usize; 3],
) -> Steps {
    let (hosts, shared) = (layout.ranks.len(), Rc::clone(layout));
    let [host, root_host] = [own, root].map(|rank| layout.layout.members[rank]);
    let leader_of = move |host: usize| {
        if host == root_host {
            root
        } else {
            shared.ranks[host][0]
        }
    };
    let (leader, goes_up, goes_down) = (leader_of(host), collective != Bcast, collective != Reduce);
    if own != leader {
        let up = goes_up.then_some(Step::Send(leader, 0..bytes));
        return Box::new(
            up.into_iter()
                .chain(goes_down.then_some(Step::Take(leader, 0..bytes))),
        );
    }
    let followers = || layout.ranks[host].iter().filter(|&&rank| rank != own);
    let up = Vec::from_iter(
        followers()
            .filter(|_| goes_up)
            .map(|&rank| Step::Fold(rank, 0..bytes)),
    );
    let down = Vec::from_iter(
        followers()
            .filter(|_| goes_down)
            .map(|&rank| Step::Send(rank, 0..bytes)),
    );
    let between = composition
        .into_iter()
        .flat_map(move |c| composed(c, [hosts, host, root_host]));
    let between = between.map(move |step| step.with_peer(&leader_of));
    Box::new(up.into_iter().chain(between).chain(down))
}

/// How a communicator's ranks lie on hosts, with each host's ranks listed.
pub struct HostRanks {
    pub layout: RankLayout,
    pub ranks: Vec<Vec<usize>>,
}

impl HostRanks {
    pub fn new(hosts_of_ranks: impl Iterator<Item = u32>) -> Self {
        let layout = RankLayout::new(hosts_of_ranks);
        let mut ranks = vec![Vec::new(); layout.hosts.len()];
        (layout.members.iter().enumerate()).for_each(|(rank, &host)| ranks[host].push(rank));
        Self { layout, ranks }
    }
}

impl Simulator<'_> {
    pub(super) fn start_fallback(
        &mut self,
        index: usize,
        request: RequestId,
        id: u64,
        pattern: Pattern,
    ) -> Result<(), ProgramError> {
        let is_tight = std::mem::take(&mut self.ranks[index].work_since_collective) < TIGHT_WORK;
        let (comm, own) = super::communicators::find(&mut self.comms, id, index)?;
        let (size, history) = (comm.members.len(), &mut comm.fallbacks);
        history.begun.resize(size, 0);
        let number = history.begun[own];
        history.begun[own] += 1;
        let steps: Steps = match pattern {
            Pattern::Direct { sends, receives } => {
                let block = |(peer, bytes): (u32, u64)| (peer as usize, 0..bytes as usize);
                let (mut sends, mut receives) = (
                    Vec::from_iter(sends.into_iter().map(block)),
                    Vec::from_iter(receives.into_iter().map(block)),
                );
                // Each rank begins with its neighbour, so that all do not send to one rank at once.
                sends.sort_by_key(|&(peer, _)| (peer + size - own) % size);
                receives.sort_by_key(|&(peer, _)| (own + size - peer) % size);
                let sends = sends.into_iter().map(|(peer, span)| Step::Send(peer, span));
                Box::new(
                    sends.chain(
                        receives
                            .into_iter()
                            .map(|(peer, span)| Step::Take(peer, span)),
                    ),
                )
            }
            Pattern::Regular {
                collective,
                root,
                bytes,
            } => {
                let (signature, bytes) =
                    ((collective, root, bytes), bytes.min(MAX_MESSAGE) as usize);
                let is_empty = bytes == 0 && collective != Barrier;
                let parties = if is_hierarchical(collective) {
                    comm.hosts.ranks.len()
                } else {
                    size
                };
                if !history.open.contains_key(&number) {
                    let rhythm = history.rhythm(collective, root, is_tight);
                    let (conditions, sizes) = (&self.conditions, [parties, bytes]);
                    let best = || {
                        self.algorithms
                            .best(conditions, collective, sizes, rhythm)
                            .0
                    };
                    let call = OpenCall {
                        signature,
                        composition: (parties > 1 && !is_empty).then(best),
                        yet_to_begin: size,
                    };
                    history.open.insert(number, call);
                }
                let call = history
                    .open
                    .get_mut(&number)
                    .expect("it has just been added");
                if call.signature != signature {
                    return Err(Mismatch.into());
                }
                let composition = call.composition.clone();
                call.yet_to_begin -= 1;
                if call.yet_to_begin == 0 {
                    history.open.remove(&number);
                }
                let root = root as usize * usize::from(collective.fold() == FoldScope::All);
                if is_hierarchical(collective) && !is_empty {
                    hierarchical(&comm.hosts, composition, collective, [own, root, bytes])
                } else {
                    Box::new(
                        composition
                            .into_iter()
                            .flat_map(move |c| composed(c, [size, own, root])),
                    )
                }
            }
        };
        let script = Script {
            call: (id, number),
            request,
            members: Rc::clone(&comm.members),
            steps: steps.peekable(),
        };
        self.ranks[index].fallbacks.scripts.push(script);
        Ok(())
    }

    /// Takes every step of a rank's collectives that need not wait for a message.
    pub(super) fn advance_fallbacks(&mut self, index: usize) {
        let mut scripts = std::mem::take(&mut self.ranks[index].fallbacks.scripts);
        scripts.retain_mut(|script| !self.advance_script(index, script));
        self.ranks[index].fallbacks.scripts = scripts;
    }

    /// Returns whether the script has ended.
    fn advance_script(&mut self, index: usize, script: &mut Script) -> bool {
        while let Some(step) = script.steps.peek() {
            match step {
                Step::Work(_) => {}
                Step::Send(to, span) => {
                    let (to, content) = (script.members[*to] as usize, Content::Step(script.call));
                    self.transmit(index, to, span.len() as u64, content);
                }
                Step::Take(from, span) | Step::Fold(from, span) => {
                    let (from, fallbacks) = (
                        script.members[*from] as usize,
                        &mut self.ranks[index].fallbacks,
                    );
                    let Some(arrival) = fallbacks.arrivals.pop((script.call, from)) else {
                        return false;
                    };
                    self.pay_for_receive(index, from, arrival, span.len() as u64);
                }
            }
            script.steps.next();
        }
        self.finish(
            index,
            Finished::new(script.request, self.now, WaitCost::Collective(0)),
        );
        true
    }
}
