//! Messages to the controller, after the [handshake](crate::handshake).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use crate::deprecated::in_control::*;
use crate::{Label, Station};

pub const PORT: u16 = 20038;

/// The window that keeps a link full, unless the round trip is long.
pub const WIDE_WINDOW: u16 = 32;
/// The largest window for a long round trip. A cell then takes half of its card's slots.
pub const MAX_WINDOW: u16 = 128;
/// The window of a group whose calls are small, and the least that the controller grants.
pub const NARROW_WINDOW: u16 = 4;

/// The window that a group asks for. Where that does not fit, it gets the widest that does.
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
    /// Those of the members before it, and its own.
    Inclusive,
    /// Those of the members before it.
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
    /// Sets up a group with a member on each of `hosts`. The connection holds the group until it
    /// releases it or closes.
    Open {
        hosts: Vec<u32>,
        #[serde(default)]
        fold: FoldScope,
        width: WindowWidth,
        /// The number of the communicator's call that needs it, from 1. It may take the room of
        /// resting groups whose communicators have made no more.
        #[serde(default)]
        call: u64,
    },
    /// Takes a member's seat in a group, and holds the group likewise.
    Join {
        group: u64,
        member: u32,
    },
    /// The connection has finished every call up to this one, and will claim the group before the
    /// next. A group **rests** while all its holders have finished the last call that any claimed.
    Rest {
        group: u64,
        call: u64,
    },
    Claim {
        group: u64,
        call: u64,
    },
    /// Holds a group again, after the connection that joined it has broken.
    Hold {
        group: u64,
        sender: Label,
    },
    /// A member has no result for a round, and asks why. It asks again at least once a second.
    Stalled {
        group: u64,
        sender: Label,
        round: u32,
        /// It will print the findings if they are news.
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
    Rested,
    /// If its room was taken, every holder hears so for the same call.
    Claimed {
        held: bool,
    },
    Found {
        findings: Vec<StallCause>,
        /// No member of the group has printed one of them yet.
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
    /// The host that it is about, if it is about one.
    pub host: Option<u32>,
    pub message: String,
    /// Something is broken: no late rank will mend it.
    pub fault: bool,
}

/// All that one member needs to take part in a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MemberConfig {
    pub group: u64,
    pub station: Station,
    /// What the member's frames say they come from.
    pub sender: Label,
    /// The sender of the member's results.
    pub result: Label,
    pub window: u16,
    /// The most cards between a member and its result.
    pub hops: u16,
    pub first_round: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostInfo {
    /// What stands for the host in [`Request::Open`].
    pub number: u32,
    pub interface: Option<String>,
    pub send_gap_ns: u64,
}

/// It has no group's key in it, since a key lets its holder join.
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
    /// Empty where there is an `error`.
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
