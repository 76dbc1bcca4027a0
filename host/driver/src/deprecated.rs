//! Paths of earlier releases, which programs written against them still use.

#![allow(deprecated)]

use std::ops::Range;

use netfold_wire::tally::Call;

use crate::{CallSpec, ControlClient, ControlError};
#[deprecated(note = "renamed to `CallSpec`")]
pub type Share = crate::CallSpec;
#[deprecated(note = "renamed to `CallData`")]
pub use crate::CallData as Data;
#[deprecated(note = "renamed to `WaitPolicy`")]
pub type Patience<'a> = crate::WaitPolicy<'a>;
#[deprecated(note = "renamed to `WaitStatus`")]
pub type Waiting = crate::WaitStatus;
#[deprecated(note = "renamed to `WindowDemand`")]
pub type Demand = crate::WindowDemand;
#[deprecated(note = "renamed to `RetryTiming`")]
pub type Timing = crate::RetryTiming;
#[deprecated(note = "renamed to `RankLayout`")]
pub type Layout = crate::RankLayout;
#[deprecated(note = "renamed to `HostRole`")]
pub use crate::HostRole as Role;
#[deprecated(note = "renamed to `OffloadPolicy`")]
pub type Policy = crate::OffloadPolicy;
#[deprecated(note = "renamed to `ControlClient`")]
pub type Control = crate::ControlClient;

/// Whether a call of `bytes` in all gains on a tree of cards.
#[deprecated(note = "each group has its own `netfold_wire::control::OffloadTable`")]
pub fn gains(call: Call, hosts: usize, bytes: usize) -> bool {
    /// From a number of hosts upwards: the largest block of a Gather, block of the like of an Allgather, whole Alltoall
    /// and scan.
    const LIMITS: [(usize, [usize; 4]); 9] = [
        (3, [256, 384, 1 << 10, 512]),
        (5, [32, 512, 3 << 10, 512]),
        (8, [32, 512, 6 << 10, 512]),
        (13, [8, 512, 8 << 10, 512]),
        (16, [16, 512, 8 << 10, 512]),
        (32, [32, 512, 12 << 10, 512]),
        (109, [16, 256, 12 << 10, 128]),
        (201, [8, 128, 12 << 10, 32]),
        (326, [8, 128, 12 << 10, 0]),
    ];

    use Call::*;
    let row = LIMITS.iter().rfind(|row| row.0 <= hosts);
    let [gather, block, exchange, scan] = row.map_or([0; 4], |row| row.1);
    match call {
        Gather => bytes <= gather * hosts,
        Scatter | Allgather | Allgatherv | ReduceScatter | ReduceScatterBlock => {
            bytes <= block * hosts
        }
        Alltoall => bytes <= exchange,
        Scan | Exscan => bytes <= scan,
        _ => true,
    }
}

impl CallSpec {
    #[deprecated(note = "renamed to `broadcast`")]
    pub fn spread(root: usize, bytes: usize, takes: Option<Range<usize>>) -> Self {
        Self::broadcast(root, bytes, takes)
    }
}

impl ControlClient {
    #[deprecated(note = "renamed to `pin`")]
    pub fn claim(&mut self, group: u64, call: u64) -> Result<bool, ControlError> {
        self.pin(group, call)
    }

    #[deprecated(note = "renamed to `unpin`")]
    pub fn rest(&mut self, group: u64, call: u64) -> Result<(), ControlError> {
        self.unpin(group, call)
    }
}

impl crate::Engine {
    #[deprecated(note = "renamed to `config`")]
    pub fn seat(&self) -> &netfold_wire::control::MemberConfig {
        self.config()
    }
}

pub(crate) mod in_variable {
    #[deprecated(note = "renamed to `CLEANUP_FOLDER`")]
    pub const LITTER: &str = crate::variable::CLEANUP_FOLDER;
}
