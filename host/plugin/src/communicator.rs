//! When a communicator's calls go to the cards, and when it sets a group up.
//!
//! Every choice here rests on what the ranks have agreed and on their sequence of calls, so all
//! choose alike. Agreeing blocks, so a nonblocking call can only use a group that is there.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use netfold_abi::{CommMap, Handle, Mpi};
use netfold_driver::{CallSpec, OffloadPolicy, RankLayout, is_worth_offloading};
use netfold_wire::control::{FoldScope, WindowWidth};
use netfold_wire::tally::{Call, Reason};

use crate::group::{self, Group};
use crate::session::{self, Session};
use crate::tenancy::Tenancy;

/// Until a process makes a nonblocking call, only this many communicators get a group in advance.
const IN_ADVANCE: usize = 32;
/// A group that nonblocking calls are likely to need cannot be set up again for them. So it counts
/// as this many calls old, and takes room from younger ones rather than give way to them.
const CREDIT: u64 = group::BUSY / 2;

pub static COMMUNICATORS: CommMap<Box<Communicator>> = CommMap::new();
static NONBLOCKING: AtomicBool = AtomicBool::new(false);

pub struct Communicator {
    handle: Handle,
    pub rank: usize,
    pub size: usize,
    standing: Standing,
}

enum Standing {
    Unagreed,
    Barred(Reason),
    Agreed(Box<Agreed>),
}

struct Agreed {
    policy: OffloadPolicy,
    layout: Arc<RankLayout>,
    /// By [`FoldScope`], the one whose group a call takes.
    folds: [Option<FoldScope>; 3],
    tenancies: [Tenancy; 3],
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
            match this.standing {
                Standing::Barred(reason) => Err(reason),
                _ => job(this),
            }
        };
        // SAFETY: only collective calls come here, and MPI allows one at a time on a communicator.
        unsafe { COMMUNICATORS.with(mpi, handle, checked) }.unwrap_or(Err(Reason::InvalidArgument))
    }

    /// Called by all its ranks when they have made it, in case its first call is nonblocking.
    pub fn made(mpi: &Mpi, handle: Handle) {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        // Its calls will give the reason.
        _ = Self::with(mpi, handle, |this| {
            let likely = NONBLOCKING.load(Ordering::Relaxed) || mpi.is(handle, mpi.world());
            let early = MADE.fetch_add(1, Ordering::Relaxed) < IN_ADVANCE;
            let wish = if likely {
                Some(CREDIT)
            } else {
                early.then_some(0)
            };
            if matches!(this.standing, Standing::Unagreed)
                && let Some(credit) = this.agree(mpi, wish)
            {
                this.agreed()?.tenancies[FoldScope::All as usize] = Tenancy::with_credit(credit);
                this.set_up(mpi, FoldScope::All, WindowWidth::Spare);
                let group = this.agreed()?.tenancies[FoldScope::All as usize].group();
                group.inspect(|(group, call)| group.unpin(*call));
            }
            Ok(())
        });
    }

    fn new(mpi: &Mpi, handle: Handle) -> Self {
        let (rank, size) = mpi.rank_and_size(handle);
        let standing = if mpi.is_inter(handle) {
            Standing::Barred(Reason::Intercommunicator)
        } else if mpi.world_ranks(handle).is_none() {
            // Ranks of another job may well lack the plugin, and then cannot be asked.
            Standing::Barred(Reason::OtherJob)
        } else if size == 1 && mpi.rank_and_size(mpi.world()).1 > 1 {
            // It would take room from communicators that gain by it. A job of one rank has none.
            Standing::Barred(Reason::SingleRank)
        } else {
            Standing::Unagreed
        };
        Self {
            handle,
            rank,
            size,
            standing,
        }
    }

    /// The group that is to do a call, and the call's number. If there is none, no byte has moved.
    pub fn admit(
        &mut self,
        mpi: &Mpi,
        call: Call,
        share: &CallSpec,
        blocking: bool,
    ) -> Result<(&mut Group, u64), Reason> {
        if !blocking {
            NONBLOCKING.store(true, Ordering::Relaxed);
        } else if matches!(self.standing, Standing::Unagreed) {
            self.agree(mpi, None);
        }
        let agreed = self.agreed()?;
        agreed.check_size(call, share.bytes)?;
        let fold = agreed.folds[share.fold as usize].ok_or(Reason::Interleaved)?;
        if let Some(width) = agreed.tenancies[fold as usize].count(share, blocking) {
            self.set_up(mpi, fold, width);
        }
        let tenancy = &mut self.agreed()?.tenancies[fold as usize];
        let lack = tenancy
            .lack
            .filter(|_| blocking)
            .unwrap_or(Reason::NotSetUp);
        tenancy.group().ok_or(lack)
    }

    fn agreed(&mut self) -> Result<&mut Agreed, Reason> {
        match &mut self.standing {
            Standing::Agreed(agreed) => Ok(agreed),
            Standing::Barred(reason) => Err(*reason),
            Standing::Unagreed => Err(Reason::NotSetUp),
        }
    }

    /// Shares the ranks' settings and hosts. If any has the `wish` for a group now, returns the
    /// most credit that one wishes for it.
    fn agree(&mut self, mpi: &Mpi, wish: Option<u64>) -> Option<u64> {
        let mine = session::settings().map_or(OffloadPolicy::ANYTHING, |settings| settings.policy);
        let host = (!mine.off)
            .then(Session::get)
            .flatten()
            .map_or(u64::MAX, |s| s.host.into());
        let words = [
            host,
            wish.map_or(0, |credit| credit + 1),
            mine.off.into(),
            mine.always.into(),
            mine.min_size,
            mine.max_size,
        ];
        let all = mpi.allgather(self.handle, words);

        let policies = all
            .iter()
            .map(|&[.., off, always, min_size, max_size]| OffloadPolicy {
                off: off != 0,
                always: always != 0,
                min_size,
                max_size,
            });
        let policy = policies.fold(OffloadPolicy::ANYTHING, OffloadPolicy::and);
        let layout = RankLayout::new(all.iter().map(|words| words[0] as u32));
        self.standing = if policy.off {
            Standing::Barred(Reason::SwitchedOff)
        } else if layout.hosts.contains(&u32::MAX) {
            Standing::Barred(Reason::SetupFailed)
        } else if layout.hosts.len() == 1 && self.size > 1 {
            Standing::Barred(Reason::SingleHost)
        } else {
            let [scan, exscan] =
                [FoldScope::Inclusive, FoldScope::Exclusive].map(|call| layout.prefix_group(call));
            Standing::Agreed(Box::new(Agreed {
                policy,
                layout: layout.into(),
                folds: [Some(FoldScope::All), scan, exscan],
                tenancies: Default::default(),
            }))
        };
        all.iter().filter_map(|words| words[1].checked_sub(1)).max()
    }

    fn set_up(&mut self, mpi: &Mpi, fold: FoldScope, width: WindowWidth) {
        let Standing::Agreed(agreed) = &mut self.standing else {
            return;
        };
        let set_up = |call| group::set_up(mpi, self.handle, &agreed.layout, fold, width, call);
        if let Err(reason) = agreed.tenancies[fold as usize].renew(mpi, width, set_up) {
            self.standing = Standing::Barred(reason);
        }
    }
}

impl Agreed {
    /// A Barrier has no size.
    fn check_size(&self, call: Call, bytes: usize) -> Result<(), Reason> {
        match bytes as u64 {
            0 => Ok(()),
            size if size < self.policy.min_size => Err(Reason::BelowMinSize),
            size if size > self.policy.max_size => Err(Reason::AboveMaxSize),
            _ if self.policy.always
                || is_worth_offloading(call, self.layout.hosts.len(), bytes) =>
            {
                Ok(())
            }
            _ => Err(Reason::NoGain),
        }
    }
}
