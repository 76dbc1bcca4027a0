//! Follows the program's use of MPI, from its first `MPI_Init` or `MPI_Session_init` to the end of the last.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Handle, Mpi, call};
use crate::symbols::{Address, Library};
use crate::{Model, Next, launch, visibility};

static RUNNING: AtomicPtr<Mpi> = AtomicPtr::new(null_mut());

struct Users {
    /// How many sessions the program has open.
    sessions: usize,
    /// netfold's own session, which outlasts the program's.
    own_session: Option<Handle>,
    /// The library as it was in each epoch. Threads may still refer to an earlier one.
    epochs: Vec<&'static Mpi>,
}

fn users() -> MutexGuard<'static, Users> {
    static USERS: Mutex<Users> = Mutex::new(Users {
        sessions: 0,
        own_session: None,
        epochs: Vec::new(),
    });
    USERS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Mpi {
    /// To be called when `MPI_Init` or `MPI_Session_init` has succeeded. Fails with what was found, for a library that netfold is
    /// not tested with.
    pub fn start(model: Model) -> Result<&'static Self, String> {
        let mut users = users();
        let mpi = match Self::get() {
            Some(mpi) => mpi,
            None => {
                visibility::match_library(Library::get());
                let mpi = &*Box::leak(Box::new(Self::find(users.epochs.len() as u32 + 1)?));
                users.epochs.push(mpi);
                mpi
            }
        };
        match model {
            Model::World => {
                if !mpi.has_world.swap(true, Ordering::Relaxed) && users.own_session.is_none() {
                    mpi.use_world();
                }
            }
            Model::Session(info) => {
                users.sessions += 1;
                users
                    .own_session
                    .get_or_insert_with(|| mpi.open_session(info));
            }
        }
        RUNNING.store(std::ptr::from_ref(mpi).cast_mut(), Ordering::Release);
        launch::check_world(mpi.world_rank_and_size().1);
        Ok(mpi)
    }

    /// The library, if it is a known one and the program is using it.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        // SAFETY: the pointer is null or comes from a `&'static Self`.
        unsafe { RUNNING.load(Ordering::Acquire).as_ref() }
    }

    /// Whether the program's use of MPI would end with this `MPI_Finalize` or `MPI_Session_finalize`.
    pub fn is_last_user(&self, model: Model) -> bool {
        match model {
            Model::World => users().sessions == 0,
            Model::Session(_) => users().sessions == 1 && !self.has_world(),
        }
    }

    /// Hands `MPI_Finalize` or `MPI_Session_finalize` on. MPI's callbacks may make further calls meanwhile.
    pub fn finalize(&self, model: Model, next: Next) -> c_int {
        let code = next();
        let mut users = users();
        match model {
            Model::World => self.has_world.store(false, Ordering::Relaxed),
            Model::Session(_) => users.sessions = users.sessions.saturating_sub((code == 0).into()),
        }
        if users.sessions == 0 && !self.has_world() {
            RUNNING.store(null_mut(), Ordering::Release);
            let own_session = users.own_session.take();
            drop(users);
            own_session.inspect(|&session| self.close_session(session));
        }
        code
    }

    /// The private communicator is made by a split, so that none of the program's attributes is copied. Later than in
    /// `MPI_Init`, the split could wait behind an `MPI_Comm_idup` that waits for another rank.
    fn use_world(&self) {
        let (direct, mut comm, mut group) = (&self.direct, 0, 0);
        self.or_abort(call!(direct.Comm_split(
            self.constants.comm_self,
            0,
            0,
            &mut comm
        )));
        self.or_abort(call!(
            direct.Comm_set_errhandler(comm, self.constants.errors_return)
        ));
        self.or_abort(call!(direct.Comm_group(self.world(), &mut group)));
        self.private_comm.store(comm, Ordering::Relaxed);
        self.world_group.store(group, Ordering::Relaxed);
    }

    /// Calls one of MPI 4's functions for sessions, each of whose arguments is a handle or a pointer.
    fn call_session_function(&self, name: &CStr, arguments: &[usize]) {
        type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> c_int;
        let function = (self.library.function(name))
            .unwrap_or_else(|| self.abort(format!("this MPI lacks {name:?}")));
        let [a, b, c, d, e] =
            std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: the callers pass the arguments that the standard gives the function, which ignores further registers.
        let code = unsafe { std::mem::transmute::<Address, Function>(function)(a, b, c, d, e) };
        self.or_abort(if code == 0 { Ok(()) } else { Err(code) });
    }

    /// `info` is the program's, so that this session has its level of threads.
    fn open_session(&self, info: Handle) -> Handle {
        let (errors_return, no_info) = (self.constants.errors_return, self.constants.info_null);
        let (mut session, mut comm): (Handle, Handle) = (0, 0);
        self.call_session_function(
            c"PMPI_Session_init",
            &[info, errors_return, &raw mut session as usize],
        );
        let [world, mut own] = [c"mpi://WORLD", c"mpi://SELF"].map(|name| {
            let mut group: Handle = 0;
            let arguments = [session, name.as_ptr() as usize, &raw mut group as usize];
            self.call_session_function(c"PMPI_Group_from_session_pset", &arguments);
            group
        });
        let arguments = [
            own,
            c"netfold".as_ptr() as usize,
            no_info,
            errors_return,
            &raw mut comm as usize,
        ];
        self.call_session_function(c"PMPI_Comm_create_from_group", &arguments);
        self.or_abort(call!(self.Comm_set_errhandler(comm, errors_return)));
        self.or_abort(call!(self.Group_free(&mut own)));
        self.private_comm.store(comm, Ordering::Relaxed);
        self.world_group.store(world, Ordering::Relaxed);
        session
    }

    fn close_session(&self, mut session: Handle) {
        let direct = &self.direct;
        self.or_abort(call!(direct.Comm_free(&mut self.private_comm())));
        self.or_abort(call!(
            direct.Group_free(&mut self.world_group.load(Ordering::Relaxed))
        ));
        self.call_session_function(c"PMPI_Session_finalize", &[&raw mut session as usize]);
    }
}
