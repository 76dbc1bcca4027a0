//! What a preloaded library asks of the operating system.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::AtomicU64;

/// Writes one line to standard error, in one piece so that ranks' lines do not mix.
pub fn warn(message: impl Display) {
    let line = format!("netfold: {message}\n");
    io::stderr().write_all(line.as_bytes()).ok();
}

/// Ends the job without calling MPI: launchers end all ranks when one fails.
pub fn exit(cause: impl Display) -> ! {
    warn(cause);
    // SAFETY: `_exit` takes no pointer. It skips exit handlers, as other threads may be running.
    unsafe { libc::_exit(125) }
}

/// Maps a file until the process ends. The first process to map it creates it, full of zeros.
pub fn map_shared(path: &Path, words: usize) -> io::Result<&'static [AtomicU64]> {
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    file.set_len(8 * words as u64)?;
    let map = std::mem::ManuallyDrop::new(memmap2::MmapRaw::map_raw(&file)?);
    // SAFETY: the mapping is aligned and has `words` words, and every process uses it through atomics.
    Ok(unsafe { std::slice::from_raw_parts(map.as_ptr().cast(), words) })
}
