//! A communicator's group: set up at its first collective, and released when it is freed.
//!
//! Whether there is a group is agreed through MPI, so that all ranks choose alike.

use std::time::{Duration, Instant};

use netfold_driver::{Call, ControlError, Engine, Member, Policy};
use netfold_wire::control::{WIDE, Width};
use netfold_wire::tally::Reason;

use crate::abi::{Handle, Mpi, Progress};
use crate::session::{self, Session, reported};

/// What ranks tell each other in place of a host or a key. Keys are random, so none is one of these.
const FAILED: u64 = u64::MAX;
const NO_ROOM: u64 = u64::MAX - 1;

/// A testbed may be set up wrongly, and until a call has begun there is still a way back. All ranks
/// have just met, so none is late for the trial.
const TRIAL: Duration = Duration::from_secs(5);

/// Keeps a group on the cards.
struct Hold(&'static Session, u64);

impl Drop for Hold {
    fn drop(&mut self) {
        // A controller that cannot be told has lost the connection, which releases the group too.
        self.0.control().release(self.1).ok();
    }
}

struct Group {
    member: Member,
    _hold: Hold,
}

pub struct Communicator {
    handle: Handle,
    pub rank: usize,
    pub size: usize,
    /// What was last asked for.
    asked: Option<Width>,
    /// What all ranks allow, once they have agreed.
    policy: Option<Policy>,
    group: Result<Option<Group>, Reason>,
}

impl Communicator {
    pub fn with<R>(
        mpi: &Mpi,
        handle: Handle,
        job: impl FnOnce(&mut Self) -> Result<R, Reason>,
    ) -> Result<R, Reason> {
        let checked = |state: &mut Option<Self>| {
            let this = state.get_or_insert_with(|| Self::new(mpi, handle));
            this.group.as_ref().map_err(|reason| *reason)?;
            job(this)
        };
        crate::states::with(mpi, handle, checked).unwrap_or(Err(Reason::InvalidArgument))
    }

    fn new(mpi: &Mpi, handle: Handle) -> Self {
        let (rank, size) = mpi.rank_and_size(handle);
        let group = if mpi.is_inter(handle) {
            Err(Reason::Intercommunicator)
        } else if mpi.has_strangers(handle) {
            // They may well lack the plugin, and then cannot be asked.
            Err(Reason::OtherJob)
        } else if size == 1 && mpi.rank_and_size(mpi.world()).1 > 1 {
            // It would take room from communicators that gain by it. A job of one rank has none.
            Err(Reason::SingleRank)
        } else {
            Ok(None)
        };
        Self {
            handle,
            rank,
            size,
            asked: None,
            policy: None,
            group,
        }
    }

    /// Runs the call on the cards, unless there is no group; then no byte has moved.
    pub fn run(&mut self, mpi: &Mpi, mut call: Call) -> Result<(), Reason> {
        self.check_policy(mpi, call.bytes() as u64)?;
        let engine = self
            .group
            .iter()
            .flatten()
            .next()
            .map(|group| group.member.engine());
        let width = Engine::wanted_width(engine, &call);
        let is_wide = engine.is_some_and(|engine| engine.seat().window == WIDE);
        if Some(width) > self.asked && !is_wide {
            self.asked = Some(width);
            // The narrow group goes first, so that its room counts towards the wide one.
            self.group = Ok(None);
            self.group = self.set_up(mpi, width).map(Some);
        }
        let group = self.group.as_mut().map_err(|reason| *reason)?;
        let member = &mut group.as_mut().ok_or(Reason::SetupFailed)?.member;
        let mut progress = Progress::new(mpi);
        if let Err(cause) = member.run(&mut call, || {
            progress.make();
            true
        }) {
            mpi.abort(format!(
                "rank {}: {cause}",
                mpi.rank_and_size(mpi.world()).0
            ));
        }
        Ok(())
    }

    fn check_policy(&mut self, mpi: &Mpi, bytes: u64) -> Result<(), Reason> {
        let policy = *self.policy.get_or_insert_with(|| {
            // A rank without settings fails the set-up, if it comes to that.
            let anything = Policy {
                off: false,
                min_size: 0,
                max_size: u64::MAX,
            };
            let Policy {
                off,
                min_size,
                max_size,
            } = session::settings().map_or(anything, |s| s.policy);
            let all = mpi
                .gather(self.handle, [off.into(), min_size, max_size])
                .into_iter();
            all.map(|[off, min_size, max_size]| Policy {
                off: off != 0,
                min_size,
                max_size,
            })
            .fold(anything, Policy::and)
        });
        match bytes {
            _ if policy.off => Err(Reason::SwitchedOff),
            0 => Ok(()),
            _ if bytes < policy.min_size => Err(Reason::BelowMinSize),
            _ if bytes > policy.max_size => Err(Reason::AboveMaxSize),
            _ => Ok(()),
        }
    }

    fn gather(&self, mpi: &Mpi, mine: u64) -> Vec<u64> {
        mpi.gather(self.handle, [mine]).into_flattened()
    }

    /// This rank's value, if every rank has one.
    fn if_all<T>(&self, mpi: &Mpi, mine: Option<T>) -> Result<T, Reason> {
        let all = !self.gather(mpi, mine.is_some().into()).contains(&0);
        mine.filter(|_| all).ok_or(Reason::SetupFailed)
    }

    fn set_up(&self, mpi: &Mpi, width: Width) -> Result<Group, Reason> {
        let session = Session::get();
        let hosts = self.gather(mpi, session.map_or(FAILED, |s| s.host.into()));
        let session = session
            .filter(|_| !hosts.contains(&FAILED))
            .ok_or(Reason::SetupFailed)?;

        let opened = (self.rank == 0).then(|| {
            let hosts = hosts.iter().map(|&host| host as u32).collect();
            match session.control().open(hosts, width) {
                Err(ControlError::NoRoom(_)) => NO_ROOM,
                other => reported(other).unwrap_or(FAILED),
            }
        });
        let key = match self.gather(mpi, opened.unwrap_or(0))[0] {
            NO_ROOM => return Err(Reason::NoRoom),
            FAILED => return Err(Reason::SetupFailed),
            key => key,
        };

        let hold = Hold(session, key);
        let seat = reported(session.control().join(key, self.rank as u32));
        let member = seat.and_then(|seat| reported(session.member(seat)));
        let mut member = self.if_all(mpi, member)?;
        if crate::launch::on_testbed() {
            let (began, failure) = (
                Instant::now(),
                "a trial round got no result: check each host's name and interface, \
                 its firewall and reverse-path filter, and `netfold doctor`",
            );
            let trial = member.run(&mut Call::barrier(), || began.elapsed() < TRIAL);
            self.if_all(mpi, reported(trial.map_err(|_| failure)))?;
        }
        Ok(Group {
            member,
            _hold: hold,
        })
    }
}
