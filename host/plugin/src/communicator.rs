//! A communicator's group: set up at its first collective, and released when it is freed.
//!
//! Whether there is a group is agreed through MPI, so that all ranks choose alike.

use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};

use netfold_driver::{Call, Control, ControlError, Engine, Member, Settings};
use netfold_wire::control::{WIDE, Width};
use netfold_wire::tally::Reason;

use crate::abi::{Handle, Mpi, Progress};

/// What ranks tell each other in place of a host or a key. Keys are random, so none is one of these.
const FAILED: u64 = u64::MAX;
const NO_ROOM: u64 = u64::MAX - 1;

/// This process's connection to the controller.
struct Session {
    settings: Settings,
    control: Mutex<Control>,
}

impl Session {
    fn get() -> Option<&'static Self> {
        static SESSION: OnceLock<Option<Session>> = OnceLock::new();
        let connect = || {
            let settings = reported(Settings::from_env())?;
            let control = reported(Control::connect(&settings.controller, &settings.host))?.into();
            Some(Self { settings, control })
        };
        SESSION.get_or_init(connect).as_ref()
    }

    fn control(&self) -> MutexGuard<'_, Control> {
        self.control.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Says why set-up failed, the first time that it does.
fn reported<T>(outcome: Result<T, impl std::fmt::Display>) -> Option<T> {
    static WARNED: Once = Once::new();
    let warn = |cause| WARNED.call_once(|| crate::warn(format!("cannot offload: {cause}")));
    outcome.map_err(warn).ok()
}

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
            group,
        }
    }

    /// Runs the call on the cards, unless there is no group; then no byte has moved.
    pub fn run(&mut self, mpi: &Mpi, mut call: Call) -> Result<(), Reason> {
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
        if let Err(cause) = member.run(&mut call, || progress.make()) {
            mpi.abort(format!(
                "rank {}: {cause}",
                mpi.rank_and_size(mpi.world()).0
            ));
        }
        Ok(())
    }

    fn set_up(&self, mpi: &Mpi, width: Width) -> Result<Group, Reason> {
        let session = Session::get();
        let hosts = mpi.gather(
            self.handle,
            session.map_or(FAILED, |s| s.control().host().into()),
        );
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
        let key = match mpi.gather(self.handle, opened.unwrap_or(0))[0] {
            NO_ROOM => return Err(Reason::NoRoom),
            FAILED => return Err(Reason::SetupFailed),
            key => key,
        };

        let hold = Hold(session, key);
        let seat = reported(session.control().join(key, self.rank as u32));
        let member = seat.and_then(|seat| reported(Member::open(seat, &session.settings)));
        let all_ready = !mpi
            .gather(self.handle, member.is_some().into())
            .contains(&0);
        let member = member.filter(|_| all_ready).ok_or(Reason::SetupFailed)?;
        Ok(Group {
            member,
            _hold: hold,
        })
    }
}
