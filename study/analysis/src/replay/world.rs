//! What lies between the ranks of a replay: messages on their way, collectives under way, and whose turn it is.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use netfold_trace::{CollectiveCall, DataFlow, LinkParams, Nanos};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rustc_hash::FxHashMap;

use crate::{MessageCost, Network, StudyError};

/// A rank that has started this many things that others have yet to take lets them catch up. That
/// keeps memory from growing with the length of a trace.
const LEAD: usize = 1024;

/// A receiver, a sender and a channel.
pub type Address = (u32, u32, u64);

struct Gathering {
    /// The rank that came first, whose lead it counts in.
    first: u32,
    missing_givers: u32,
    missing: u32,
    latest: Nanos,
    waiting: Vec<u32>,
}

pub struct World<'a> {
    pub network: &'a mut dyn Network,
    /// How long the bytes take that may wait for a link once a send has completed.
    pub buffer: Nanos,
    seed: u64,
    /// When each one's first bit arrives.
    messages: FxHashMap<Address, VecDeque<(Nanos, MessageCost)>>,
    gatherings: FxHashMap<(u64, u64), Gathering>,
    /// For each rank.
    awaited: Vec<Option<Address>>,
    leads: Vec<usize>,
    is_aside: Vec<bool>,
    ready: VecDeque<u32>,
    kept: usize,
    pub most_kept: usize,
}

impl<'a> World<'a> {
    pub fn new(network: &'a mut dyn Network, ranks: u32, seed: u64) -> Result<Self, StudyError> {
        Ok(Self {
            buffer: network.message(LinkParams::BUFFER, 0.5)?.busy,
            network,
            seed,
            messages: FxHashMap::default(),
            gatherings: FxHashMap::default(),
            awaited: vec![None; ranks as usize],
            leads: vec![0; ranks as usize],
            is_aside: vec![false; ranks as usize],
            ready: (0..ranks).collect(),
            kept: 0,
            most_kept: 0,
        })
    }

    /// Uniform, and the same for the same two numbers.
    pub fn draw(&self, of: u64, number: u64) -> f64 {
        let mixed = [of, number].into_iter().fold(self.seed, |seed, part| {
            SmallRng::seed_from_u64(seed).random::<u64>() ^ part
        });
        SmallRng::seed_from_u64(mixed).random()
    }

    /// Where all are blocked or set aside, those that are set aside get a longer lead.
    pub fn next_rank(&mut self) -> Option<u32> {
        if self.ready.is_empty() {
            for (rank, is_aside) in (0..).zip(&mut self.is_aside) {
                self.ready.extend(std::mem::take(is_aside).then_some(rank));
            }
        }
        self.ready.pop_front()
    }

    pub fn set_aside(&mut self, rank: u32) {
        self.is_aside[rank as usize] = true;
    }

    /// Returns whether the rank should stop.
    fn lead(&mut self, rank: u32) -> bool {
        self.leads[rank as usize] += 1;
        self.kept += 1;
        self.most_kept = self.most_kept.max(self.kept);
        self.leads[rank as usize].is_multiple_of(LEAD)
    }

    fn follow(&mut self, rank: u32) {
        self.leads[rank as usize] -= 1;
        self.kept -= 1;
        if self.leads[rank as usize] < LEAD && std::mem::take(&mut self.is_aside[rank as usize]) {
            self.ready.push_back(rank);
        }
    }

    /// Returns whether the sender is far ahead.
    pub fn send(&mut self, address: Address, at: Nanos, passage: MessageCost) -> bool {
        self.messages
            .entry(address)
            .or_default()
            .push_back((at, passage));
        if self.awaited[address.0 as usize]
            .take_if(|awaited| *awaited == address)
            .is_some()
        {
            self.ready.push_back(address.0);
        }
        self.lead(address.1)
    }

    /// The message after so many `earlier` ones. If there is none, the receiver runs again when there may be.
    pub fn receive(&mut self, address: Address, earlier: usize) -> Option<(Nanos, MessageCost)> {
        let mut queue = match self.messages.entry(address) {
            Entry::Occupied(queue) if queue.get().len() > earlier => queue,
            _ => {
                self.awaited[address.0 as usize] = Some(address);
                return None;
            }
        };
        let message = queue.get_mut().remove(earlier);
        if queue.get().is_empty() {
            queue.remove();
        }
        self.follow(address.1);
        message
    }

    /// `start` is `None` for a rank that gives nothing. Returns whether the rank is far ahead.
    pub fn enter(
        &mut self,
        rank: u32,
        meeting: &CollectiveCall,
        flow: DataFlow,
        start: Option<Nanos>,
    ) -> bool {
        let (key, ranks) = ((meeting.communicator, meeting.number), meeting.ranks);
        let is_ahead = !self.gatherings.contains_key(&key) && self.lead(rank);
        let gathering = self.gatherings.entry(key).or_insert(Gathering {
            first: rank,
            missing_givers: u32::from(flow.gives(true))
                + (ranks - 1) * u32::from(flow.gives(false)),
            missing: ranks,
            latest: 0,
            waiting: Vec::new(),
        });
        if let Some(start) = start {
            gathering.latest = gathering.latest.max(start);
            gathering.missing_givers = gathering.missing_givers.saturating_sub(1);
            if gathering.missing_givers == 0 {
                self.ready.extend(gathering.waiting.drain(..));
            }
        }
        is_ahead
    }

    /// The latest start. If the rank takes data and one is missing, it runs again when none is.
    pub fn leave(&mut self, rank: u32, meeting: &CollectiveCall, takes: bool) -> Option<Nanos> {
        let Entry::Occupied(mut entry) = self
            .gatherings
            .entry((meeting.communicator, meeting.number))
        else {
            return None;
        };
        let gathering = entry.get_mut();
        if takes && gathering.missing_givers > 0 {
            gathering.waiting.push(rank);
            return None;
        }
        gathering.missing -= 1;
        let latest = gathering.latest;
        if gathering.missing == 0 {
            let first = entry.remove().first;
            self.follow(first);
        }
        Some(latest)
    }
}
