//! Rust values as attributes of communicators.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Address, Handle, Mpi, call};

/// A communicator, a key, and how many attributes had been deleted when it was looked up.
type Lookup = (Handle, c_int, u64);

static DELETED: AtomicU64 = AtomicU64::new(1);

thread_local! {
    /// Asking MPI takes longer than all else that a call which falls back pays.
    static RECENT: [Cell<(Lookup, Address)>; 13] = const { [const { Cell::new(((0, 0, 0), null_mut())) }; _] };
}

impl Mpi {
    /// Runs `job` on the communicator's attribute of type `T`, which `make` makes on first use and
    /// MPI drops with the communicator. `None` if the communicator is invalid.
    pub fn with_attribute<T: Send, R>(
        &self,
        key: &Key<T>,
        comm: Handle,
        make: impl FnOnce() -> T,
        job: impl FnOnce(&mut T) -> R,
    ) -> Option<R> {
        let key = *key.0.get_or_init(|| {
            let mut key = 0;
            self.or_abort(call!(self.Comm_create_keyval(
                copy_nothing,
                drop_box::<T>,
                &mut key,
                null_mut()
            )));
            key
        });
        let lookup = (
            comm & self.constants.handle_mask,
            key,
            DELETED.load(Ordering::Relaxed),
        );
        let value = RECENT.with(|recent| {
            let entry = &recent[lookup.0 % recent.len()];
            if entry.get().0 != lookup {
                let (mut value, mut found) = (null_mut(), 0);
                call!(self.Comm_get_attr(comm, key, &mut value, &mut found)).ok()?;
                if found == 0 {
                    value = Box::into_raw(Box::new(make())).cast();
                    self.or_abort(call!(self.Comm_set_attr(comm, key, value)));
                }
                entry.set((lookup, value));
            }
            Some(entry.get().1)
        })?;
        // SAFETY: the key's values are boxes of `T`, none has been deleted since this one was found,
        // and MPI allows one collective at a time on a communicator.
        Some(job(unsafe { &mut *value.cast() }))
    }
}

/// Names an attribute whose values are of type `T`.
pub struct Key<T>(OnceLock<c_int>, std::marker::PhantomData<fn(T)>);

impl<T> Key<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new(), std::marker::PhantomData)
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

unsafe extern "C" fn drop_box<T>(_: Handle, _: c_int, value: Address, _: Address) -> c_int {
    DELETED.fetch_add(1, Ordering::Relaxed);
    // SAFETY: `with_attribute` stored a box, and MPI deletes an attribute once.
    drop(unsafe { Box::from_raw(value.cast::<T>()) });
    0
}
