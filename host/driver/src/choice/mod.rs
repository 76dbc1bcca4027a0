//! Which of a communicator's calls go to the cards, and when it sets a group up. The plugin and the simulator of
//! programs both choose here, each with its own kind of group.
//!
//! Every choice depends only on what the ranks have agreed and on their sequence of calls, so all ranks choose alike.

mod advance;
mod lease;

use netfold_wire::Collective;
use netfold_wire::control::{FoldScope, WindowWidth};
use netfold_wire::tally::Reason;

pub use self::advance::AdvanceGroups;
pub use self::lease::{GroupInfo, GroupLease};
use crate::{CallSpec, OffloadPolicy, RankLayout};

/// A communicator may have a group for each of these.
pub const SCOPES: [FoldScope; 3] = [FoldScope::All, FoldScope::Inclusive, FoldScope::Exclusive];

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
        self.check_size(spec.bytes)?;
        let fold = self.scopes[spec.fold as usize].ok_or(Reason::Interleaved)?;
        if let Err(no_gain) = self.check_gain(fold, collective, spec.bytes)
            && !(blocking && self.lease(fold).reviews_squeezed_group())
        {
            return Err(no_gain);
        }
        Ok((fold, self.lease(fold).count_call(spec, blocking, pin)))
    }

    /// Checks a call's size against the policy. A Barrier has no size, and always passes.
    fn check_size(&self, bytes: usize) -> Result<(), Reason> {
        match bytes as u64 {
            0 => Ok(()),
            size if size < self.policy.min_size => Err(Reason::BelowMinSize),
            size if size > self.policy.max_size => Err(Reason::AboveMaxSize),
            _ => Ok(()),
        }
    }

    /// Checks a call against the table of the group that it needs, if that table is known yet.
    pub fn check_gain(
        &self,
        fold: FoldScope,
        collective: Collective,
        bytes: usize,
    ) -> Result<(), Reason> {
        match &self.leases[fold as usize].table {
            Some(table)
                if !self.policy.always && !table.offloads(collective, bytes, self.series) =>
            {
                Err(Reason::NoGain)
            }
            _ => Ok(()),
        }
    }

    /// Takes the groups of a communicator that is being freed.
    pub fn take_all(&mut self) -> impl Iterator<Item = (FoldScope, G)> {
        let leases = SCOPES.into_iter().zip(&mut self.leases);
        leases.filter_map(|(fold, lease)| Some((fold, lease.take_group()?)))
    }
}
