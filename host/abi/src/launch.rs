//! What a preloaded library does for netfold's launcher. Two functions that MPICH calls are replaced.

use std::env;
use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use netfold_driver::variable;

/// Exits if the launcher started several ranks but the world has one. That happens under another MPI's
/// `mpirun`, where each process takes itself for the whole job.
pub fn check_world(ranks: usize) {
    let started = env::var(variable::RANKS).map_or(0, |n| n.parse().unwrap_or(0usize));
    if started > 1 && ranks == 1 {
        crate::warn(
            "this program is built with another MPI than its launcher: use its own, \
             or for `netfold run` name its MPI with --mpi",
        );
        std::process::exit(125);
    }
}

/// Debian's MPICH waits by spinning on this function, and has no setting to yield instead. With more ranks
/// than cores, the spinning starves the simulator and the ranks that have work.
#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_worker_progress(worker: *mut c_void) -> c_uint {
    static YIELD: OnceLock<bool> = OnceLock::new();
    let events = crate::next!("ucp_worker_progress", (worker: *mut c_void) -> c_uint);
    if events == 0 && *YIELD.get_or_init(|| env::var_os(variable::YIELD).is_some()) {
        std::thread::yield_now();
    }
    events
}

/// MPICH makes files at a fixed path and removes them a moment later, unless it is killed in between. A
/// symbolic link to each file tells the launcher what to clean up in that case.
#[unsafe(no_mangle)]
unsafe extern "C" fn mkstemp(template: *mut c_char) -> c_int {
    let file = crate::next!("mkstemp", (template: *mut c_char) -> c_int);
    if file >= 0 {
        // SAFETY: the template is a C string, and now holds the file's path.
        let path = unsafe { CStr::from_ptr(template) }.to_bytes();
        let path = Path::new(OsStr::from_bytes(path));
        if let Some(name) = path.file_name()
            && name.as_bytes().starts_with(b"mpich_shar_tmp")
            && let Some(folder) = env::var_os(variable::CLEANUP_FOLDER)
        {
            std::os::unix::fs::symlink(path, Path::new(&folder).join(name)).ok();
        }
    }
    file
}
