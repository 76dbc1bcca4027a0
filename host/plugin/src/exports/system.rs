//! Two functions that are not MPI's, but that MPICH calls.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::OnceLock;

use netfold_driver::variable;

use super::Address;
use crate::launch;

/// Debian's MPICH waits by spinning on this, and has no setting to yield instead. With more ranks
/// than cores, that starves the ranks that have work, and the simulator.
#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_worker_progress(worker: Address) -> c_uint {
    static YIELD: OnceLock<bool> = OnceLock::new();
    let events = next!("ucp_worker_progress", (worker: Address) -> c_uint);
    if events == 0 && *YIELD.get_or_init(|| std::env::var_os(variable::YIELD).is_some()) {
        std::thread::yield_now();
    }
    events
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mkstemp(template: *mut c_char) -> c_int {
    let file = next!("mkstemp", (template: *mut c_char) -> c_int);
    if file >= 0 {
        // SAFETY: the template is a C string, and now holds the file's path.
        launch::note_temporary(unsafe { CStr::from_ptr(template) });
    }
    file
}
