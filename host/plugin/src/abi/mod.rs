//! The MPI library in this process, whichever of the two it is. No MPI header is involved.

mod buffer;
mod constants;
mod library;
pub mod symbols;

pub use buffer::{Buffer, Counts, Requests};
pub use constants::Kind;
pub use library::{Key, Mpi, Progress};

/// A communicator, datatype, op or request: a pointer in Open MPI, and 32 bits in MPICH.
pub type Handle = usize;

/// Ends the job from a thread that may not call MPI: launchers end all ranks when one fails.
pub fn exit(cause: impl std::fmt::Display) -> ! {
    crate::warn(cause);
    // SAFETY: it takes no pointer. Exit handlers are skipped, as other threads are running.
    unsafe { libc::_exit(125) }
}
