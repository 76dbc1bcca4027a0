//! Starts MPI programs with one of netfold's libraries preloaded, for the `netfold` command and its studies.
//!
//! [`Launcher`] finds the `mpirun` that suits a program, and [`Supervisor`] runs it and leaves no process
//! behind. With the feature `sim`, `simulated` runs a job on simulated cards, and `rehearsal` simulates a testbed.

pub mod failure;
mod job;
pub mod min_offload;
mod mpirun;
mod options;
pub mod preload;
#[allow(unsafe_code)]
mod processes;
mod programs;
#[cfg(feature = "sim")]
pub mod rehearsal;
pub mod report;
pub mod reporting_rank;
#[cfg(feature = "sim")]
pub mod simulated;
#[allow(unsafe_code)]
pub mod streams;
#[cfg(feature = "sim")]
pub mod transport;

pub use self::job::{Job, become_rank};
pub use self::mpirun::Launcher;
pub use self::options::Options;
pub use self::processes::{ExitReason, Supervisor, raise_open_file_limit};
pub use self::programs::Programs;

/// The environment variable for `netfold controller --openflow`. A rehearsal sets it.
pub const OPENFLOW_ENV: &str = "NETFOLD_OPENFLOW_LISTEN";
/// The environment variable for a testbed's `--topology`. A rehearsal sets it.
pub const TOPOLOGY_ENV: &str = "NETFOLD_TOPOLOGY";

/// The limit on ranks, each of which is a process on this machine.
pub const MAX_RANKS: usize = 256;

/// The flags that give a launcher the number of ranks.
pub const RANK_FLAGS: [&str; 5] = ["-n", "-np", "--n", "--np", "-c"];

/// Parses the value of `-n`.
pub fn ranks(text: &str) -> Result<usize, String> {
    match text.trim().parse() {
        Ok(ranks @ 1..=MAX_RANKS) => Ok(ranks),
        _ => Err(format!("give a number of ranks from 1 to {MAX_RANKS}")),
    }
}

/// A runtime on the calling thread, because only a single-threaded process can enter a namespace.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}
