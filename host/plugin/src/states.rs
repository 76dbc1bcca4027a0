//! Where each communicator's state is kept.
//!
//! As a rule it is an attribute, so it goes when the communicator does, and a handle that comes
//! straight back starts afresh. But the program's delete callbacks may make collective calls, and
//! neither MPI survives a change to attributes that it is deleting. So the state of a communicator
//! that is being freed moves out first, and that of a predefined one never moves in.

use std::cell::RefCell;
use std::sync::{Mutex, PoisonError};

use crate::abi::{Handle, Key, Mpi};
use crate::communicator::Communicator;

type State = Option<Box<Communicator>>;

static KEY: Key<State> = Key::new();
static PREDEFINED: [Mutex<State>; 2] = [const { Mutex::new(None) }; 2];

thread_local! {
    static FREEING: RefCell<Vec<(Handle, State)>> = const { RefCell::new(Vec::new()) };
}

/// `None` if the communicator is invalid.
pub fn with<R>(mpi: &Mpi, comm: Handle, job: impl FnOnce(&mut State) -> R) -> Option<R> {
    if let Some(index) = mpi.predefined(comm) {
        // Only this communicator's calls take the lock, and MPI allows one of those at a time.
        let mut state = PREDEFINED[index]
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        return Some(job(&mut state));
    }
    let swap = |state: &mut State| {
        // A program may finalize from an exit handler, when thread-locals are gone.
        let found = FREEING.try_with(|freeing| {
            let mut freeing = freeing.borrow_mut();
            let entry = freeing.iter_mut().rfind(|entry| mpi.same(entry.0, comm));
            entry.map(|entry| std::mem::swap(&mut entry.1, state))
        });
        found == Ok(Some(()))
    };
    let mut state = None;
    if swap(&mut state) {
        let result = job(&mut state);
        swap(&mut state);
        return Some(result);
    }
    (!mpi.is_null(comm)).then(|| mpi.with_attribute(&KEY, comm, || None, job))?
}

/// Runs `free`, and then drops the communicator's state.
pub fn freeing<R>(mpi: &Mpi, comm: Handle, free: impl FnOnce() -> R) -> R {
    let moved = mpi.predefined(comm).is_none()
        && with(mpi, comm, Option::take).is_some_and(|state| {
            FREEING
                .try_with(|list| list.borrow_mut().push((comm, state)))
                .is_ok()
        });
    let result = free();
    if moved {
        drop(FREEING.with_borrow_mut(Vec::pop));
    }
    result
}
