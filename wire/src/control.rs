//! Messages to the controller, after the [handshake](crate::handshake).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use crate::deprecated::in_control::*;
pub use crate::offload_table::OffloadTable;
use crate::{Label, Station};

pub const PORT: u16 = 20038;

/// The window that keeps a link full, unless the round trip is long.
pub const WIDE_WINDOW: u16 = 32;
/// The largest window for a long round trip. A cell then takes half of its card's slots.
pub const MAX_WINDOW: u16 = 128;
/// The window of a group whose calls are small. Only hosts on a switch may get less.
pub const NARROW_WINDOW: u16 = 4;

/// From its call with this number on, a communicator keeps its group pinned.
pub const PINNED_FROM_CALL: u64 = 16;
/// A group may serve several communicators in turn. Each numbers its calls on from a multiple of this.
const CALL_NUMBER_STEP: u64 = 2 * PINNED_FROM_CALL;

/// The number with which a group is unpinned once its communicator has been freed after `call`. Any other group may
/// then evict it. The next communicator's numbers follow.
pub const fn freed_after(call: u64) -> u64 {
    call | (CALL_NUMBER_STEP - 1)
}

/// How many calls the communicator has made, of a group that was unpinned with the number `call`. `None` if it is freed.
pub fn calls_made(call: u64) -> Option<u64> {
    (call != freed_after(call)).then_some(call % CALL_NUMBER_STEP)
}

/// The window that a group asks for. If that window does not fit, the group gets the widest that does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WindowWidth {
    #[default]
    Narrow,
    /// Wide, if that leaves half of each card's slots to others.
    Spare,
    Wide,
}

/// Whose inputs a member's results hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FoldScope {
    #[default]
    All,
    /// The inputs of all earlier members, and the member's own, as in a Scan.
    Inclusive,
    /// The inputs of all earlier members, as in an Exscan.
    Exclusive,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub enum Request {
    /// Asks what the topology says of a host.
    Host {
        name: String,
    },
    Status,
    /// Sets up a group with a member on each of `hosts`. The connection holds the group until it sends
    /// `Release` or closes.
    Open {
        hosts: Vec<u32>,
        #[serde(default)]
        fold: FoldScope,
        width: WindowWidth,
        /// The number, from 1, of the communicator's call that needs the group. The new group may evict
        /// unpinned groups whose communicators have made no more calls than this.
        #[serde(default)]
        call: u64,
    },
    /// Asks for a member's [`MemberConfig`], and holds the group as `Open` does.
    Join {
        group: u64,
        member: u32,
    },
    /// Unpins the group: the connection has finished every call up to `call`, owes no round, and will pin the group
    /// before the next call. A group can be evicted while all its holders have unpinned it after the same call.
    Rest {
        group: u64,
        call: u64,
    },
    /// Pins the group, so that it is not evicted during `call`.
    Claim {
        group: u64,
        call: u64,
    },
    /// Holds a group again, after the connection that joined it has broken.
    Hold {
        group: u64,
        sender: Label,
    },
    /// A member has no result for a round, and asks why. A stalled member asks at least once a second.
    Stalled {
        group: u64,
        /// The member's label in that round.
        sender: Label,
        round: u32,
        /// Whether the member will print the causes, if the reply says that they are `news`.
        telling: bool,
    },
    Release {
        group: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "reply", rename_all = "snake_case")]
pub enum Reply {
    Host(HostInfo),
    Status(Status),
    Opened {
        group: u64,
    },
    Joined(MemberConfig),
    Held,
    /// The reply to [`Request::Rest`]: the group is unpinned.
    Rested,
    /// `held` is false if the group was evicted. Every holder learns of an eviction at the same call.
    Claimed {
        held: bool,
    },
    Found {
        findings: Vec<StallCause>,
        /// At least one of the causes has not yet been printed by any member of the group.
        news: bool,
    },
    Released,
    /// The cards have no room for the group.
    NoRoom {
        message: String,
    },
    Refused {
        message: String,
    },
}

/// The search for the causes of a stall ends at about this many.
pub const MAX_STALL_CAUSES: usize = 16;

/// One cause of a stall.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StallCause {
    /// The host that the cause concerns, if any.
    pub host: Option<u32>,
    pub message: String,
    /// Something is broken, so the stall will not end when a late rank arrives.
    pub fault: bool,
}

/// All that one member needs to take part in a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MemberConfig {
    pub group: u64,
    pub station: Station,
    /// The label that the member's frames carry as their sender.
    pub sender: Label,
    /// The sender of the member's results.
    pub result: Label,
    pub window: u16,
    /// The most cards between a member and its result.
    pub hops: u16,
    pub first_round: u32,
}

/// What all members of a group are told alike. It comes with [`Reply::Joined`], under the key `details`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GroupDetails {
    /// Whether the group's rules carry [direct copies](crate::Header::direct_copy).
    pub has_direct_path: bool,
    pub table: OffloadTable,
    /// Other groups have left this one a narrower window than it asked for, and `table` is for that window.
    pub is_squeezed: bool,
    /// Each member's [unicast](Label::unicast) label, if the hosts are on a plain switch.
    pub senders: Vec<Label>,
    /// If the rounds take several stripes in turn, each member's label in each stripe, by stripe.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stripes: Vec<Vec<Label>>,
}

/// The labels that one member's rounds take in turn.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StripeLabels {
    labels: Vec<Label>,
    first_round: u32,
}

impl StripeLabels {
    pub fn new(config: &MemberConfig, details: &GroupDetails) -> Self {
        let first = details.stripes.first();
        let member = first.and_then(|first| first.iter().position(|&label| label == config.sender));
        let later = details.stripes.iter().skip(1);
        let later = later.filter_map(|stripe| stripe.get(member?).copied());
        Self {
            labels: [config.sender].into_iter().chain(later).collect(),
            first_round: config.first_round,
        }
    }

    pub fn count(&self) -> usize {
        self.labels.len()
    }

    /// The label of the first stripe, by which the controller knows the member.
    pub fn first(&self) -> Label {
        self.labels[0]
    }

    /// The label of a round, which is numbered as in its frames.
    #[inline]
    pub fn of_round(&self, round: u32) -> Label {
        self.labels[(round.wrapping_sub(self.first_round) % self.labels.len() as u32) as usize]
    }
}

/// A reply as it is sent.
#[derive(Serialize, Deserialize)]
pub struct Envelope<R> {
    #[serde(flatten)]
    pub reply: R,
    pub details: Option<GroupDetails>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostInfo {
    /// The number that identifies the host in [`Request::Open`].
    pub number: u32,
    pub interface: Option<String>,
    pub send_gap_ns: u64,
}

/// The state of the fabric. Group keys are left out, since anyone who has a key can join its group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub simulated: bool,
    pub cards: Vec<CardStatus>,
    pub groups: Vec<GroupStatus>,
    /// The ends of each link that is down.
    #[serde(default)]
    pub down: Vec<[String; 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CardStatus {
    pub name: String,
    pub free_slots: usize,
    pub free_rules: usize,
    /// Empty if `error` is set.
    pub counters: BTreeMap<String, u32>,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupStatus {
    /// The host of each member.
    pub hosts: Vec<String>,
    pub window: u16,
    #[serde(default)]
    pub algorithm: String,
}
