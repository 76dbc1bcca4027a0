//! Which of a communicator's calls go to the cards, and when it sets a group up. The plugin and the simulator of
//! programs both choose here, each with its own kind of group.
//!
//! Every choice depends only on what the ranks have agreed and on their sequence of calls, so all ranks choose alike.

mod advance;
mod lease;

use netfold_wire::Collective;
use netfold_wire::calls::Reason;
use netfold_wire::control::{FoldScope, OffloadTable, WindowWidth};

pub use self::advance::AdvanceGroups;
pub use self::lease::{GroupInfo, GroupLease};
use crate::{CallSpec, OffloadPolicy, RankLayout};

/// A communicator may have a group for each of these.
pub const SCOPES: [FoldScope; 3] = [FoldScope::All, FoldScope::Inclusive, FoldScope::Exclusive];

/// Whether a call is a reduction that hosts fold, so that its vector has a block for each rank's input.
fn is_gathered(collective: Collective, spec: &CallSpec) -> bool {
    spec.gives.len() < spec.bytes && collective.folds()
}

/// The groups of one communicator.
pub struct CommGroups<G> {
    policy: OffloadPolicy,
    /// The scope of the group that a call needs, indexed by the call's own [`FoldScope`].
    scopes: [Option<FoldScope>; 3],
    leases: [GroupLease<G>; 3],
    /// How many calls in a row have had a root, the present one included.
    series: usize,
}

impl<G: AsRef<GroupInfo>> CommGroups<G> {
    /// `recycled` has any groups of freed communicators that this one takes over, in the order of [`SCOPES`].
    pub fn new(policy: OffloadPolicy, layout: &RankLayout, recycled: [Option<G>; 3]) -> Self {
        Self {
            policy,
            scopes: SCOPES.map(|call| match call {
                FoldScope::All => Some(call),
                _ => layout.prefix_group(call),
            }),
            leases: recycled.map(GroupLease::new),
            series: 0,
        }
    }

    pub fn lease(&mut self, fold: FoldScope) -> &mut GroupLease<G> {
        &mut self.leases[fold as usize]
    }

    /// Counts a call, and pins its group with `pin`, as [`GroupLease::start_in_advance`] does. Returns the group's scope
    /// and, if the group must first be set up, the width to ask for. The table comes with the group, so
    /// [`Self::check_gain`] is due again after that.
    #[inline]
    pub fn begin_call(
        &mut self,
        collective: Collective,
        spec: &CallSpec,
        blocking: bool,
        pin: impl FnOnce(&mut G, u64) -> bool,
    ) -> Result<(FoldScope, Option<WindowWidth>), Reason> {
        self.series = spec.root.map_or(0, |_| self.series + 1);
        let fold = self.scope(collective, spec)?;
        if let Err(no_gain) = self.check_gain(fold, collective, spec)
            && !(blocking && self.lease(fold).reviews_squeezed_group())
        {
            return Err(no_gain);
        }
        Ok((fold, self.lease(fold).count_call(spec, blocking, pin)))
    }

    pub fn policy(&self) -> OffloadPolicy {
        self.policy
    }

    /// The scope of the group that a call needs, if the policy allows its size. A Barrier has no size, and always passes.
    pub fn scope(&self, collective: Collective, spec: &CallSpec) -> Result<FoldScope, Reason> {
        let bytes = match is_gathered(collective, spec) {
            true => spec.gives.len(),
            false => spec.bytes,
        };
        match bytes as u64 {
            size @ 1.. if size < self.policy.min_size => Err(Reason::BelowMinSize),
            size if size > self.policy.max_size => Err(Reason::AboveMaxSize),
            _ => self.scopes[spec.fold as usize].ok_or(Reason::Interleaved),
        }
    }

    /// Checks a call against the table of the group that it needs, if that table is known yet.
    pub fn check_gain(
        &self,
        fold: FoldScope,
        collective: Collective,
        spec: &CallSpec,
    ) -> Result<(), Reason> {
        let gains = |table: &OffloadTable| match is_gathered(collective, spec) {
            true => table.gathers(collective, spec.bytes, self.series),
            false => table.offloads(collective, spec.bytes, self.series),
        };
        match &self.leases[fold as usize].table {
            Some(table) if !self.policy.always && !gains(table) => Err(Reason::NoGain),
            _ => Ok(()),
        }
    }

    /// Takes the groups of a communicator that is being freed.
    pub fn take_all(&mut self) -> impl Iterator<Item = (FoldScope, G)> {
        let leases = SCOPES.into_iter().zip(&mut self.leases);
        leases.filter_map(|(fold, lease)| Some((fold, lease.take_group()?)))
    }
}
