//! What a preloaded library does for netfold's launcher. Two functions that MPICH calls are replaced.

use std::env;
use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use netfold_driver::variable;

/// Under another MPI's `mpirun`, each process would run alone and take itself for the whole job.
pub fn check_world(ranks: usize) {
    let started = env::var(variable::RANKS)
        .ok()
        .and_then(|ranks| ranks.parse::<usize>().ok());
    if started > Some(1) && ranks == 1 {
        crate::warn(
            "this program is built with another MPI than its launcher: use its own, \
             or for `netfold run` name its MPI with --mpi",
        );
        std::process::exit(125);
    }
}

/// Debian's MPICH waits by spinning on this, and has no setting to yield instead. With more ranks
/// than cores, that starves the ranks that have work, and the simulator.
#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_worker_progress(worker: *mut c_void) -> c_uint {
    static YIELD: OnceLock<bool> = OnceLock::new();
    let events = crate::next!("ucp_worker_progress", (worker: *mut c_void) -> c_uint);
    if events == 0 && *YIELD.get_or_init(|| env::var_os(variable::YIELD).is_some()) {
        std::thread::yield_now();
    }
    events
}

/// MPICH makes files at a fixed path and removes them a moment later, unless it is killed between.
/// A link to each tells the launcher what to remove then.
#[unsafe(no_mangle)]
unsafe extern "C" fn mkstemp(template: *mut c_char) -> c_int {
    let file = crate::next!("mkstemp", (template: *mut c_char) -> c_int);
    if file >= 0 {
        // SAFETY: the template is a C string, and now holds the file's path.
        let path = Path::new(OsStr::from_bytes(
            unsafe { CStr::from_ptr(template) }.to_bytes(),
        ));
        if let Some(name) = path
            .file_name()
            .filter(|name| name.as_bytes().starts_with(b"mpich_shar_tmp"))
            && let Some(folder) = env::var_os(variable::LITTER)
        {
            std::os::unix::fs::symlink(path, Path::new(&folder).join(name)).ok();
        }
    }
    file
}
