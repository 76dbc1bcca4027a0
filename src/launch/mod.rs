//! Starts an MPI program on this machine with a library preloaded, and leaves nothing behind.

mod job;
mod mpirun;
mod options;
pub mod preload;
#[allow(unsafe_code)]
mod processes;

pub use self::job::{Job, become_rank};
pub use self::mpirun::Launcher;
pub use self::options::Options;
pub use self::processes::{Ending, Supervisor, allow_many_files};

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
