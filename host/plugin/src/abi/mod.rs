//! The MPI library in this process, whichever of the two it is. No MPI header is involved.

mod buffer;
mod library;

use std::arch::asm;

pub use buffer::{Buffer, Counts, Requests};
pub use library::{Key, Mpi, Progress};
pub use netfold_abi::{Handle, Kind};

/// Ends the job from a thread that may not call MPI: launchers end all ranks when one fails.
pub fn exit(cause: impl std::fmt::Display) -> ! {
    crate::warn(cause);
    // SAFETY: it takes no pointer. Exit handlers are skipped, as other threads are running.
    unsafe { libc::_exit(125) }
}

/// Runs `job` with IEEE 754's own rounding and with subnormals. A program may have set another
/// rounding, and `-ffast-math` flushes subnormals to zero.
pub fn with_default_floats<R>(job: impl FnOnce() -> R) -> R {
    const DEFAULT: u32 = 0x1f80;
    let mut saved = 0u32;
    // SAFETY: both pointers are live, and the mode that is set is the one that Rust assumes.
    unsafe {
        asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut saved, in(reg) &DEFAULT, options(nostack))
    };
    let result = job();
    // SAFETY: the pointer is live, and the plugin does no further arithmetic on floats.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &saved, options(nostack)) };
    result
}
