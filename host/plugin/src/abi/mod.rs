//! The MPI library in this process, whichever of the two it is. No MPI header is involved.

mod buffer;
mod constants;
mod library;
pub mod symbols;

pub use buffer::Buffer;
pub use library::{Key, Mpi, Progress};

/// A communicator, datatype, op or request: a pointer in Open MPI, and 32 bits in MPICH.
pub type Handle = usize;
