//! Works out when messages and collectives would end on the emulated network.
//!
//! The real ones go ahead at once, so the machine's own latency hides within the emulated one.

mod inbox;
#[allow(unsafe_code)]
pub mod last_entry;
#[allow(unsafe_code)]
pub mod reach;

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;

use netfold_trace::{CollectiveCall, Downlink, LinkParams, Message, Nanos, Uplink};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rustc_hash::FxHashMap;

use self::inbox::{Inbox, Stamp};

/// Neither MPI sends a smaller message by rendezvous.
const LARGE: u64 = 4000;

/// A sender and a channel. Its messages match receives in order.
pub type Address = (u32, u64);

#[derive(Default)]
struct Channel {
    arrivals: VecDeque<Nanos>,
    /// The numbers of the receives that name it and have no arrival yet, in order.
    posted: VecDeque<u64>,
}

/// This rank's part in a collective.
pub struct Part {
    /// When its data begins to leave, or 0 if it gives none.
    pub start: Nanos,
    /// When it may return, if it takes nothing.
    pub released: Nanos,
    /// From the latest start to the end.
    pub time: Nanos,
}

pub struct Emulator {
    links: LinkParams,
    rank: u32,
    folder: PathBuf,
    own: Inbox,
    others: FxHashMap<u32, Inbox>,
    channels: FxHashMap<Address, Channel>,
    outlet: Uplink,
    inlet: Downlink,
    rng: SmallRng,
    /// How late the last call returned, if it only sent. A large message holds its real sender
    /// until it is received, and that would let the latency throttle a stream.
    lag: Nanos,
    last_sent: u64,
}

impl Emulator {
    pub fn new(links: LinkParams, seed: u64, rank: u32, folder: PathBuf) -> io::Result<Self> {
        Ok(Self {
            links,
            rank,
            own: Inbox::open(&folder, rank)?,
            folder,
            others: FxHashMap::default(),
            channels: FxHashMap::default(),
            outlet: Uplink::default(),
            inlet: Downlink::default(),
            rng: SmallRng::seed_from_u64(seed << 32 ^ u64::from(rank)),
            lag: 0,
            last_sent: 0,
        })
    }

    pub fn set_lag(&mut self, lag: Nanos) {
        self.lag = if self.last_sent < LARGE {
            0
        } else {
            lag.min(self.links.latency)
        };
    }

    /// When the data starts to leave, and when the sender may go on.
    fn queue(&mut self, now: Nanos, bytes: u64, busy: Nanos) -> (Nanos, Nanos) {
        self.last_sent = bytes;
        let start = self.outlet.send(now - self.lag, busy);
        (
            start,
            (start + busy)
                .saturating_sub(self.links.busy(LinkParams::BUFFER))
                .max(now - self.lag),
        )
    }

    /// Returns when the send completes.
    pub fn send(&mut self, now: Nanos, message: Message, synchronous: bool) -> io::Result<Nanos> {
        let Message {
            peer,
            channel,
            bytes,
        } = message;
        if peer == self.rank {
            return Ok(now);
        }
        let (busy, delay) = (self.links.busy(bytes), self.links.delay(&mut self.rng));
        let (start, released) = self.queue(now, bytes, busy);
        let inbox = match self.others.get(&peer) {
            Some(&inbox) => inbox,
            None => *self
                .others
                .entry(peer)
                .or_insert(Inbox::open(&self.folder, peer)?),
        };
        inbox.put(Stamp {
            from: self.rank,
            channel,
            start: start + delay,
            busy,
        })?;
        Ok(if synchronous {
            start + busy + 2 * delay
        } else {
            released
        })
    }

    pub fn collective(&mut self, now: Nanos, meeting: &CollectiveCall, gives: bool) -> Part {
        let (time, busy) = self.links.collective(meeting, &mut self.rng);
        let (start, released) = if gives {
            self.queue(now, meeting.bytes, busy)
        } else {
            (0, 0)
        };
        Part {
            start,
            released,
            time,
        }
    }

    /// Notes a receive that names its sender and tag. Numbers rise.
    pub fn post(&mut self, address: Address, number: u64) {
        self.channels
            .entry(address)
            .or_default()
            .posted
            .push_back(number);
    }

    pub fn withdraw(&mut self, address: Address, number: u64) {
        if let Some(channel) = self.channels.get_mut(&address) {
            if let Ok(place) = channel.posted.binary_search(&number) {
                channel.posted.remove(place);
            }
            if channel.posted.is_empty() && channel.arrivals.is_empty() {
                self.channels.remove(&address);
            }
        }
    }

    pub fn collect(&mut self) {
        while let Some(Stamp {
            from,
            channel,
            start,
            busy,
        }) = self.own.take()
        {
            let arrival = self.inlet.receive(start, busy);
            self.channels
                .entry((from, channel))
                .or_default()
                .arrivals
                .push_back(arrival);
        }
    }

    /// When the message arrives that the receive of this number matches. Those that were posted
    /// before it have matched the messages before. With `take`, it is asked for no more.
    pub fn arrival(&mut self, address: Address, number: u64, take: bool) -> Nanos {
        self.collect();
        let arrival = self
            .channels
            .get_mut(&address)
            .and_then(|Channel { arrivals, posted }| {
                let place = posted.partition_point(|&earlier| earlier < number);
                if take {
                    arrivals.remove(place)
                } else {
                    arrivals.get(place).copied()
                }
            });
        if take {
            self.withdraw(address, number);
        }
        arrival.unwrap_or(0)
    }
}
