//! The wall clock and the CPU clock.

use std::sync::LazyLock;

use netfold_trace::Nanos;
use netfold_trace::timer::{WORK_CLOCK, WorkClock};

/// Set under `netfold run --timed`.
static TIMER: LazyLock<Option<WorkClock>> = LazyLock::new(|| {
    let address = netfold_abi::symbols::function(WORK_CLOCK)?;
    // SAFETY: the timer's function of that name has this type.
    Some(unsafe { std::mem::transmute::<*mut libc::c_void, WorkClock>(address.as_ptr()) })
});

pub fn is_timed_run() -> bool {
    TIMER.is_some()
}

/// The monotonic wall clock, which all processes on a machine share.
pub fn now() -> Nanos {
    read(libc::CLOCK_MONOTONIC)
}

/// The calling thread's CPU time. In a timed run that is the timer's clock, which stays stopped until [`resume`].
pub fn cpu_time() -> Nanos {
    TIMER.map_or_else(|| read(libc::CLOCK_THREAD_CPUTIME_ID), |clock| clock(false))
}

/// To be called when the thread goes back to the program.
pub fn resume() {
    TIMER.inspect(|clock| _ = clock(true));
}

fn read(clock: libc::clockid_t) -> Nanos {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is live.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
