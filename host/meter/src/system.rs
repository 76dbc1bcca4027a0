//! Clocks, and memory that processes share.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicU64;

use netfold_trace::Nanos;

/// The same on all of a machine's processes.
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

/// Maps a file for good. Whoever comes first makes it, full of zeros.
pub fn share(path: &Path, words: usize) -> io::Result<&'static [AtomicU64]> {
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    file.set_len(8 * words as u64)?;
    let map = Box::leak(Box::new(memmap2::MmapRaw::map_raw(&file)?));
    // SAFETY: the mapping is that long and aligned, and all who share it use it through atomics.
    Ok(unsafe { std::slice::from_raw_parts(map.as_ptr().cast(), words) })
}

/// Skips exit handlers, as other threads may be running.
pub fn exit(status: i32) -> ! {
    // SAFETY: it takes no pointer.
    unsafe { libc::_exit(status) }
}
