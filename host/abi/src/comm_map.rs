//! A library's state for each of the program's communicators.
//!
//! The state is an MPI attribute, so it is dropped with the communicator, and a handle that MPI reuses starts
//! afresh. The program's delete callbacks may make MPI calls, and neither MPI survives a change to attributes
//! that it is deleting. So the state of a communicator that is being freed is first moved out of its
//! attribute, and the state of a predefined communicator is never put in one.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::export::REFUSED;
use crate::mpi::Address;
use crate::{Handle, Mpi, call};

/// A communicator, and a map's attribute key.
type AttributeId = (Handle, c_int);

/// How many attributes have been deleted, plus one.
static DELETED: AtomicU64 = AtomicU64::new(1);

thread_local! {
    /// A cache of lookups, each with the value of [`DELETED`] at the time. Asking MPI would cost more than
    /// all the plugin's other work in a call that falls back.
    static LOOKUP_CACHE: [Cell<((AttributeId, u64), Address)>; 13] = const { [const { Cell::new((((0, 0), 0), null_mut())) }; _] };
    /// The states of the communicators that this thread is freeing.
    static FREEING: RefCell<Vec<(AttributeId, Address)>> = const { RefCell::new(Vec::new()) };
}

pub struct CommMap<T> {
    /// The attribute key in the low half, and in the high half the [`Mpi::epoch`] in which it is valid.
    key: AtomicU64,
    /// For `MPI_COMM_WORLD` and `MPI_COMM_SELF`.
    predefined: [Mutex<Option<T>>; 2],
}

impl<T: Send> Default for CommMap<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Send> CommMap<T> {
    pub const fn new() -> Self {
        Self {
            key: AtomicU64::new(0),
            predefined: [const { Mutex::new(None) }; 2],
        }
    }

    /// Runs `job` on a communicator's state, which starts as `None`. Returns `None` if the
    /// communicator is invalid.
    ///
    /// # Safety
    ///
    /// No other job is running on this communicator's state.
    pub unsafe fn with<R>(
        &self,
        mpi: &Mpi,
        comm: Handle,
        job: impl FnOnce(&mut Option<T>) -> R,
    ) -> Option<R> {
        if let Some(index) = mpi.predefined(comm) {
            let state = self.predefined[index].lock();
            return Some(job(&mut state.unwrap_or_else(PoisonError::into_inner)));
        }
        // SAFETY: the address is that of a live `Option<T>`, and the caller vouches that it is not in use.
        Some(job(unsafe { &mut *self.find(mpi, comm)?.cast() }))
    }

    /// Runs `free`, which frees the communicator, and then drops the communicator's state.
    pub fn free<R>(&self, mpi: &Mpi, comm: Handle, free: impl FnOnce() -> R) -> R {
        let is_attribute = mpi.predefined(comm).is_none();
        let Some(attribute) = is_attribute.then(|| self.find(mpi, comm)).flatten() else {
            return free();
        };
        // SAFETY: the address is that of a live `Option<T>`. MPI allows no other call on a communicator now.
        let mut state = unsafe { (*attribute.cast::<Option<T>>()).take() };
        let moved = (self.attribute_id(mpi, comm), (&raw mut state).cast());
        let listed = FREEING.try_with(|list| list.borrow_mut().push(moved));
        let result = free();
        if listed.is_ok() {
            FREEING.with_borrow_mut(Vec::pop);
        }
        result
    }

    fn attribute_id(&self, mpi: &Mpi, comm: Handle) -> AttributeId {
        let mut known = self.key.load(Ordering::Acquire);
        if known >> 32 != u64::from(mpi.epoch) {
            let mut key = 0;
            let outcome =
                call!(mpi.Comm_create_keyval(copy_nothing, drop_state::<T>, &mut key, null_mut()));
            mpi.or_abort(outcome);
            DELETED.fetch_add(1, Ordering::Relaxed);
            let new = u64::from(mpi.epoch) << 32 | u64::from(key as u32);
            let swapped =
                (self.key).compare_exchange(known, new, Ordering::AcqRel, Ordering::Acquire);
            known = swapped.err().unwrap_or(new);
        }
        (mpi.masked(comm), known as c_int)
    }

    /// The address of the communicator's `Option<T>`.
    fn find(&self, mpi: &Mpi, comm: Handle) -> Option<Address> {
        let id @ (_, key) = (!mpi.is_null(comm)).then(|| self.attribute_id(mpi, comm))?;
        // A program may finalize from an exit handler, when this thread-local is gone.
        let is_wanted = |moved: &(AttributeId, Address)| moved.0 == id;
        let moved = FREEING.try_with(|list| list.borrow().iter().copied().rfind(is_wanted));
        if let Ok(Some((_, state))) = moved {
            return Some(state);
        }
        let lookup = (id, DELETED.load(Ordering::Relaxed));
        LOOKUP_CACHE.with(|recent| {
            let cached = &recent[id.0 % recent.len()];
            if cached.get().0 != lookup {
                let (mut state, mut found) = (null_mut(), -1);
                REFUSED.get().is_none().then_some(())?;
                let code = call!(mpi.Comm_get_attr(comm, key, &mut state, &mut found)).err();
                // MPICH 5 reports success once a handler of the program's has returned.
                if code.is_some() || found == -1 {
                    REFUSED.set(Some(code.unwrap_or(0)));
                    return None;
                }
                if found == 0 {
                    state = Box::into_raw(Box::new(None::<T>)).cast();
                    mpi.or_abort(call!(mpi.Comm_set_attr(comm, key, state)));
                }
                cached.set((lookup, state));
            }
            Some(cached.get().1)
        })
    }
}

unsafe extern "C" fn copy_nothing(
    _: Handle,
    _: c_int,
    _: Address,
    _: Address,
    _: Address,
    copied: &mut c_int,
) -> c_int {
    *copied = 0;
    0
}

unsafe extern "C" fn drop_state<T>(_: Handle, _: c_int, state: Address, _: Address) -> c_int {
    DELETED.fetch_add(1, Ordering::Relaxed);
    // SAFETY: `find` stored a box, and MPI deletes an attribute once.
    drop(unsafe { Box::from_raw(state.cast::<Option<T>>()) });
    0
}
