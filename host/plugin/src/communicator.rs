//! When a communicator's calls go to the cards, and when it sets a group up.
//!
//! Every choice here depends only on what the ranks have agreed and on their sequence of calls, so all ranks
//! choose alike. Agreeing blocks, so a nonblocking call can only use a group that already exists.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};

use netfold_abi::{CommMap, Handle, Mpi};
use netfold_driver::{CallSpec, OffloadPolicy, RankLayout};
use netfold_wire::Collective;
use netfold_wire::control::{FoldScope, PINNED_FROM_CALL, WindowWidth};
use netfold_wire::tally::Reason;

use crate::group::{self, Group};
use crate::lease::GroupLease;
use crate::pool;
use crate::session::{self, Session};

/// A group that is set up in advance may never be used, so a process sets up only so many: the world's and four more,
/// then 16 more after its first nonblocking call, and one more for each communicator that makes such calls.
static ADVANCE_GROUPS_LEFT: AtomicIsize = AtomicIsize::new(5);
const ADVANCE_GROUPS_FOR_NONBLOCKING: isize = 16;
/// A nonblocking call cannot set an evicted group up again. So a group that such calls are likely to need
/// starts as if it had made this many calls, and evicts less used groups instead of being evicted by them.
const NONBLOCKING_CREDIT: u64 = PINNED_FROM_CALL / 2;
const SCOPES: [FoldScope; 3] = [FoldScope::All, FoldScope::Inclusive, FoldScope::Exclusive];

pub static COMMUNICATORS: CommMap<Box<Communicator>> = CommMap::new();
static SEEN_NONBLOCKING: AtomicBool = AtomicBool::new(false);

pub struct Communicator {
    handle: Handle,
    pub rank: usize,
    pub size: usize,
    has_made_nonblocking_call: bool,
    state: CommState,
}

enum CommState {
    /// With the rank in `MPI_COMM_WORLD` of each rank.
    New(Arc<[u32]>),
    Fallback(Reason),
    Agreed(Box<Agreement>),
}

struct Agreement {
    policy: OffloadPolicy,
    layout: RankLayout,
    world_ranks: Arc<[u32]>,
    /// The scope of the group that a call needs, indexed by the call's own [`FoldScope`].
    scopes: [Option<FoldScope>; 3],
    leases: [GroupLease; 3],
    /// How many calls in a row have had a root, the present one included.
    series: usize,
}

impl Communicator {
    #[allow(unsafe_code)]
    pub fn with<R>(
        mpi: &Mpi,
        handle: Handle,
        job: impl FnOnce(&mut Self) -> Result<R, Reason>,
    ) -> Result<R, Reason> {
        let checked = |state: &mut Option<Box<Self>>| {
            let this = state.get_or_insert_with(|| Self::new(mpi, handle).into());
            match this.state {
                CommState::Fallback(reason) => Err(reason),
                _ => job(this),
            }
        };
        // SAFETY: only collective calls come here, and MPI allows one at a time on a communicator.
        unsafe { COMMUNICATORS.with(mpi, handle, checked) }.unwrap_or(Err(Reason::InvalidArgument))
    }

    /// Called on every rank of a new communicator. May set a group up in advance, in case the first call is
    /// nonblocking.
    pub fn on_created(mpi: &Mpi, handle: Handle) {
        // An error is ignored here, as the communicator's calls will report the same reason.
        _ = Self::with(mpi, handle, |this| {
            let likely = SEEN_NONBLOCKING.load(Ordering::Relaxed) || mpi.is(handle, mpi.world());
            let may_ask = ADVANCE_GROUPS_LEFT.load(Ordering::Relaxed) > 0;
            let request = may_ask.then_some(if likely { NONBLOCKING_CREDIT } else { 0 });
            if let Some(credit) = this.agree(mpi, request) {
                if this.agreed()?.leases[FoldScope::All as usize].start_in_advance(credit) {
                    ADVANCE_GROUPS_LEFT.fetch_sub(may_ask.into(), Ordering::Relaxed);
                    this.set_up(mpi, FoldScope::All, WindowWidth::Spare);
                }
                let group = this.agreed()?.leases[FoldScope::All as usize].group();
                group.inspect(|(group, call)| group.skip(*call));
            }
            Ok(())
        });
    }

    fn new(mpi: &Mpi, handle: Handle) -> Self {
        let (rank, size) = mpi.rank_and_size(handle);
        let state = if mpi.is_inter(handle) {
            CommState::Fallback(Reason::Intercommunicator)
        } else if size == 1 && mpi.rank_and_size(mpi.world()).1 > 1 {
            // Its group would take slots and rules from communicators that gain by offloading. A job of one rank has
            // none of those.
            CommState::Fallback(Reason::SingleRank)
        } else {
            // Ranks of another job may well lack the plugin, and then cannot be asked.
            let world_ranks = mpi.world_ranks(handle);
            world_ranks.map_or(CommState::Fallback(Reason::OtherJob), |ranks| {
                CommState::New(ranks.into())
            })
        };
        Self {
            handle,
            rank,
            size,
            has_made_nonblocking_call: false,
            state,
        }
    }

    /// Returns the group for a call and the call's number, or the reason to fall back. No data has moved yet.
    pub fn group_for(
        &mut self,
        mpi: &Mpi,
        collective: Collective,
        spec: &CallSpec,
        blocking: bool,
    ) -> Result<(&mut Group, u64), Reason> {
        if !blocking {
            self.note_nonblocking_call();
        } else if matches!(self.state, CommState::New(_)) {
            self.agree(mpi, None);
        }
        let agreed = self.agreed()?;
        agreed.series = spec.root.map_or(0, |_| agreed.series + 1);
        agreed.check_size(spec.bytes)?;
        let fold = agreed.scopes[spec.fold as usize].ok_or(Reason::Interleaved)?;
        if let Err(no_gain) = agreed.check_gain(fold, collective, spec.bytes)
            && !(blocking && agreed.leases[fold as usize].reviews_squeezed_group())
        {
            return Err(no_gain);
        }
        if let Some(width) = agreed.leases[fold as usize].count_call(spec, blocking) {
            self.set_up(mpi, fold, width);
            // The table comes with the group.
            let agreed = self.agreed()?;
            agreed
                .check_gain(fold, collective, spec.bytes)
                .inspect_err(|_| {
                    let group = agreed.leases[fold as usize].group();
                    group.inspect(|(group, call)| group.skip(*call));
                })?;
        }
        let lease = &mut self.agreed()?.leases[fold as usize];
        let failure = lease.last_failure.filter(|_| blocking);
        lease.group().ok_or(failure.unwrap_or(Reason::NotSetUp))
    }

    fn note_nonblocking_call(&mut self) {
        if !std::mem::replace(&mut self.has_made_nonblocking_call, true) {
            let more = match SEEN_NONBLOCKING.swap(true, Ordering::Relaxed) {
                true => 1,
                false => ADVANCE_GROUPS_FOR_NONBLOCKING,
            };
            ADVANCE_GROUPS_LEFT.fetch_add(more, Ordering::Relaxed);
        }
    }

    fn agreed(&mut self) -> Result<&mut Agreement, Reason> {
        match &mut self.state {
            CommState::Agreed(agreed) => Ok(agreed),
            CommState::Fallback(reason) => Err(*reason),
            CommState::New(_) => Err(Reason::NotSetUp),
        }
    }

    /// Makes a Reduce's or a Gather's spec one with a root. A communicator of several ranks that is offloaded has
    /// several members, as that needs.
    pub fn with_root(&self, spec: CallSpec, root: Option<c_int>) -> CallSpec {
        match root.filter(|_| self.size > 1) {
            Some(root) => spec.to_root(root as usize),
            None => spec,
        }
    }

    /// Exchanges the ranks' settings, hosts and recycled groups, unless that has been done. A rank that wants a group now passes the credit that it wants
    /// as `request`. Returns the largest credit that any rank requested.
    fn agree(&mut self, mpi: &Mpi, request: Option<u64>) -> Option<u64> {
        let CommState::New(world_ranks) = &self.state else {
            return None;
        };
        let world_ranks = Arc::clone(world_ranks);
        let recycled = SCOPES.map(|fold| pool::take(fold, &world_ranks));
        let keys = recycled
            .each_ref()
            .map(|group| group.as_ref().map_or(0, Group::key));
        let mine = session::settings().map_or(OffloadPolicy::ANYTHING, |settings| settings.policy);
        let session = (!mine.off).then(Session::get).flatten();
        let host = session.map_or(u64::MAX, |session| session.host.into());
        let words = [
            host,
            request.map_or(0, |credit| credit + 1),
            keys[0],
            keys[1],
            keys[2],
            mine.off.into(),
            mine.always.into(),
            mine.min_size,
            mine.max_size,
        ];
        let all = mpi.allgather(self.handle, words);

        let decode = |&[.., off, always, min_size, max_size]: &[u64; 9]| OffloadPolicy {
            off: off != 0,
            always: always != 0,
            min_size,
            max_size,
        };
        let policy = all.iter().map(decode).fold(mine, OffloadPolicy::and);
        let layout = RankLayout::new(all.iter().map(|words| words[0] as u32));
        self.state = if policy.off {
            CommState::Fallback(Reason::SwitchedOff)
        } else if layout.hosts.contains(&u32::MAX) {
            CommState::Fallback(Reason::SetupFailed)
        } else if layout.hosts.len() == 1 && self.size > 1 {
            CommState::Fallback(Reason::SingleHost)
        } else {
            let [scan, exscan] =
                [FoldScope::Inclusive, FoldScope::Exclusive].map(|call| layout.prefix_group(call));
            // A group that not every rank has recycled is released.
            let is_shared =
                |group: &Group| all.iter().all(|words| words[2..5].contains(&group.key()));
            CommState::Agreed(Box::new(Agreement {
                policy,
                layout,
                series: 0,
                world_ranks,
                scopes: [Some(FoldScope::All), scan, exscan],
                leases: recycled.map(|group| GroupLease::new(group.filter(is_shared))),
            }))
        };
        all.iter().filter_map(|words| words[1].checked_sub(1)).max()
    }

    fn set_up(&mut self, mpi: &Mpi, fold: FoldScope, width: WindowWidth) {
        let CommState::Agreed(agreed) = &mut self.state else {
            return;
        };
        pool::unpin_all();
        let ranks = (&agreed.layout, &*agreed.world_ranks);
        let set_up = |call| group::set_up(mpi, self.handle, ranks, fold, width, call);
        if let Err(reason) = agreed.leases[fold as usize].renew(mpi, set_up) {
            self.state = CommState::Fallback(reason);
        }
    }
}

impl Agreement {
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
    fn check_gain(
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
}

impl Drop for Agreement {
    fn drop(&mut self) {
        for (fold, lease) in SCOPES.into_iter().zip(&mut self.leases) {
            lease
                .group
                .take()
                .into_iter()
                .for_each(|group| pool::put(fold, group));
        }
    }
}
