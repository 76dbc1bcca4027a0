//! Leaves the program most of its file descriptors.

use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::resource::{Resource, getrlimit};

/// The most descriptors that a group keeps open.
const PER_GROUP: u64 = 3;
/// Groups leave at least this many descriptors free, and three for each that they may hold.
const MIN_FREE: u64 = 16;

static GROUPS: AtomicU64 = AtomicU64::new(0);

/// The right of one group to open its descriptors.
pub struct Allowance(());

impl Allowance {
    /// `None` if descriptors are short.
    pub fn new() -> Option<Self> {
        let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
        let free = limit.saturating_sub(std::fs::read_dir("/proc/self/fd").ok()?.count() as u64);
        let (allowance, held) = (
            Self(()),
            PER_GROUP * (GROUPS.fetch_add(1, Ordering::Relaxed) + 1),
        );
        (free >= PER_GROUP + MIN_FREE.max(3 * held)).then_some(allowance)
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        GROUPS.fetch_sub(1, Ordering::Relaxed);
    }
}
