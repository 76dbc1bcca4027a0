//! The state that the ranks of a replay share: messages and collectives in flight, and the queue of runnable ranks.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use netfold_trace::{CollectiveCall, DataFlow, LinkParams, Nanos};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rustc_hash::FxHashMap;

use crate::{MessageCost, Network, StudyError};

/// A rank is paused once this many messages and collectives that it started are in flight, so that the other ranks
/// catch up. This keeps memory from growing with the length of a trace.
const MAX_LEAD: usize = 1024;

/// A receiver, a sender and a channel.
pub type Address = (u32, u32, u64);

struct OpenCollective {
    /// The rank that entered first, whose in-flight count includes this collective.
    first: u32,
    missing_senders: u32,
    yet_to_leave: u32,
    last_start: Nanos,
    waiting: Vec<u32>,
}

pub struct World<'a> {
    pub network: &'a mut dyn Network,
    /// How long a link takes to drain a full send buffer.
    pub buffer: Nanos,
    seed: u64,
    /// The messages in flight, each with the time at which its first bit arrives.
    messages: FxHashMap<Address, VecDeque<(Nanos, MessageCost)>>,
    collectives: FxHashMap<(u64, u64), OpenCollective>,
    /// For each rank, the address that it waits for a message from.
    awaited: Vec<Option<Address>>,
    /// For each rank, how many messages and collectives that it started are in flight.
    in_flight: Vec<usize>,
    is_paused: Vec<bool>,
    ready: VecDeque<u32>,
    total_in_flight: usize,
    pub max_in_flight: usize,
}

impl<'a> World<'a> {
    pub fn new(network: &'a mut dyn Network, ranks: u32, seed: u64) -> Result<Self, StudyError> {
        Ok(Self {
            buffer: network.message(LinkParams::BUFFER, 0.5)?.busy,
            network,
            seed,
            messages: FxHashMap::default(),
            collectives: FxHashMap::default(),
            awaited: vec![None; ranks as usize],
            in_flight: vec![0; ranks as usize],
            is_paused: vec![false; ranks as usize],
            ready: (0..ranks).collect(),
            total_in_flight: 0,
            max_in_flight: 0,
        })
    }

    /// A uniform random value from 0 to 1, which depends only on the seed, `stream` and `number`.
    pub fn random(&self, stream: u64, number: u64) -> f64 {
        let mixed = [stream, number].into_iter().fold(self.seed, |seed, part| {
            SmallRng::seed_from_u64(seed).random::<u64>() ^ part
        });
        SmallRng::seed_from_u64(mixed).random()
    }

    /// The next rank to run. If all ranks are blocked or paused, the paused ranks resume and get further ahead.
    pub fn next_rank(&mut self) -> Option<u32> {
        if self.ready.is_empty() {
            for (rank, is_paused) in (0..).zip(&mut self.is_paused) {
                self.ready.extend(std::mem::take(is_paused).then_some(rank));
            }
        }
        self.ready.pop_front()
    }

    pub fn pause(&mut self, rank: u32) {
        self.is_paused[rank as usize] = true;
    }

    /// Counts a message or a collective that `rank` started. Returns whether the rank should pause.
    fn add_in_flight(&mut self, rank: u32) -> bool {
        self.in_flight[rank as usize] += 1;
        self.total_in_flight += 1;
        self.max_in_flight = self.max_in_flight.max(self.total_in_flight);
        self.in_flight[rank as usize].is_multiple_of(MAX_LEAD)
    }

    fn remove_in_flight(&mut self, rank: u32) {
        self.in_flight[rank as usize] -= 1;
        self.total_in_flight -= 1;
        if self.in_flight[rank as usize] < MAX_LEAD
            && std::mem::take(&mut self.is_paused[rank as usize])
        {
            self.ready.push_back(rank);
        }
    }

    /// Puts a message in flight. Returns whether the sender is far ahead.
    pub fn send(&mut self, address: Address, at: Nanos, cost: MessageCost) -> bool {
        let queue = self.messages.entry(address).or_default();
        queue.push_back((at, cost));
        let awaited = &mut self.awaited[address.0 as usize];
        if awaited.take_if(|awaited| *awaited == address).is_some() {
            self.ready.push_back(address.0);
        }
        self.add_in_flight(address.1)
    }

    /// Takes the message that follows `earlier` others from `address`. If there is none, the receiver runs again after
    /// the next send to `address`.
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
        self.remove_in_flight(address.1);
        message
    }

    /// Enters a collective. `start` is `None` if the rank contributes no data. Returns whether the rank is far ahead.
    pub fn enter(
        &mut self,
        rank: u32,
        call: &CollectiveCall,
        flow: DataFlow,
        start: Option<Nanos>,
    ) -> bool {
        let (key, ranks) = ((call.communicator, call.number), call.ranks);
        let is_ahead = !self.collectives.contains_key(&key) && self.add_in_flight(rank);
        let open = self.collectives.entry(key).or_insert(OpenCollective {
            first: rank,
            missing_senders: u32::from(flow.sends(true))
                + (ranks - 1) * u32::from(flow.sends(false)),
            yet_to_leave: ranks,
            last_start: 0,
            waiting: Vec::new(),
        });
        if let Some(start) = start {
            open.last_start = open.last_start.max(start);
            open.missing_senders = open.missing_senders.saturating_sub(1);
            if open.missing_senders == 0 {
                self.ready.extend(open.waiting.drain(..));
            }
        }
        is_ahead
    }

    /// Leaves a collective, and returns the last contributor's start. If the rank `takes` data and a contributor is
    /// missing, returns `None`, and the rank runs again once all contributors have entered.
    pub fn leave(&mut self, rank: u32, call: &CollectiveCall, takes: bool) -> Option<Nanos> {
        let key = (call.communicator, call.number);
        let Entry::Occupied(mut entry) = self.collectives.entry(key) else {
            return None;
        };
        let open = entry.get_mut();
        if takes && open.missing_senders > 0 {
            open.waiting.push(rank);
            return None;
        }
        open.yet_to_leave -= 1;
        let last_start = open.last_start;
        if open.yet_to_leave == 0 {
            let first = entry.remove().first;
            self.remove_in_flight(first);
        }
        Some(last_start)
    }
}
