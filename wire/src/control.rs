//! Messages between a rank and the controller: JSON, each after its length as a big-endian `u32`.
//! Every request gets one reply.

use serde::{Deserialize, Serialize};

use crate::{Label, Station};

pub const VERSION: u32 = 1;
pub const MAX_MESSAGE: usize = 1 << 20;

/// The window that keeps a link full.
pub const WIDE: u16 = 32;
/// The window of a group whose calls are small, and the least that the controller grants.
pub const NARROW: u16 = 4;

/// The window that a group asks for. Where that does not fit, it gets the widest that does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Width {
    Narrow,
    /// Wide, if that leaves half of each card's slots to others.
    Spare,
    Wide,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub enum Request {
    /// The first request on a connection.
    Hello {
        version: u32,
        host: String,
    },
    /// Sets up a group with a member on each of `hosts`. The connection holds the group until it releases it or closes.
    Open {
        hosts: Vec<u32>,
        width: Width,
    },
    /// Takes a member's seat in a group, and holds the group likewise.
    Join {
        group: u64,
        member: u32,
    },
    Release {
        group: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "reply", rename_all = "snake_case")]
pub enum Reply {
    Welcome {
        host: u32,
    },
    Opened {
        group: u64,
    },
    Joined(Seat),
    Released,
    /// The cards have no room for the group.
    NoRoom {
        message: String,
    },
    Refused {
        message: String,
    },
}

/// All that one member needs to take part in a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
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
