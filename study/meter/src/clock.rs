//! The wall clock and the CPU clock.

use netfold_trace::Nanos;

/// The monotonic wall clock, which all processes on a machine share.
pub fn now() -> Nanos {
    read(libc::CLOCK_MONOTONIC)
}

pub fn cpu_time() -> Nanos {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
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
