//! The ranks of one host, which are one member. The lowest is its **leader**: it folds the others'
//! inputs into its own, in rank order, makes the call on the cards, and hands each its result.

#[allow(unsafe_code)]
mod pipe;
mod prefix;

use std::collections::HashMap;
use std::ops::Range;

use netfold_wire::control::FoldScope;

use self::pipe::Pipe;
pub use self::pipe::Pipes;
use crate::{Call, CallData, CallError, CallSpec, Member, Mismatch, WaitPolicy, fold};

/// Bytes that go through a pipe at a time: whole elements and pairs.
const PIECE: usize = 16 << 10;

/// How a communicator's ranks lie on hosts. Members are numbered by their leaders' ranks.
#[derive(Clone, Debug, Default)]
pub struct RankLayout {
    /// By member.
    pub hosts: Vec<u32>,
    /// By rank.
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

    /// The group that a Scan or an Exscan takes. `None` if a host's ranks are not consecutive.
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

/// What a rank does in a group. The root of its calls is a rank, not a member.
pub enum HostRole {
    Leader(Box<Leader>),
    /// With its number among its leader's followers.
    Follower(Pipes, usize),
}

pub struct Leader {
    pub member: Member,
    /// Which member it is.
    pub number: usize,
    /// The member of each rank.
    pub members: Vec<usize>,
    /// Their ranks, and two pipes for each.
    pub followers: Option<(Vec<usize>, Pipes)>,
}

impl HostRole {
    pub fn run(&mut self, call: &mut Call, patience: &mut WaitPolicy) -> Result<(), CallError> {
        match self {
            Self::Leader(leader) => leader.run(call, patience),
            Self::Follower(pipes, number) => follow(link(pipes, *number), call, patience),
        }
    }
}

/// The pipes up to the leader, and down from it.
fn link(pipes: &Pipes, follower: usize) -> (&Pipe, &Pipe) {
    (pipes.get(2 * follower), pipes.get(2 * follower + 1))
}

/// Where there is a root, only it writes to the leader, so that a Bcast waits for no other rank.
/// Not knowing what the rest take, the leader then gives them the whole vector.
fn follow(
    (up, down): (&Pipe, &Pipe),
    call: &mut Call,
    patience: &mut WaitPolicy,
) -> Result<(), CallError> {
    let share = call.share.clone();
    if !share.only_receives() {
        write(up, &share, call.given(), patience)?;
        if share.root.is_some() {
            return Ok(());
        }
    }
    read(down, &share, patience, |span, piece| {
        call.deliver(span, piece)
    })
    .map(drop)
}

impl Leader {
    fn run(&mut self, call: &mut Call, patience: &mut WaitPolicy) -> Result<(), CallError> {
        let mine = call.share.clone();
        if mine.fold != FoldScope::All
            && self.members.len() > self.members[self.members.len() - 1] + 1
        {
            return self.scan(call, patience);
        }
        call.share.root = mine.root.map(|rank| self.members[rank]);
        let Some((ranks, pipes)) = &self.followers else {
            return self.member.run(call, patience);
        };

        let (mut vector, mut gives) = (vec![0; mine.bytes], mine.gives.clone());
        vector[gives.clone()].copy_from_slice(call.given());
        let mut takers = Vec::new();
        for (follower, &rank) in ranks.iter().enumerate() {
            let (up, down) = link(pipes, follower);
            if mine.root.is_some_and(|root| root != rank) {
                takers.push((down, 0..mine.bytes));
                continue;
            }
            let (given, takes) = read(up, &mine, patience, |span, piece| {
                fold(mine.op, mine.element, &mut vector[span], piece);
            })?;
            gives = hull(gives, given);
            takers.extend(mine.root.is_none().then_some((down, takes)));
        }

        let share = CallSpec {
            gives,
            takes: 0..mine.bytes,
            ..call.share.clone()
        };
        self.member.run(
            &mut Call::new(share, CallData::InPlace(&mut vector)),
            patience,
        )?;
        for (down, gives) in takers {
            let bytes = &vector[gives.clone()];
            write(
                down,
                &CallSpec {
                    gives,
                    ..mine.clone()
                },
                bytes,
                patience,
            )?;
        }
        call.deliver(0..mine.bytes, &vector);
        Ok(())
    }
}

/// In a gather, the bytes between two ranks' blocks are zeros, and so do no harm.
fn hull(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b,
        (_, true) => a,
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

/// What all ranks have alike, and then the two ranges.
fn heading(share: &CallSpec) -> [usize; 8] {
    let CallSpec { gives, takes, .. } = share;
    let root = share.root.unwrap_or(usize::MAX);
    let (op, element) = (
        (share.op as usize) << 8 | share.fold as usize,
        share.element as usize,
    );
    [
        op,
        element,
        root,
        share.bytes,
        gives.start,
        gives.end,
        takes.start,
        takes.end,
    ]
}

fn write(
    pipe: &Pipe,
    share: &CallSpec,
    given: &[u8],
    patience: &mut WaitPolicy,
) -> Result<(), CallError> {
    pipe.write(
        heading(share).map(usize::to_ne_bytes).as_flattened(),
        patience,
    )?;
    pipe.write(given, patience)
}

/// Passes on what the writer gives, a piece at a time. Returns what it gives and takes.
fn read(
    pipe: &Pipe,
    mine: &CallSpec,
    patience: &mut WaitPolicy,
    mut handle: impl FnMut(Range<usize>, &[u8]),
) -> Result<(Range<usize>, Range<usize>), CallError> {
    let mut words = [[0; size_of::<usize>()]; 8];
    pipe.read(words.as_flattened_mut(), patience)?;
    let [alike @ .., start, end, from, to] = words.map(usize::from_ne_bytes);
    if alike != heading(mine)[..4] {
        return Err(Mismatch.into());
    }
    let mut piece = vec![0; PIECE.min(end - start)];
    for at in (start..end).step_by(PIECE) {
        let piece = &mut piece[..PIECE.min(end - at)];
        pipe.read(piece, patience)?;
        handle(at..at + piece.len(), piece);
    }
    Ok((start..end, from..to))
}
