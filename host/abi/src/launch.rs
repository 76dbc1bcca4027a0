//! What a preloaded library does for netfold's launcher. Two functions that MPICH calls are replaced.

use std::env;
use std::ffi::{CStr, OsStr, OsString, c_char, c_int, c_uint, c_void};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use memchr::memmem;
use netfold_driver::variable;

/// Goes by the first of the launchers' rank variables that is set. If none is set, this process is the only rank.
pub fn is_rank_zero() -> bool {
    let names = [
        "OMPI_COMM_WORLD_RANK",
        "PMI_RANK",
        "PMIX_RANK",
        "SLURM_PROCID",
    ];
    let rank = names.iter().find_map(env::var_os);
    rank.is_none_or(|rank| rank == "0")
}

/// Writes one line for the whole job.
pub fn warn_once(message: impl std::fmt::Display) {
    static WARNED: std::sync::Once = std::sync::Once::new();
    if is_rank_zero() {
        WARNED.call_once(|| crate::warn(message));
    }
}

/// How many ranks the launcher of this process has started, if it says.
pub fn started_ranks() -> Option<OsString> {
    let names = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
    names.iter().find_map(env::var_os)
}

/// What to tell the user, if a program has an MPI library linked into it. That shows even in a stripped file, by the
/// names of MPICH's many settings or by an error message of Open MPI's.
pub fn static_linkage(program: &Path) -> Option<String> {
    // SAFETY: the file is only searched, and a program's file does not change while it is started.
    let bytes = unsafe { memmap2::Mmap::map(&File::open(program).ok()?) }.ok()?;
    // In one piece, the message would make netfold's own files match.
    let message = ["MPI_ERR_TRUNCATE:", "message truncated"].join(std::hint::black_box(" "));
    let has_mpich = || memmem::find_iter(&bytes, "MPIR_CVAR_").nth(100).is_some();
    (bytes.starts_with(b"\x7fELF") && (has_mpich() || memmem::find(&bytes, message.as_bytes()).is_some())).then(|| {
        let program = program.display();
        format!("{program} is linked statically with MPI, so its calls cannot be intercepted: link it with the shared library")
    })
}

/// Exits if this process has an MPI library linked into it. The launcher cannot see that behind a script.
pub(crate) fn check_linkage() {
    let program = env::var_os(variable::RANKS).and_then(|_| env::current_exe().ok());
    if let Some(message) = program.and_then(|program| static_linkage(&program)) {
        crate::exit(message);
    }
}

/// Exits if the launcher started several ranks but the world has one. That happens under another MPI's
/// `mpirun`, where each process takes itself for the whole job.
pub(crate) fn check_world(ranks: usize) {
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
