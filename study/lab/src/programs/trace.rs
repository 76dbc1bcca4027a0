//! Turns a trace's records into the actions that its ranks would have taken in a timed run.

use std::collections::VecDeque;
use std::path::Path;

use netfold_network::Recorder;
use netfold_planning::conditions::Picos;
use netfold_study::StudyError;
use netfold_study::replay::Outcome;
use netfold_trace::action::{
    Action, Answer, Envelope, Pattern, RequestId, Selector, SendMode, WORLD, Wanted,
};
use netfold_trace::{CollectiveCall, Event, Message, Reader, Record, Shape, TraceError};
use netfold_wire::codec::Element;
use netfold_wire::control::OffloadTable;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{AlgorithmCache, Cluster, Ending, Ranks, simulate};
use crate::Collective;
use crate::bench::Workload;

/// An offloaded call's buffers are all in memory at once, and may take this many bytes.
const MAX_BUFFERS: usize = 16 << 30;
/// The trace's own numbers for requests are below this.
const FIRST_OWN_REQUEST: RequestId = 1 << 32;

/// Each communicator's ranks in the world, in its own order where the trace has that.
type Memberships = FxHashMap<u64, Vec<u32>>;

/// Replays the trace in `folder`. `tick` gets the time.
pub fn replay(
    cluster: &Cluster,
    folder: &Path,
    algorithms: &mut AlgorithmCache,
    tick: &mut dyn FnMut(Picos),
) -> Result<Outcome, StudyError> {
    let open = |rank| {
        let reader = Reader::open(folder, rank as u32)?;
        match reader.header.ranks as usize == cluster.ranks {
            true => Ok(reader),
            false => Err(TraceError::new(
                &netfold_trace::rank_file(folder, rank as u32),
                "it is of another run than rank 0's",
            )),
        }
    };
    let (memberships, mut found) = survey((0..cluster.ranks).map(open))?;
    let ranks = (0..cluster.ranks).map(|rank| open(rank).map(TracedRank::new));
    let mut trace = Trace {
        ranks: ranks.collect::<Result<_, _>>()?,
        memberships,
        failure: None,
        tick,
    };
    let outcome = simulate(cluster, &mut trace, algorithms, &Recorder::default());
    let outcome = trace
        .failure
        .map_or_else(|| outcome.map_err(|cause| cause.to_string()), Err);
    let outcome = outcome.map_err(|cause| TraceError::new(folder, cause))?;
    if let (Ending::Stuck(waits), []) = (&outcome.ending, &found.cut[..]) {
        let cause =
            "its ranks may have threads that call MPI at once, or use calls that are not traced";
        return Err(TraceError::new(folder, format!("{waits}, which never comes: {cause}")).into());
    }
    let times = outcome.times;
    let in_mpi: Picos = times.functions.values().map(|function| function.time).sum();
    (found.time, found.work, found.offloaded) =
        (times.total / 1000, times.work / 1000, times.offloaded);
    (found.messages, found.collectives) = (
        in_mpi.saturating_sub(times.collectives) / 1000,
        times.collectives / 1000,
    );
    Ok(found)
}

/// Reads the whole trace for its communicators' ranks, and for the part of the outcome that needs no simulation.
fn survey(
    readers: impl Iterator<Item = Result<Reader, TraceError>>,
) -> Result<(Memberships, Outcome), TraceError> {
    let (mut found, mut outcome) = (
        FxHashMap::<u64, Vec<(u32, u32)>>::default(),
        Outcome::default(),
    );
    for reader in readers {
        let mut reader = reader?;
        let (world_rank, mut has_ended) = (reader.header.rank, false);
        let mut seen = FxHashSet::default();
        let mut note = |comm, rank| {
            if seen.insert(comm) {
                found.entry(comm).or_default().push((rank, world_rank));
            }
        };
        note(WORLD, world_rank);
        while let Some(record) = reader.next_record().transpose()? {
            match record {
                Record::Created { comm, rank, .. } => note(comm, rank),
                Record::Event(Event::Collective { meeting, .. }) => {
                    note(meeting.communicator, world_rank)
                }
                Record::Event(Event::Call { .. }) => outcome.calls += 1,
                Record::Event(Event::Send {
                    synchronous: true, ..
                }) => outcome.note_synchronous_sends(),
                other => has_ended = other == Record::Event(Event::End),
            }
        }
        outcome.cut.extend((!has_ended).then_some(world_rank));
    }
    let in_order = |(comm, mut ranks): (u64, Vec<(u32, u32)>)| {
        ranks.sort_unstable();
        (
            comm,
            ranks
                .into_iter()
                .map(|(_, world_rank)| world_rank)
                .collect(),
        )
    };
    Ok((found.into_iter().map(in_order).collect(), outcome))
}

/// A collective, until the simulator has said whether the cards do it.
struct Undecided {
    request: RequestId,
    input_bytes: usize,
    fallback: Action,
}

struct TracedRank {
    reader: Reader,
    actions: VecDeque<Action>,
    /// For each function, whether its blocks differ in size; and that for the present call.
    irregular: Vec<bool>,
    is_irregular: bool,
    /// That of the next collective.
    shape: Option<Shape>,
    /// The requests that the present call completes.
    awaited: Vec<RequestId>,
    /// Of the trace's own requests, those that can be waited for.
    pending: FxHashSet<RequestId>,
    /// The receives that the trace has said were posted before a later one completed, by channel.
    posted: FxHashMap<Selector, VecDeque<RequestId>>,
    overtaken: usize,
    /// The rank's number in each communicator that it has made.
    comms: FxHashMap<u64, usize>,
    undecided: Option<Undecided>,
    last_request: RequestId,
}

struct Trace<'a> {
    ranks: Vec<TracedRank>,
    memberships: Memberships,
    failure: Option<String>,
    tick: &'a mut dyn FnMut(Picos),
}

impl Ranks for Trace<'_> {
    fn next(&mut self, rank: usize, now: Picos) -> Option<Action> {
        (self.tick)(now);
        let rank = &mut self.ranks[rank];
        while rank.actions.is_empty() && self.failure.is_none() {
            self.failure = rank.read(&self.memberships).err();
        }
        rank.actions.pop_front().filter(|_| self.failure.is_none())
    }

    fn answer(&mut self, rank: usize, _: Picos, answer: Answer) {
        let (ranks, rank) = (self.ranks.len(), &mut self.ranks[rank]);
        if let (Answer::Chosen(outcome), Some(call)) = (answer, rank.undecided.take()) {
            if outcome.is_ok() && call.input_bytes.saturating_mul(ranks) > MAX_BUFFERS {
                self.failure =
                    Some("the ranks' buffers of an offloaded call may take 16 GiB in all".into());
                return;
            }
            rank.actions.push_front(match outcome {
                Ok(()) => Action::Offload(call.request, vec![0; call.input_bytes].into()),
                Err(_) => call.fallback,
            });
        }
    }
}

impl TracedRank {
    fn new(reader: Reader) -> Self {
        Self {
            comms: FxHashMap::from_iter([(WORLD, reader.header.rank as usize)]),
            reader,
            actions: VecDeque::new(),
            irregular: Vec::new(),
            is_irregular: false,
            shape: None,
            awaited: Vec::new(),
            pending: FxHashSet::default(),
            posted: FxHashMap::default(),
            overtaken: 0,
            undecided: None,
            last_request: FIRST_OWN_REQUEST,
        }
    }

    /// The request for an operation that the trace numbers as `given`, or that the present call completes.
    fn request(&mut self, given: Option<u32>) -> RequestId {
        self.last_request += 1;
        let request = given.map_or(self.last_request, RequestId::from);
        match given {
            Some(_) => drop(self.pending.insert(request)),
            None => self.awaited.push(request),
        }
        request
    }

    fn wait(&mut self) {
        if !self.awaited.is_empty() {
            self.actions.push_back(Action::Wait {
                requests: std::mem::take(&mut self.awaited),
                wanted: Wanted::All,
                blocks: true,
            });
        }
    }

    /// Reads a record, which may give no action yet.
    fn read(&mut self, memberships: &Memberships) -> Result<(), String> {
        let record = self
            .reader
            .next_record()
            .transpose()
            .map_err(|cause| cause.to_string())?;
        match record.unwrap_or(Record::Event(Event::End)) {
            Record::Created { comm, blocks, .. } => {
                self.wait();
                self.create(comm, blocks, memberships);
            }
            Record::Freed(comm) => {
                self.actions
                    .extend(self.comms.remove(&comm).map(|_| Action::Freed(comm)));
            }
            Record::Shape(shape) => self.shape = Some(shape),
            Record::Event(event) => self.translate(event, memberships),
        }
        Ok(())
    }

    fn create(&mut self, comm: u64, blocks: bool, memberships: &Memberships) {
        let members = memberships[&comm].clone();
        let own = members
            .iter()
            .position(|&rank| rank == self.reader.header.rank);
        self.comms
            .insert(comm, own.expect("the survey has found it"));
        self.actions.push_back(Action::Created {
            comm,
            members,
            blocks,
        });
    }

    fn translate(&mut self, event: Event, memberships: &Memberships) {
        match event {
            Event::Function(name) => {
                let lower = name.to_lowercase();
                let kinds = ["alltoallv", "alltoallw", "scatterv", "gatherv"];
                let plain = lower.strip_prefix('i').unwrap_or(&lower);
                self.irregular.push(kinds.contains(&plain));
                self.actions.push_back(Action::Function(name));
            }
            Event::Call { function, work, .. } => {
                self.wait();
                self.is_irregular = self.irregular.get(usize::from(function)) == Some(&true);
                let polling = 0;
                self.actions.push_back(Action::Call {
                    function,
                    work,
                    polling,
                });
            }
            Event::Send {
                message,
                synchronous,
                request,
            } => {
                let envelope = Envelope {
                    comm: message.channel,
                    source: self.reader.header.rank,
                    tag: 0,
                    bytes: message.bytes,
                };
                let mode = match synchronous {
                    true => SendMode::Acknowledged(self.request(request)),
                    false => SendMode::Eager,
                };
                let (to, data) = (message.peer, Default::default());
                self.actions.push_back(Action::Send {
                    to,
                    envelope,
                    data,
                    mode,
                });
            }
            Event::Overtake(earlier) => self.overtaken = (earlier as usize).min(1 << 20),
            Event::Receive(message) => self.receive(message),
            Event::Collective { meeting, request } => {
                self.collective(meeting, request, memberships)
            }
            Event::Wait(request) => self.awaited.extend(self.pending.take(&request.into())),
            Event::Forget(request) => drop(self.pending.remove(&request.into())),
            Event::End => {
                self.wait();
                self.actions.push_back(Action::End);
            }
        }
    }

    /// Posts a receive, after those that it overtakes.
    fn receive(&mut self, message: Message) {
        let selector = Selector {
            comm: message.channel,
            source: Some(message.peer),
            tag: None,
        };
        let earlier = std::mem::take(&mut self.overtaken);
        let mut posted = self.posted.remove(&selector).unwrap_or_default();
        while posted.len() <= earlier {
            self.last_request += 1;
            posted.push_back(self.last_request);
            self.actions
                .push_back(Action::Receive(self.last_request, selector));
        }
        self.awaited.extend(posted.remove(earlier));
        self.posted
            .extend((!posted.is_empty()).then_some((selector, posted)));
    }

    fn collective(
        &mut self,
        call: CollectiveCall,
        request: Option<u32>,
        memberships: &Memberships,
    ) {
        let CollectiveCall {
            collective,
            communicator: comm,
            ..
        } = call;
        if !self.comms.contains_key(&comm) {
            self.create(comm, false, memberships);
        }
        let (members, own, blocks) = (&memberships[&comm], self.comms[&comm], request.is_none());
        let root = members
            .iter()
            .position(|&rank| rank == call.root)
            .unwrap_or(0);
        let (ranks, request) = (members.len(), self.request(request));
        let bytes = call.bytes.min(super::messages::MAX_MESSAGE / ranks as u64) as usize;
        let shape = self.shape.take();
        let pattern = match self.is_irregular || shape == Some(Shape::Uneven) {
            true => direct(collective, [ranks, own, root], bytes as u64),
            false => Pattern::Regular {
                collective,
                root: root as u32,
                bytes: collective.message(bytes, ranks) as u64,
            },
        };
        let fallback = Action::Fallback {
            request,
            comm,
            pattern,
        };
        let vector = collective.vector(bytes, ranks);
        let has_work = (vector > 0 || collective == Collective::Barrier)
            && (vector < 1 << 31 || collective.folds());
        let is_gathered = shape == Some(Shape::FoldedOnHosts)
            && vector.saturating_mul(ranks) <= OffloadTable::MAX_GATHERED;
        if !((call.offloadable || is_gathered) && has_work) {
            return self.actions.push_back(fallback);
        }
        let (carrier, bytes) = match is_gathered {
            true => (collective.gathered_by(), vector),
            false => (collective, bytes),
        };
        let workload = Workload {
            root,
            element: Element::U8,
            ..Workload::once(carrier)
        };
        let spec = workload.spec(0, bytes, own, ranks);
        self.undecided = Some(Undecided {
            request,
            input_bytes: spec.gives.len(),
            fallback,
        });
        self.actions.push_back(Action::Choose {
            comm,
            collective,
            spec,
            blocks,
        });
    }
}

/// A trace has only the mean of a rank's blocks, so each block gets that size.
fn direct(collective: Collective, [ranks, own, root]: [usize; 3], bytes: u64) -> Pattern {
    let blocks = |is_wanted: &dyn Fn(usize) -> bool| {
        let peers = (0..ranks).filter(|&peer| peer != own && is_wanted(peer));
        peers.map(|peer| (peer as u32, bytes)).collect()
    };
    let travels = |from, to| match collective {
        Collective::Gather => to == root,
        Collective::Scatter => from == root,
        _ => true,
    };
    Pattern::Direct {
        sends: blocks(&|peer| travels(own, peer)),
        receives: blocks(&|peer| travels(peer, own)),
    }
}
