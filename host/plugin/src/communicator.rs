//! When a communicator's calls go to the cards, and when it sets a group up.
//!
//! Every choice here rests on what the ranks have agreed and on their sequence of calls, so all
//! choose alike. Agreeing blocks, so a nonblocking call can only use a group that is there.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use netfold_driver::{Demand, Layout, Policy, Share, gains};
use netfold_wire::control::{NARROW, WIDE, Width};
use netfold_wire::tally::{Call, Reason};

use crate::abi::{Handle, Mpi};
use crate::group::{self, BUSY, Group};
use crate::session::{self, Session};

/// Until a process makes a nonblocking call, only this many communicators get a group in advance.
const IN_ADVANCE: usize = 8;
/// The most calls between two requests for room.
const LONGEST_RETRY: u64 = 4096;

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
    Agreed(Agreed),
}

struct Agreed {
    policy: Policy,
    layout: Arc<Layout>,
    /// The calls that the policy let through, whether or not there was a group for them.
    calls: u64,
    demand: Demand,
    nonblocking: bool,
    tenure: Tenure,
}

enum Tenure {
    /// With the call at which to ask.
    Wanting(u64),
    Held {
        group: Group,
        asked: Width,
        /// It was set up before the communicator's needs were known.
        early: bool,
    },
}

impl Communicator {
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
        crate::states::with(mpi, handle, checked).unwrap_or(Err(Reason::InvalidArgument))
    }

    /// Called by all its ranks when they have made it, in case its first call is nonblocking.
    pub fn made(mpi: &Mpi, handle: Handle) {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        // Its calls will give the reason.
        _ = Self::with(mpi, handle, |this| {
            let wish = NONBLOCKING.load(Ordering::Relaxed)
                || MADE.fetch_add(1, Ordering::Relaxed) < IN_ADVANCE;
            if matches!(this.standing, Standing::Unagreed) && this.agree(mpi, wish) {
                this.set_up(mpi, Width::Spare);
            }
            Ok(())
        });
    }

    fn new(mpi: &Mpi, handle: Handle) -> Self {
        let (rank, size) = mpi.rank_and_size(handle);
        let standing = if mpi.is_inter(handle) {
            Standing::Barred(Reason::Intercommunicator)
        } else if mpi.has_strangers(handle) {
            // They may well lack the plugin, and then cannot be asked.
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
        share: &Share,
        blocking: bool,
    ) -> Result<(&mut Group, u64), Reason> {
        if !blocking {
            NONBLOCKING.store(true, Ordering::Relaxed);
        } else if matches!(self.standing, Standing::Unagreed) {
            self.agree(mpi, false);
        }
        let agreed = self.agreed()?;
        agreed.check_size(call, share.bytes)?;
        agreed.count(share, blocking);
        if blocking && agreed.needs_set_up() {
            let width = agreed.demand.width;
            self.set_up(mpi, width);
        }
        let Agreed { tenure, calls, .. } = self.agreed()?;
        match tenure {
            Tenure::Held { group, .. } => Ok((group, *calls)),
            Tenure::Wanting(_) if blocking => Err(Reason::NoRoom),
            Tenure::Wanting(_) => Err(Reason::NotSetUp),
        }
    }

    fn agreed(&mut self) -> Result<&mut Agreed, Reason> {
        match &mut self.standing {
            Standing::Agreed(agreed) => Ok(agreed),
            Standing::Barred(reason) => Err(*reason),
            Standing::Unagreed => Err(Reason::NotSetUp),
        }
    }

    /// Shares the ranks' settings and hosts. Returns whether any has the `wish` for a group now.
    fn agree(&mut self, mpi: &Mpi, wish: bool) -> bool {
        let mine = session::settings().map_or(Policy::ANYTHING, |settings| settings.policy);
        let host = (!mine.off)
            .then(Session::get)
            .flatten()
            .map_or(u64::MAX, |s| s.host.into());
        let words = [
            host,
            wish.into(),
            mine.off.into(),
            mine.always.into(),
            mine.min_size,
            mine.max_size,
        ];
        let all = mpi.gather(self.handle, words);

        let policies = all
            .iter()
            .map(|&[.., off, always, min_size, max_size]| Policy {
                off: off != 0,
                always: always != 0,
                min_size,
                max_size,
            });
        let policy = policies.fold(Policy::ANYTHING, Policy::and);
        let layout = Layout::new(all.iter().map(|words| words[0] as u32));
        self.standing = if policy.off {
            Standing::Barred(Reason::SwitchedOff)
        } else if layout.hosts.contains(&u32::MAX) {
            Standing::Barred(Reason::SetupFailed)
        } else if layout.hosts.len() == 1 && self.size > 1 {
            Standing::Barred(Reason::SingleHost)
        } else {
            Standing::Agreed(Agreed {
                policy,
                layout: layout.into(),
                calls: 0,
                demand: Demand::default(),
                nonblocking: false,
                tenure: Tenure::Wanting(0),
            })
        };
        all.iter().any(|words| words[1] != 0)
    }

    fn set_up(&mut self, mpi: &Mpi, width: Width) {
        let Standing::Agreed(agreed) = &mut self.standing else {
            return;
        };
        let calls = agreed.calls;
        let retry = Tenure::Wanting(calls + calls.min(LONGEST_RETRY));
        // The old group goes first, so that its room counts towards the new one.
        if let Tenure::Held { group, .. } = std::mem::replace(&mut agreed.tenure, retry) {
            group.end(mpi);
        }
        match group::set_up(mpi, self.handle, &agreed.layout, width, calls) {
            Ok(group) => {
                agreed.tenure = Tenure::Held {
                    group,
                    asked: width,
                    early: calls < BUSY,
                }
            }
            Err(Reason::NoRoom) => {}
            Err(reason) => self.standing = Standing::Barred(reason),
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
            _ if self.policy.always || gains(call, self.layout.hosts.len(), bytes) => Ok(()),
            _ => Err(Reason::NoGain),
        }
    }

    fn count(&mut self, share: &Share, blocking: bool) {
        self.calls += 1;
        self.demand.note(share);
        self.nonblocking |= !blocking;
        if matches!(&self.tenure, Tenure::Held { group, .. } if !group.claim(self.calls)) {
            self.tenure = Tenure::Wanting(self.calls);
        }
    }

    fn needs_set_up(&mut self) -> bool {
        let (group, asked, early) = match &mut self.tenure {
            Tenure::Wanting(call) => return self.calls >= *call,
            Tenure::Held {
                group,
                asked,
                early,
            } => (group, *asked, early),
        };
        // Once the communicator is busy it can take room from any that rests, and keeps its own for
        // good. Nonblocking calls could not widen a narrow group again.
        let review = self.calls >= BUSY && std::mem::take(early);
        match self.demand.width {
            Width::Narrow => review && group.window > NARROW && !self.nonblocking,
            width => group.window < WIDE && (width > asked || review),
        }
    }
}
