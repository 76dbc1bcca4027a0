//! Counts calls. Under `netfold run` the counts are a mapped file, so they outlive a crash.

use std::env;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use netfold_abi::{Model, Mpi};
use netfold_driver::{Transport, variable};
use netfold_wire::calls::{COUNTS, Call, Reason, index};

/// Set if only one thread is in MPI at a time, so that counting needs no atomic add. An atomic add waits for
/// the stores of MPI's last message, which would slow a call that falls back.
static SINGLE_THREADED: AtomicBool = AtomicBool::new(false);

fn counts() -> &'static [AtomicU64] {
    static UNMAPPED: [AtomicU64; COUNTS] = [const { AtomicU64::new(0) }; COUNTS];
    static TALLY: OnceLock<Option<&[AtomicU64]>> = OnceLock::new();
    let open = || {
        // A process that gets the id of an earlier one adds to its counts.
        let path = Path::new(&env::var_os(variable::TALLY)?).join(std::process::id().to_string());
        netfold_abi::map_shared(&path, COUNTS)
            .map_err(|cause| crate::warn(format!("this rank's calls go uncounted: {cause}")))
            .ok()
    };
    TALLY.get_or_init(open).unwrap_or(&UNMAPPED)
}

/// Maps the counts now, as the program may later have no file descriptor to spare.
pub fn start(mpi: &Mpi, model: Model) {
    SINGLE_THREADED.store(
        model == Model::World && mpi.is_last_user(model) && !mpi.is_multithreaded(),
        Ordering::Relaxed,
    );
    counts();
}

pub fn count(call: Call, outcome: Result<(), Reason>) {
    let count = &counts()[index(call, outcome)];
    match SINGLE_THREADED.load(Ordering::Relaxed) {
        true => count.store(count.load(Ordering::Relaxed) + 1, Ordering::Relaxed),
        false => drop(count.fetch_add(1, Ordering::Relaxed)),
    }
}

/// Under `netfold exec` ranks are on many hosts, so their counts are summed through MPI for the launcher.
pub fn sum_counts(mpi: &Mpi) {
    let Some(path) = env::var_os(variable::TOTAL) else {
        return;
    };
    let own: [u64; COUNTS] = std::array::from_fn(|index| counts()[index].load(Ordering::Relaxed));
    let mut total = mpi.sum(own).map(u64::to_ne_bytes).concat();
    let transport = crate::raw_fallback::transport().map_or("", Transport::name);
    total.extend(transport.bytes());
    if !path.is_empty()
        && mpi.rank_and_size(mpi.world()).0 == 0
        && let Err(cause) = std::fs::write(path, total)
    {
        crate::warn(format!("cannot hand over the counts of calls: {cause}"));
    }
}
