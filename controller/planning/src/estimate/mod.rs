//! The closed-form estimate of a call's time, for whatever must answer in microseconds.
//!
//! The timed simulator is the authority, and a test holds [`Estimate`] near it. [`floor`] is the same
//! trip through cards that take no time, and [`host_time`] is the time without cards.

mod group;
mod host;
mod shared_ports;
mod slow_links;
mod table;
mod tuning;

use std::time::Duration;

use netfold_wire::Collective::{self, *};
use netfold_wire::control::{FoldScope, MAX_WINDOW, WIDE_WINDOW};
use netfold_wire::frame::{BEAT, MAX_PAYLOAD, frame_len, payload_for};

pub use self::host::host_time;
use self::shared_ports::{FrameTimes, SharedPorts};
use self::slow_links::SlowLinks;
pub use self::tuning::{Measurement, Tuning, TuningError};
use crate::conditions::{Conditions, DRIVER_COST, Picos};

/// The frame that the floor and the baseline use. netfold's own has 6 more bytes of overhead and up
/// to 32 more of payload, and is padded; it is never the more efficient.
pub const PAYLOAD: usize = 1408;
const HEADERS: usize = 64;

#[inline]
pub fn frames(bytes: usize) -> usize {
    bytes.div_ceil(PAYLOAD).max(1)
}

/// How long a message takes up a link.
#[inline]
pub fn on_wire(conditions: &Conditions, bytes: usize) -> Picos {
    conditions.on_wire(bytes + frames(bytes) * HEADERS, frames(bytes))
}

/// The time until the last of some frames is received, where they take `all` on a link and the first takes `first`.
fn trip(conditions: &Conditions, hops: usize, first: Picos, all: Picos) -> Picos {
    let host = conditions.cost(1) + conditions.host_to_wire;
    2 * host + conditions.cable + all + hops as u64 * (conditions.mac + conditions.cable + first)
}

/// A message's trip in full frames from one host to another, across cards that take no time.
pub fn floor(conditions: &Conditions, cards: usize, bytes: usize) -> Picos {
    let first = on_wire(conditions, bytes.min(PAYLOAD));
    trip(conditions, cards, first, on_wire(conditions, bytes))
}

/// From the last beat of a cell's inputs to the first beat of its result.
const FOLD_CYCLES: u64 = 45;

/// From the last beat of a frame to the first beat of its forwarded copy, and what each rule adds to a frame's beats.
const FORWARD_CYCLES: u64 = 14;
/// Fitted to the simulator: a scan's round takes this share of its time on the busiest link plus its time in the busiest
/// card. Once more than `MAX_BACKLOG` beats wait for a link, cards drop frames, and repairs slow the call several times.
const SCAN_PERCENT: u64 = 90;
const MAX_BACKLOG: u64 = 1000;
const REPAIR_FACTOR: u64 = 3;

/// What a call's data meets on its way through the cards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path {
    /// The most cards and switches that the data crosses.
    pub hops: u16,
    /// How many of those are cards, and how many folds the data goes through.
    pub cards: u16,
    pub folds: u16,
    /// The most frames of one round that carry a payload over one link.
    pub busiest_link: u64,
    /// The most times in one round that one card copies frames from one source to cells or to ports.
    pub busiest_card: u64,
}

/// One group's calls, with all members entering together and the first member as the root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Estimate {
    pub conditions: Conditions,
    /// See [`DRIVER_COST`].
    pub driver_cost: Picos,
    pub members: usize,
    pub window: u16,
    /// Whether the window is narrower than on empty cards, where `netfold tune` measures.
    pub is_squeezed: bool,
    /// The way from every member to every member.
    pub all: Path,
    pub from_root: Path,
    pub to_root: Path,
    /// The most cards and switches between a member and the cell of its result.
    pub result_hops: u16,
    /// The way of the root's direct copies, if the group has one. A lone call uses it if it fits one frame.
    pub direct: Option<Path>,
    shared_ports: Option<SharedPorts>,
    slow_links: SlowLinks,
    /// The time of a mean round on the busiest link, as a share of what the paths give. They are of one stripe, and of equal links.
    load_percent: u64,
}

impl Estimate {
    /// Under the reference conditions, with a wide window, where all data takes one path.
    pub fn new(members: usize, path: Path) -> Self {
        Self {
            conditions: Conditions::default(),
            driver_cost: DRIVER_COST,
            members,
            window: WIDE_WINDOW,
            is_squeezed: false,
            all: path,
            from_root: path,
            to_root: path,
            result_hops: 0,
            direct: None,
            shared_ports: None,
            slow_links: SlowLinks::default(),
            load_percent: 100,
        }
    }

    /// The time of a call whose whole vector has `bytes` bytes.
    pub fn time(&self, collective: Collective, bytes: usize) -> Picos {
        let payload = payload_for(bytes, self.all.hops, self.window);
        self.time_and_period(collective, bytes, payload).0
    }

    /// How often the links, the cards and the window let calls follow each other in a loop, whose frames are full.
    pub fn period(&self, collective: Collective, bytes: usize) -> Picos {
        self.time_and_period(collective, bytes, MAX_PAYLOAD).1
    }

    fn time_and_period(
        &self,
        collective: Collective,
        bytes: usize,
        payload: usize,
    ) -> (Picos, Picos) {
        let direct = self.direct.filter(|_| bytes <= payload);
        // The rounds of a gather carry each block once, so most of the frames that share a link are empty.
        let (path, is_sparse) = match collective {
            Bcast | Scatter => (direct.unwrap_or(self.from_root), false),
            Reduce | Gather => (self.to_root, collective == Gather),
            _ => (self.all, matches!(collective, Allgather | Alltoall)),
        };
        let conditions = &self.conditions;
        let (later, payload) = (bytes.saturating_sub(1) / payload, payload.min(bytes));
        let [first, last, empty] = [payload, bytes - later * payload, 0]
            .map(|payload| conditions.on_wire(frame_len(payload), 1));
        let driver = self.driver_cost * payload as u64 / MAX_PAYLOAD as u64;
        let beats = (payload / BEAT) as u64 * conditions.period();
        let (fold, copy) = (
            FOLD_CYCLES * conditions.period(),
            FORWARD_CYCLES * conditions.period(),
        );

        let latency = |path: Path, frame| {
            let forwards = u64::from(path.cards.saturating_sub(path.folds));
            trip(conditions, path.hops.into(), frame, 0)
                + u64::from(path.folds) * fold
                + forwards * copy
                + self.slow_links.latency(conditions, frame)
        };
        let mut round_trip = latency(path, first) + u64::from(path.cards.max(path.folds)) * beats;
        if matches!(collective, Bcast | Scatter) && direct.is_none() {
            // The root's payload waits in the last cell for the other members' empty frames.
            let down = u64::from(self.result_hops) * (first - empty) + beats;
            round_trip = round_trip.max(latency(self.all, empty) + down);
        }
        let card = path.busiest_card * (beats + copy);
        let queued = card.saturating_sub(u64::from(path.folds) * (beats + fold));
        // Inputs that share a link come from different depths, so about a third of them have passed when the last comes.
        // The root of a Reduce or a Gather puts no payload on its own link.
        let sharing = path.busiest_link - u64::from(matches!(collective, Reduce | Gather));
        let last_frames = (2 * sharing).div_ceil(3);
        // Over many stripes, the pace below counts those frames already.
        let counted = if self.load_percent < 100 {
            later as u64 / 2
        } else {
            0
        };
        let last_frames = last_frames.saturating_sub(counted).max(1);
        let is_scan = collective.fold() != FoldScope::All;
        let shared = self.shared_ports.filter(|_| path.folds > 0);
        let shared_round = |shared: SharedPorts, full, is_last: bool| {
            let period = conditions.period();
            let times = FrameTimes {
                full,
                empty,
                beats,
                period,
            };
            let inputs = shared.round_time(collective, later + 1, path.folds, times);
            let results = shared.result_time(collective, full);
            match is_scan {
                true => inputs + card + results,
                false => inputs + if is_last { 0 } else { results },
            }
        };
        round_trip += 2 * driver
            + shared.map_or(last * last_frames + queued, |shared| {
                shared_round(shared, last, true)
            });

        // Rounds follow each other as fast as the busiest link, the busiest card or a host can take them.
        let payloads = if is_sparse {
            self.from_root.busiest_link
        } else {
            path.busiest_link
        };
        let empties = self.all.busiest_link.saturating_sub(payloads) * u64::from(path.folds > 0);
        let host = conditions.frame_cost + driver;
        let link = payloads * first + empties * empty;
        let busiest = shared.map_or(link.max(card), |shared| shared_round(shared, first, false));
        let mut pace = (busiest * self.load_percent / 100)
            .max(busiest.min(first))
            .max(host);
        if is_scan && shared.is_none() {
            // A scan's frames share links and cells, so each that waits for one holds up those behind it.
            pace = pace.max((link + card) * SCAN_PERCENT / 100);
            let backlog = later.min(self.window.into()) as u64
                * (path.busiest_link - 1)
                * (payload / BEAT) as u64;
            pace *= if backlog > MAX_BACKLOG {
                REPAIR_FACTOR
            } else {
                1
            };
        }
        let (later, window) = (later as u64, u64::from(self.window));
        // With many members on a card, a host's frames wait for the slowest of their batches.
        let batches = shared.map_or(0, |_| conditions.call_cost + window / 2 * host);
        let turn = round_trip + conditions.call_cost + batches;
        let stalls = later / window * turn.saturating_sub(window * pace);
        // In a Gather, the rounds of the root's own block have no payload.
        let pace = pace - pace * u64::from(collective == Gather) / self.members.max(2) as u64;
        let core = 2 * (later + 1) * host + 3 * conditions.call_cost;
        let time = (round_trip + self.receiving(later, pace, host) + stalls).max(core);
        (
            time,
            later * pace.max(turn / window) + (pace * last / first).max(turn / window),
        )
    }

    /// From the first result's receive call until a host has `later` more results, which come one in each `pace`.
    /// Each call takes the results that had come when it began.
    fn receiving(&self, later: u64, pace: Picos, cost_each: Picos) -> Picos {
        let (tail, call) = (later.min(WIDE_WINDOW.into()), self.conditions.call_cost);
        let (mut clock, mut taken) = (call + cost_each, 0);
        while taken < tail {
            clock = clock.max((taken + 1) * pace);
            let arrived = (clock / pace.max(1)).clamp(taken + 1, tail);
            (clock, taken) = (clock + call + (arrived - taken) * cost_each, arrived);
        }
        (later - tail) * pace + clock - (call + cost_each)
    }

    /// The window that keeps the busiest link full. `round_trip` is the time of a Barrier on the
    /// fabric, which counts where it is longer than the estimate.
    pub fn window(&self, round_trip: Duration) -> u16 {
        /// A result waits for the host to end its batch, and the next round for the rest of its own.
        const BATCHES: Picos = 21_500_000;
        let given = crate::conditions::picos(round_trip.min(Duration::from_secs(1)));
        let frame = self.conditions.on_wire(frame_len(MAX_PAYLOAD), 1);
        let full =
            given.max(self.time(Barrier, 0)) + (u64::from(self.all.hops) + 1) * frame + BATCHES;
        let rounds = (100 * full).div_ceil(frame * self.all.busiest_link * self.load_percent);
        rounds
            .next_power_of_two()
            .clamp(WIDE_WINDOW.into(), MAX_WINDOW.into()) as u16
    }
}
