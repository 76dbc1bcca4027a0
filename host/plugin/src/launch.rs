//! What the plugin does for its launcher, beside offloading.

use std::env;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use netfold_driver::variable;

use crate::abi::Mpi;

/// Under another MPI's `mpirun`, each process would run alone and take itself for the whole job.
pub fn check_world(mpi: &Mpi) {
    let started = env::var(variable::RANKS)
        .ok()
        .and_then(|ranks| ranks.parse::<usize>().ok());
    if started > Some(1) && mpi.rank_and_size(mpi.world()).1 == 1 {
        crate::warn(
            "this program is built with another MPI than its launcher: use its own, \
             or for `netfold run` name its MPI with --mpi",
        );
        std::process::exit(125);
    }
}

/// MPICH makes files at a fixed path and removes them a moment later, unless it is killed between.
/// A link to each tells the launcher what to remove then.
pub fn note_temporary(path: &CStr) {
    let path = Path::new(OsStr::from_bytes(path.to_bytes()));
    if let Some(name) = path
        .file_name()
        .filter(|name| name.as_bytes().starts_with(b"mpich_shar_tmp"))
        && let Some(folder) = env::var_os(variable::LITTER)
    {
        std::os::unix::fs::symlink(path, Path::new(&folder).join(name)).ok();
    }
}

pub fn on_testbed() -> bool {
    env::var_os(variable::TOTAL).is_some()
}

/// Under `netfold exec` ranks are on many hosts, so their counts come together through MPI.
pub fn sum_counts(mpi: &Mpi) {
    let Some(path) = env::var_os(variable::TOTAL) else {
        return;
    };
    let sums = mpi.sum(crate::tally::snapshot());
    if !path.is_empty()
        && mpi.rank_and_size(mpi.world()).0 == 0
        && let Err(cause) = std::fs::write(path, sums.map(u64::to_ne_bytes).as_flattened())
    {
        crate::warn(format!("cannot hand over the counts of calls: {cause}"));
    }
}
