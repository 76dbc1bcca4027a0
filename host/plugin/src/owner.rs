//! Whose job this is, for `netfold status` and for the job's share of the cards.

use std::env;
use std::hash::{BuildHasher, RandomState};
use std::sync::OnceLock;

use netfold_wire::jobs::Owner;

/// Where Slurm, PBS, LSF and Grid Engine put a job's number.
const JOB_VARIABLES: [&str; 4] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID"];

static ID: OnceLock<u64> = OnceLock::new();

/// The job's id, or one to propose if it has none yet.
pub fn id() -> u64 {
    ID.get()
        .copied()
        .unwrap_or_else(|| RandomState::new().hash_one(0))
}

/// Gives the job an id, unless it has one. If it had none, returns its owner.
pub fn adopt(id: u64) -> Option<Owner> {
    ID.set(id).ok()?;
    let first_of = |names: &[&str]| names.iter().find_map(|name| env::var(name).ok());
    let program = env::current_exe().unwrap_or_default();
    Some(Owner {
        id,
        user: first_of(&["USER", "LOGNAME"]).unwrap_or_else(|| nix::unistd::getuid().to_string()),
        job: first_of(&JOB_VARIABLES).unwrap_or_else(|| format!("{:08x}", id as u32)),
        program: program
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
    })
}
