//! The library that is preloaded into an MPI program's ranks. One build serves every ABI.
//!
//! `interceptor` receives the program's calls, `netfold_collectives` makes a job of each, `communicator`
//! decides whether the cards do it, and `group` runs it. Nothing is opened or started before `MPI_Init`, so a process that
//! never uses MPI runs as usual.

mod communicator;
mod descriptors;
mod group;
mod interceptor;
mod owner;
mod persistent;
mod pool;
mod raw_fallback;
mod requests;
mod session;
mod tally;

use std::thread;

use std::sync::{Mutex, MutexGuard, PoisonError};

use netfold_abi::warn;

/// A panic aborts the process, so no lock is ever poisoned.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a thread that leaves the program's signals to the program's own threads.
fn spawn(work: impl FnOnce() + Send + 'static) {
    use nix::sys::signal::{SigSet, SigmaskHow};
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let thread = thread::Builder::new()
        .name("netfold".into())
        .spawn(|| netfold_abi::checkers::unchecked(work));
    mask.and_then(|mask| mask.thread_set_mask()).ok();
    if let Err(cause) = thread {
        netfold_abi::exit(format!("cannot start a thread: {cause}"));
    }
}
