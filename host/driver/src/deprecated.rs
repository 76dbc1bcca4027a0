//! Paths of earlier releases, which programs written against them still use.

use std::ops::Range;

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
#[deprecated(note = "renamed to `is_worth_offloading`")]
pub use crate::is_worth_offloading as gains;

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
