//! Works out when messages and collectives would end on the emulated network.
//!
//! The real operations go ahead at once, so the machine's own latency hides within the emulated latency.

mod inbox;
#[allow(unsafe_code)]
pub mod speed_check;

use std::collections::VecDeque;
use std::io;
use std::path::Path;

use netfold_trace::{CollectiveCall, Downlink, LinkParams, Message, Nanos, Uplink};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rustc_hash::FxHashMap;

use self::inbox::{ArrivalNotice, COLLECTIVE, Inbox};

/// Neither Open MPI nor MPICH sends a smaller message by rendezvous.
const MIN_RENDEZVOUS_BYTES: u64 = 4000;

/// A sender and a channel. Messages from one address match receives in order.
pub type Address = (u32, u64);

#[derive(Default)]
struct Channel {
    arrivals: VecDeque<Nanos>,
    /// The numbers of the receives that name this address and have no arrival yet, in order.
    posted: VecDeque<u64>,
}

/// The times of this rank's part in a collective.
pub struct CollectiveTiming {
    /// When the rank's data begins to leave, or 0 if the rank contributes none.
    pub start: Nanos,
    /// When the rank may return, if it receives no data.
    pub released: Nanos,
    /// The time from the last rank's start to the end of the collective.
    pub duration: Nanos,
}

pub struct Emulator {
    links: LinkParams,
    rank: u32,
    /// Every rank's. They are opened at the start, as the program may later have no file descriptor to spare.
    inboxes: Vec<Inbox>,
    /// For each collective, how many ranks have said when they started, and the latest of those times.
    starts: FxHashMap<u64, (usize, Nanos)>,
    channels: FxHashMap<Address, Channel>,
    uplink: Uplink,
    downlink: Downlink,
    rng: SmallRng,
    /// How late the last call returned, if that call only sent. The next send is backdated by this much: MPI blocks the
    /// sender of a large message until it is received, which would let the latency throttle a stream.
    lag: Nanos,
    last_sent_bytes: u64,
}

impl Emulator {
    pub fn new(
        links: LinkParams,
        seed: u64,
        (rank, ranks): (u32, u32),
        folder: &Path,
    ) -> io::Result<Self> {
        Ok(Self {
            links,
            rank,
            inboxes: (0..ranks)
                .map(|rank| Inbox::open(folder, rank))
                .collect::<Result<_, _>>()?,
            starts: FxHashMap::default(),
            channels: FxHashMap::default(),
            uplink: Uplink::default(),
            downlink: Downlink::default(),
            rng: SmallRng::seed_from_u64(seed << 32 ^ u64::from(rank)),
            lag: 0,
            last_sent_bytes: 0,
        })
    }

    pub fn set_lag(&mut self, lag: Nanos) {
        self.lag = if self.last_sent_bytes < MIN_RENDEZVOUS_BYTES {
            0
        } else {
            lag.min(self.links.latency)
        };
    }

    /// Queues data on the uplink. Returns when the data starts to leave, and when the sender may go on.
    fn queue(&mut self, now: Nanos, bytes: u64, busy: Nanos) -> (Nanos, Nanos) {
        self.last_sent_bytes = bytes;
        let start = self.uplink.send(now - self.lag, busy);
        let buffered = (start + busy).saturating_sub(self.links.busy(LinkParams::BUFFER));
        (start, buffered.max(now - self.lag))
    }

    /// Returns when the send completes.
    pub fn send(&mut self, now: Nanos, message: Message, synchronous: bool) -> io::Result<Nanos> {
        if message.peer == self.rank {
            return Ok(now);
        }
        let busy = self.links.busy(message.bytes);
        let delay = self.links.delay(&mut self.rng);
        let (start, released) = self.queue(now, message.bytes, busy);
        self.inboxes[message.peer as usize].put(ArrivalNotice {
            from: self.rank,
            channel: message.channel,
            start: start + delay,
            busy,
        })?;
        Ok(if synchronous {
            start + busy + 2 * delay
        } else {
            released
        })
    }

    pub fn collective(
        &mut self,
        now: Nanos,
        call: &CollectiveCall,
        gives: bool,
    ) -> CollectiveTiming {
        let (duration, busy) = self.links.collective(call, &mut self.rng);
        let (start, released) = if gives {
            self.queue(now, call.bytes, busy)
        } else {
            (0, 0)
        };
        CollectiveTiming {
            start,
            released,
            duration,
        }
    }

    /// Tells `peer` when this rank started the collective that `key` stands for.
    pub fn announce_start(&self, peer: u32, key: u64, start: Nanos) -> io::Result<()> {
        self.inboxes[peer as usize].put(ArrivalNotice {
            from: self.rank,
            channel: key,
            start,
            busy: COLLECTIVE,
        })
    }

    /// The latest start of a collective, once `peers` ranks have announced theirs.
    pub fn take_last_start(&mut self, key: u64, peers: usize) -> Option<Nanos> {
        self.drain_inbox();
        let (announced, latest) = self.starts.get(&key).copied().unwrap_or_default();
        (announced >= peers)
            .then(|| self.starts.remove(&key))
            .map(|_| latest)
    }

    fn channel(&mut self, address: Address) -> &mut Channel {
        self.channels.entry(address).or_default()
    }

    /// Records a receive that names its sender and tag. Each `number` must be greater than the one before.
    pub fn post(&mut self, address: Address, number: u64) {
        self.channel(address).posted.push_back(number);
    }

    pub fn remove_receive(&mut self, address: Address, number: u64) {
        if let Some(channel) = self.channels.get_mut(&address) {
            if let Ok(index) = channel.posted.binary_search(&number) {
                channel.posted.remove(index);
            }
            if channel.posted.is_empty() && channel.arrivals.is_empty() {
                self.channels.remove(&address);
            }
        }
    }

    /// Drains the inbox, and works out when each announced message arrives.
    pub fn drain_inbox(&mut self) {
        while let Some(notice) = self.inboxes[self.rank as usize].take() {
            if notice.busy == COLLECTIVE {
                let (announced, latest) = self.starts.entry(notice.channel).or_default();
                (*announced, *latest) = (*announced + 1, notice.start.max(*latest));
                continue;
            }
            let arrival = self.downlink.receive(notice.start, notice.busy);
            let channel = self.channel((notice.from, notice.channel));
            channel.arrivals.push_back(arrival);
        }
    }

    /// Returns when the message arrives that receive `number` matches. Receives posted earlier match the earlier
    /// messages. With `take`, the message and the receive are removed.
    pub fn arrival(&mut self, address: Address, number: u64, take: bool) -> Nanos {
        self.drain_inbox();
        let channel = self.channels.get_mut(&address);
        let arrival = channel.and_then(|Channel { arrivals, posted }| {
            let index = posted.partition_point(|&earlier| earlier < number);
            if take {
                arrivals.remove(index)
            } else {
                arrivals.get(index).copied()
            }
        });
        if take {
            self.remove_receive(address, number);
        }
        arrival.unwrap_or(0)
    }
}
