//! The plugin's state for each communicator: what its ranks have agreed, and its groups.
//!
//! Agreeing blocks, so a nonblocking call can only use a group that already exists.

use std::sync::{Arc, Mutex};

use netfold_abi::{CollectiveArgs, CommMap, Handle, Mpi};
use netfold_collectives::job::{Job, Output};
use netfold_collectives::{BlockSizes, Communicators, Offloader, Outcome};
use netfold_driver::choice::{AdvanceGroups, CommGroups, SCOPES};
use netfold_driver::{CallSpec, OffloadPolicy, RankLayout};
use netfold_wire::Collective;
use netfold_wire::calls::Reason;
use netfold_wire::control::{FoldScope, PINNED_FROM_CALL, WindowWidth};

use crate::group::{self, Group};
use crate::session::{self, Session};
use crate::{lock, owner, persistent, pool, requests};

pub static COMMUNICATORS: CommMap<Box<Communicator>> = CommMap::new();
static ADVANCE_GROUPS: Mutex<AdvanceGroups> = Mutex::new(AdvanceGroups::AT_START);

pub struct Communicator {
    handle: Handle,
    rank: usize,
    size: usize,
    has_made_nonblocking_call: bool,
    /// Those of the persistent call that is being made.
    block_sizes: Option<BlockSizes>,
    state: CommState,
}

enum CommState {
    /// With the rank in `MPI_COMM_WORLD` of each rank.
    New(Arc<[u32]>),
    Fallback(Reason),
    Agreed(Box<Agreement>),
}

struct Agreement {
    layout: RankLayout,
    world_ranks: Arc<[u32]>,
    groups: CommGroups<Group>,
}

/// Finds a communicator's state in [`COMMUNICATORS`].
pub struct Attributes;

impl Communicators for Attributes {
    type State = Communicator;

    #[allow(unsafe_code)]
    fn with(
        &mut self,
        mpi: &Mpi,
        handle: Handle,
        job: impl FnOnce(&mut Communicator) -> Outcome,
    ) -> Outcome {
        let checked = |state: &mut Option<Box<Communicator>>| {
            let this = state.get_or_insert_with(|| Communicator::new(mpi, handle).into());
            match this.state {
                CommState::Fallback(reason) => Err(reason),
                _ => job(this),
            }
        };
        // SAFETY: only collective calls come here, and MPI allows one at a time on a communicator.
        unsafe { COMMUNICATORS.with(mpi, handle, checked) }.unwrap_or(Err(Reason::InvalidArgument))
    }
}

impl Offloader for Communicator {
    fn rank_and_size(&self) -> (usize, usize) {
        (self.rank, self.size)
    }

    fn offload(
        &mut self,
        mpi: &Mpi,
        args: &CollectiveArgs,
        spec: CallSpec,
        job: impl FnOnce(CallSpec) -> Result<Job, Reason>,
    ) -> Outcome {
        let (collective, request) = (args.data.collective(), args.request);
        if let Some(place) = request.filter(|_| args.is_persistent) {
            let (sizes, comm) = (
                self.block_sizes.take(),
                self.reserve(mpi, collective, &spec)?,
            );
            persistent::add(mpi, place, *args, comm, sizes, job(spec)?.held);
            return Ok(None);
        }
        let (group, number) = self.group_for(mpi, collective, &spec, request.is_none())?;
        let mut job = job(spec)?;
        let Some(place) = request else {
            group.run(mpi, &mut job, number);
            return Ok(matches!(job.output, Output::Staged(..)).then(|| job.into()));
        };
        requests::add(mpi, place, group.start(job, number));
        Ok(None)
    }

    /// Sharing the sizes takes longer than a call can gain, so it pays only in a persistent call.
    fn block_sizes(
        &mut self,
        mpi: &Mpi,
        args: &CollectiveArgs,
        share: impl FnOnce() -> Result<BlockSizes, Reason>,
    ) -> Result<BlockSizes, Reason> {
        if args.request.is_some() && !args.is_persistent {
            return Err(Reason::CountsAtRoot);
        }
        self.agree(mpi, None);
        if !self.groups()?.policy().always && !args.is_persistent {
            return Err(Reason::CountsAtRoot);
        }
        Ok(Arc::clone(self.block_sizes.insert(share()?)))
    }
}

impl Communicator {
    /// Called on every rank of a new communicator. May set a group up in advance, in case the first call is
    /// nonblocking.
    pub fn on_created(mpi: &Mpi, handle: Handle) {
        // An error is ignored here, as the communicator's calls will report the same reason.
        _ = Attributes.with(mpi, handle, |this| {
            let is_world = mpi.is(handle, mpi.world());
            let request = lock(&ADVANCE_GROUPS).request(is_world);
            if let Some(credit) = this.agree(mpi, request) {
                let lease = this.groups()?.lease(FoldScope::All);
                if lease
                    .start_in_advance(credit, is_world, |group, call| group.pin(mpi, call, true))
                {
                    lock(&ADVANCE_GROUPS).note_set_up();
                    this.set_up(mpi, FoldScope::All, WindowWidth::Spare);
                }
                let (group, call) = this.groups()?.lease(FoldScope::All).group(true)?;
                group.skip(call);
            }
            Ok(None)
        });
    }

    fn new(mpi: &Mpi, handle: Handle) -> Self {
        let (rank, size) = mpi.rank_and_size(handle);
        let state = if mpi.is_inter(handle) {
            CommState::Fallback(Reason::Intercommunicator)
        } else if size == 1 && mpi.world_rank_and_size().1 > 1 {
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
            block_sizes: None,
            state,
        }
    }

    /// Returns the group for a call and the call's number, or the reason to fall back. No data has moved yet.
    fn group_for(
        &mut self,
        mpi: &Mpi,
        collective: Collective,
        spec: &CallSpec,
        blocking: bool,
    ) -> Result<(&mut Group, u64), Reason> {
        if !blocking && !std::mem::replace(&mut self.has_made_nonblocking_call, true) {
            lock(&ADVANCE_GROUPS).note_nonblocking_communicator();
        } else if blocking && matches!(self.state, CommState::New(_)) {
            self.agree(mpi, None);
        }
        let pin = |group: &mut Group, call| group.pin(mpi, call, blocking);
        let (fold, set_up) = self.groups()?.begin_call(collective, spec, blocking, pin)?;
        if let Some(width) = set_up {
            self.set_up(mpi, fold, width);
            let groups = self.groups()?;
            if let Err(no_gain) = groups.check_gain(fold, collective, spec) {
                _ = (groups.lease(fold).group(true)).map(|(group, call)| group.skip(call));
                return Err(no_gain);
            }
        }
        self.groups()?.lease(fold).group(blocking)
    }

    /// Makes a communicator of the same ranks for one persistent call, with a group that is never evicted.
    fn reserve(
        &mut self,
        mpi: &Mpi,
        collective: Collective,
        spec: &CallSpec,
    ) -> Result<Self, Reason> {
        self.agree(mpi, None);
        let groups = self.groups()?;
        let fold = groups.scope(collective, spec)?;
        groups.check_gain(fold, collective, spec)?;
        let mut own = Self::new(mpi, self.handle);
        own.agree(mpi, None);
        (own.groups()?.lease(fold)).start_in_advance(PINNED_FROM_CALL, true, |group, call| {
            group.pin(mpi, call, true)
        });
        own.group_for(mpi, collective, spec, true)?
            .0
            .make_persistent();
        Ok(own)
    }

    /// The group and the call's number, in a communicator from [`Self::reserve`].
    pub fn reserved_group(
        &mut self,
        collective: Collective,
        spec: &CallSpec,
    ) -> Result<(&mut Group, u64), Reason> {
        let groups = self.groups()?;
        let fold = groups.scope(collective, spec)?;
        groups.lease(fold).group(false)
    }

    fn groups(&mut self) -> Result<&mut CommGroups<Group>, Reason> {
        match &mut self.state {
            CommState::Agreed(agreed) => Ok(&mut agreed.groups),
            CommState::Fallback(reason) => Err(*reason),
            CommState::New(_) => Err(Reason::NotSetUp),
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
            owner::id(),
            mine.off.into(),
            mine.always.into(),
            mine.min_size,
            mine.max_size,
        ];
        let all = mpi.allgather(self.handle, words);
        session.inspect(|session| session.introduce(all[0][5]));

        let decode = |&[.., off, always, min_size, max_size]: &[u64; 10]| OffloadPolicy {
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
            // A group that not every rank has recycled is released.
            let is_shared =
                |group: &Group| all.iter().all(|words| words[2..5].contains(&group.key()));
            let recycled = recycled.map(|group| group.filter(is_shared));
            CommState::Agreed(Box::new(Agreement {
                groups: CommGroups::new(policy, &layout, recycled),
                layout,
                world_ranks,
            }))
        };
        all.iter().filter_map(|words| words[1].checked_sub(1)).max()
    }

    fn set_up(&mut self, mpi: &Mpi, fold: FoldScope, width: WindowWidth) {
        let CommState::Agreed(agreed) = &mut self.state else {
            return;
        };
        group::unpin_settled();
        let lease = agreed.groups.lease(fold);
        if let Some(group) = lease.take_group() {
            group.end(mpi);
        }
        let ranks = (&agreed.layout, &*agreed.world_ranks);
        let outcome = group::set_up(mpi, self.handle, ranks, fold, width, lease.calls());
        if let Err(reason) = lease.renew(outcome) {
            self.state = CommState::Fallback(reason);
        }
    }
}

impl Drop for Agreement {
    fn drop(&mut self) {
        (self.groups.take_all()).for_each(|(fold, group)| pool::put(fold, group));
    }
}
