//! Paths of earlier releases, which programs written against them still use.

#![allow(deprecated)]

use std::ops::Range;
use std::time::Duration;

use netfold_wire::control::FoldScope;
use netfold_wire::tally::Call;
use netfold_wire::{Element, Frame, Op};

use crate::{CallSpec, ControlClient, ControlError, Mismatch};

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

#[deprecated(note = "`CallSpec` has 16-bit floats too")]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    pub op: Op,
    pub element: Element,
    pub fold: FoldScope,
    pub root: Option<usize>,
    pub bytes: usize,
    pub gives: Range<usize>,
    pub takes: Range<usize>,
}

impl Share {
    fn of(spec: CallSpec) -> Self {
        Self {
            op: spec.op,
            element: Element::ALL[spec.element as usize],
            fold: spec.fold,
            root: spec.root,
            bytes: spec.bytes,
            gives: spec.gives,
            takes: spec.takes,
        }
    }

    pub fn barrier() -> Self {
        Self::of(CallSpec::barrier())
    }

    pub fn spread(root: usize, bytes: usize, takes: Option<Range<usize>>) -> Self {
        Self::of(CallSpec::broadcast(root, bytes, takes))
    }

    pub fn fold(op: Op, element: Element, bytes: usize, takes: Range<usize>) -> Self {
        Self::of(CallSpec::fold(op, element.into(), bytes, takes))
    }

    pub fn prefix(op: Op, element: Element, bytes: usize, fold: FoldScope, is_first: bool) -> Self {
        Self::of(CallSpec::prefix(op, element.into(), bytes, fold, is_first))
    }

    pub fn gather(bytes: usize, gives: Range<usize>, takes_all: bool) -> Self {
        Self::of(CallSpec::gather(bytes, gives, takes_all))
    }
}

impl From<Share> for CallSpec {
    fn from(share: Share) -> Self {
        Self {
            op: share.op,
            element: share.element.into(),
            fold: share.fold,
            root: share.root,
            bytes: share.bytes,
            gives: share.gives,
            takes: share.takes,
        }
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

    #[deprecated(note = "use `poll_frame`")]
    pub fn poll_transmit<'a>(
        &'a mut self,
        now: Duration,
        call: &'a crate::Call,
    ) -> Option<Frame<'a>> {
        let frame = self.poll_frame(now, call)?.try_into();
        Some(frame.expect("a call of 16-bit floats needs `poll_frame`"))
    }

    #[deprecated(note = "use `handle_result`")]
    pub fn handle_frame(
        &mut self,
        now: Duration,
        frame: &Frame,
        call: &mut crate::Call,
    ) -> Result<bool, Mismatch> {
        self.handle_result(now, &(*frame).into(), call)
    }
}

impl crate::WindowDemand {
    #[deprecated(note = "use `record`")]
    pub fn note(&mut self, share: &Share) {
        self.record(&share.clone().into());
    }
}

pub(crate) mod in_variable {
    #[deprecated(note = "renamed to `CLEANUP_FOLDER`")]
    pub const LITTER: &str = crate::variable::CLEANUP_FOLDER;
}
