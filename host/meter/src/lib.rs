//! The library that `netfold profile` and `netfold emulate` preload. One build serves Open MPI and
//! MPICH, and it shares no process state with the offload plugin.
//!
//! `exports` turns each of the program's calls into a `Visit`, which works out what the call sent
//! and received. The `tracer` writes that down, and the `emulator` says when the call may return.

mod communicators;
mod emulator;
#[allow(unsafe_code)]
mod exports;
mod meter;
#[allow(unsafe_code)]
mod mpi;
mod requests;
#[allow(unsafe_code)]
mod system;
mod tracer;
mod visit;

/// Launchers end all ranks when one fails.
fn fail(cause: impl std::fmt::Display) -> ! {
    netfold_abi::warn(cause);
    system::exit(125)
}
