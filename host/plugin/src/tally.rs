//! Counts calls. Under `netfold run` the counts are a mapped file, so they outlive a crash.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use netfold_driver::variable;
use netfold_wire::tally::{COUNTS, Call, Reason, index};

type Counts = [AtomicU64; COUNTS];

/// An atomic add waits for the stores of MPI's last message, which a call that falls back would feel.
pub static ONE_THREAD: AtomicBool = AtomicBool::new(false);

fn counts() -> &'static Counts {
    static UNMAPPED: Counts = [const { AtomicU64::new(0) }; COUNTS];
    static TALLY: OnceLock<Option<&Counts>> = OnceLock::new();
    let open = || {
        map(std::env::var_os(variable::TALLY)?.as_ref())
            .map_err(|cause| crate::warn(format!("this rank's calls go uncounted: {cause}")))
            .ok()
    };
    TALLY.get_or_init(open).unwrap_or(&UNMAPPED)
}

pub fn count(call: Call, outcome: Result<(), Reason>) {
    let count = &counts()[index(call, outcome)];
    match ONE_THREAD.load(Ordering::Relaxed) {
        true => count.store(count.load(Ordering::Relaxed) + 1, Ordering::Relaxed),
        false => drop(count.fetch_add(1, Ordering::Relaxed)),
    }
}

pub fn snapshot() -> [u64; COUNTS] {
    counts()
        .each_ref()
        .map(|count| count.load(Ordering::Relaxed))
}

fn map(folder: &Path) -> io::Result<&'static Counts> {
    // A process that gets the id of an earlier one adds to its counts.
    let path = folder.join(std::process::id().to_string());
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    file.set_len(size_of::<Counts>() as u64)?;
    let mapping = Box::leak(Box::new(memmap2::MmapRaw::map_raw(&file)?));
    // SAFETY: the mapping is page-aligned, long enough and never unmapped, and any bits are counts.
    Ok(unsafe { &*mapping.as_ptr().cast() })
}
