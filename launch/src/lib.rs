//! Starts MPI programs with one of netfold's libraries preloaded, for the `netfold` command and its studies.
//!
//! [`Launcher`] finds the `mpirun` that suits a program, and [`Supervisor`] runs it and leaves no process
//! behind. With the feature `sim`, `simulated` does so on simulated cards, and `rehearsal` stands in for a testbed.

pub mod failure;
mod job;
mod mpirun;
mod options;
pub mod preload;
#[allow(unsafe_code)]
mod processes;
#[cfg(feature = "sim")]
pub mod rehearsal;
pub mod report;
pub mod reporting_rank;
#[cfg(feature = "sim")]
pub mod simulated;
#[cfg(feature = "sim")]
pub mod transport;

pub use self::job::{Job, become_rank};
pub use self::mpirun::Launcher;
pub use self::options::Options;
pub use self::processes::{Ending, Supervisor, allow_many_files};

/// The variables of `netfold controller`'s options, which a rehearsal sets.
pub const OPENFLOW: &str = "NETFOLD_OPENFLOW_LISTEN";
pub const TOPOLOGY: &str = "NETFOLD_TOPOLOGY";

/// Each rank is a process.
pub const MAX_RANKS: usize = 256;

/// The ways to give a launcher the number of ranks.
pub const RANK_FLAGS: [&str; 5] = ["-n", "-np", "--n", "--np", "-c"];

pub fn ranks(text: &str) -> Result<usize, String> {
    let ranks = text
        .trim()
        .parse()
        .ok()
        .filter(|n| (1..=MAX_RANKS).contains(n));
    ranks.ok_or_else(|| format!("give a number of ranks from 1 to {MAX_RANKS}"))
}

/// A runtime on the calling thread, as entering a namespace needs a process of one thread.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}
