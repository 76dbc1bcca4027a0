//! The messages by which jobs share the cards, beside those of [`control`](crate::control) on the same connection.
//!
//! All ranks of a group must stop using it at the same call. So the controller sends each a [`Notice::Evicted`] before
//! it touches the group's rules, and only while it has read all that they have sent. A rank that has no such notice may
//! therefore go on when the controller does not reply, once it has sent a `Hold`. The exception is a group whose ranks
//! have all stayed away from a restarted controller: it is evicted with no notice, as its job is most likely dead.

use serde::{Deserialize, Serialize};

use crate::control::{GroupStatus, Status};

/// Whose a group is, as the job itself says.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// A random number that all ranks of the job share.
    pub id: u64,
    pub user: String,
    pub job: String,
    pub program: String,
}

/// What a group's first rank reports of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// How many connections hold the group.
    pub ranks: usize,
    /// The group serves a persistent call, which cannot do without it.
    pub is_persistent: bool,
    pub calls: u64,
    /// The sum of the calls' vectors.
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobRequest {
    /// From now on the connection gets [`Notice`]s, and its `Open` may get [`JobReply::Later`].
    Introduce {
        owner: Owner,
    },
    Report {
        group: u64,
        age_seconds: u64,
        usage: Usage,
    },
    /// As `Rest`, for a group that has made too many calls for its own job to evict it.
    Idle {
        group: u64,
        call: u64,
    },
    /// Answers a [`Notice::Recall`]: `call` is the latest that the rank has begun, and it will `Claim` each later one.
    Yield {
        group: u64,
        call: u64,
    },
    Survey,
    /// As `Release`. `call` is the latest that the rank has begun, which a root may have finished before the other ranks
    /// come to it, so the group must last until they have.
    Leave {
        group: u64,
        call: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "reply", rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobReply {
    Noted,
    /// The controller is making room: send the `Open` again in a moment.
    Later,
    Survey(Survey),
}

/// What the controller sends unasked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "notice", rename_all = "snake_case")]
pub enum Notice {
    /// The controller wants the group back, and awaits a [`JobRequest::Yield`].
    Recall { group: u64 },
    /// No call after `last_call` may use the group.
    Evicted { group: u64, last_call: u64 },
}

/// The [`Status`], and more of each of its groups, in the same order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    pub status: Status,
    pub accounts: Vec<Account>,
}

/// The names are empty in a group whose job has not said whose it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    pub user: String,
    pub job: String,
    pub program: String,
    pub age_seconds: u64,
    pub calls: u64,
    pub bytes: u64,
}

impl Survey {
    pub fn groups(&self) -> impl Iterator<Item = (&GroupStatus, &Account)> {
        self.status.groups.iter().zip(&self.accounts)
    }
}
