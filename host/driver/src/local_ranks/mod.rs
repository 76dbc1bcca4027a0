//! The ranks of one host together form one member. The lowest rank is the **leader**: it folds the followers'
//! inputs into its own, in rank order, makes the call on the cards, and hands each follower its result.

#[allow(unsafe_code)]
mod pipe;
mod prefix;

use std::collections::HashMap;
use std::ops::Range;

use netfold_wire::control::FoldScope;

use self::pipe::Pipe;
pub use self::pipe::Pipes;
use crate::call::Root;
use crate::{Call, CallData, CallError, CallSpec, Member, Mismatch, WaitPolicy, fold};

/// The bytes that are read from a pipe at a time. A chunk always holds whole elements and pairs.
const CHUNK: usize = 16 << 10;

/// How a communicator's ranks lie on hosts. Members are numbered by their leaders' ranks.
#[derive(Clone, Debug, Default)]
pub struct RankLayout {
    /// The host of each member.
    pub hosts: Vec<u32>,
    /// The member of each rank.
    pub members: Vec<usize>,
}

impl RankLayout {
    pub fn new(hosts_of_ranks: impl Iterator<Item = u32>) -> Self {
        let (mut layout, mut members) = (Self::default(), HashMap::new());
        for host in hosts_of_ranks {
            let member = members.entry(host).or_insert_with(|| {
                layout.hosts.push(host);
                layout.hosts.len() - 1
            });
            layout.members.push(*member);
        }
        layout
    }

    /// The scope of the group that a Scan or an Exscan needs. `None` if a host's ranks are not consecutive.
    pub fn prefix_group(&self, call: FoldScope) -> Option<FoldScope> {
        let shared = self.hosts.len() < self.members.len();
        self.members
            .is_sorted()
            .then_some(if shared { FoldScope::Exclusive } else { call })
    }

    /// A member's ranks, the leader first.
    pub fn ranks(&self, member: usize) -> Vec<usize> {
        Vec::from_iter((0..self.members.len()).filter(|&rank| self.members[rank] == member))
    }
}

/// What a rank does in a group. In the calls given to a role, the root is a rank, not a member.
pub enum HostRole {
    Leader(Box<Leader>),
    /// The leader's pipes, and this rank's index among the followers.
    Follower(Pipes, usize),
}

pub struct Leader {
    pub member: Member,
    /// The member's index in the group.
    pub number: usize,
    /// The member of each rank.
    pub members: Vec<usize>,
    /// The followers' ranks, and two pipes for each follower.
    pub followers: Option<(Vec<usize>, Pipes)>,
}

impl HostRole {
    pub fn member(&mut self) -> Option<&mut Member> {
        match self {
            Self::Leader(leader) => Some(&mut leader.member),
            Self::Follower(..) => None,
        }
    }

    pub fn run(&mut self, call: &mut Call, policy: &mut WaitPolicy) -> Result<(), CallError> {
        match self {
            Self::Leader(leader) => leader.run(call, policy),
            Self::Follower(pipes, number) => run_follower(pipe_pair(pipes, *number), call, policy),
        }
    }
}

/// A follower's two pipes: up to the leader, and down from the leader.
fn pipe_pair(pipes: &Pipes, follower: usize) -> (&Pipe, &Pipe) {
    (pipes.get(2 * follower), pipes.get(2 * follower + 1))
}

/// Runs a follower's call. In a Bcast only the root writes to the leader, so that the call waits for no other rank. The
/// leader then does not know the others' output ranges, and sends the whole vector.
fn run_follower(
    (up, down): (&Pipe, &Pipe),
    call: &mut Call,
    policy: &mut WaitPolicy,
) -> Result<(), CallError> {
    let spec = call.spec.clone();
    if spec.only_sends() || !matches!(spec.rooted(), Some(Root::Sends(_))) {
        write(up, &spec, call.input(), policy)?;
    }
    if spec.only_sends() {
        return Ok(());
    }
    read(down, &spec, policy, |span, chunk| call.deliver(span, chunk)).map(drop)
}

impl Leader {
    fn run(&mut self, call: &mut Call, policy: &mut WaitPolicy) -> Result<(), CallError> {
        let own = call.spec.clone();
        if own.fold != FoldScope::All
            && self.members.len() > self.members[self.members.len() - 1] + 1
        {
            return self.scan(call, policy);
        }
        call.spec.root = own.root.map(|rank| self.members[rank]);
        let Some((ranks, pipes)) = &self.followers else {
            return self.member.run(call, policy);
        };

        let (mut vector, mut gives) = (vec![0; own.bytes], own.gives.clone());
        vector[gives.clone()].copy_from_slice(call.input());
        let mut receivers = Vec::new();
        for (follower, &rank) in ranks.iter().enumerate() {
            let (up, down) = pipe_pair(pipes, follower);
            if matches!(own.rooted(), Some(Root::Sends(root)) if root != rank) {
                receivers.push((down, 0..own.bytes));
                continue;
            }
            let fold_in = |span, chunk: &[u8]| fold(own.op, own.element, &mut vector[span], chunk);
            let read = |policy: &mut WaitPolicy| read(up, &own, policy, fold_in);
            let (input_range, takes) = self.member.while_repairing(policy, read)?;
            gives = covering_range(gives, input_range);
            receivers.extend((own.root.is_none() || !takes.is_empty()).then_some((down, takes)));
        }

        let needs_result = match call.spec.rooted() {
            Some(Root::Receives(root)) => root == self.number,
            _ => true,
        };
        let spec = CallSpec {
            gives,
            takes: 0..if needs_result { own.bytes } else { 0 },
            ..call.spec.clone()
        };
        self.member
            .run(&mut Call::new(spec, CallData::InPlace(&mut vector)), policy)?;
        let mut reply = own.clone();
        for (down, range) in receivers {
            reply.gives = range;
            let data = &vector[reply.gives.clone()];
            (self.member).while_repairing(policy, |policy| write(down, &reply, data, policy))?;
        }
        call.deliver(0..own.bytes, &vector);
        Ok(())
    }
}

/// The smallest range that covers both ranges. In a gather, any bytes between them are harmless zeros.
fn covering_range(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b,
        (_, true) => a,
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

/// The part of a call's description that is the same on every rank.
fn signature(spec: &CallSpec) -> [usize; 4] {
    let op = (spec.op as usize) << 8 | spec.fold as usize;
    let root = spec.root.unwrap_or(usize::MAX);
    [op, spec.element as usize, root, spec.bytes]
}

/// Writes a message: the call's signature, the input range, the output range, and `data`.
fn write(
    pipe: &Pipe,
    spec: &CallSpec,
    data: &[u8],
    policy: &mut WaitPolicy,
) -> Result<(), CallError> {
    let CallSpec { gives, takes, .. } = spec;
    let ranges = [gives.start, gives.end, takes.start, takes.end];
    let header = [signature(spec), ranges].map(|words| words.map(usize::to_ne_bytes));
    pipe.write(header.as_flattened().as_flattened(), policy)?;
    pipe.write(data, policy)
}

/// Reads a message, and passes its data to `handle` in chunks. Returns the writer's input and output ranges.
fn read(
    pipe: &Pipe,
    own: &CallSpec,
    policy: &mut WaitPolicy,
    mut handle: impl FnMut(Range<usize>, &[u8]),
) -> Result<(Range<usize>, Range<usize>), CallError> {
    let mut words = [[0; size_of::<usize>()]; 8];
    pipe.read(words.as_flattened_mut(), policy)?;
    let [common @ .., start, end, from, to] = words.map(usize::from_ne_bytes);
    if common != signature(own) {
        return Err(Mismatch.into());
    }
    let mut chunk = vec![0; CHUNK.min(end - start)];
    for at in (start..end).step_by(CHUNK) {
        let chunk = &mut chunk[..CHUNK.min(end - at)];
        pipe.read(chunk, policy)?;
        handle(at..at + chunk.len(), chunk);
    }
    Ok((start..end, from..to))
}
