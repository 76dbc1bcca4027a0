//! The library that is preloaded into an MPI program's ranks. One build serves Open MPI and MPICH.
//!
//! `exports` receives the program's calls, `collectives` makes a `job` of each, `communicator`
//! decides whether the cards do it, and `group` runs it. Nothing happens before `MPI_Init`, so a process that
//! never uses MPI runs as usual.

#[allow(unsafe_code)]
mod abi;
mod collectives;
mod communicator;
#[allow(unsafe_code)]
mod exports;
mod group;
mod job;
mod launch;
mod raw_fallback;
mod requests;
mod session;
mod states;
#[allow(unsafe_code)]
mod tally;
mod tenancy;

use netfold_abi::warn;

/// Starts a thread that leaves the program's signals to the program's own threads.
fn spawn(work: impl FnOnce() + Send + 'static) {
    use nix::sys::signal::{SigSet, SigmaskHow};
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let thread = std::thread::Builder::new()
        .name("netfold".into())
        .spawn(work);
    mask.and_then(|mask| mask.thread_set_mask()).ok();
    if let Err(cause) = thread {
        abi::exit(format!("cannot start a thread: {cause}"));
    }
}
