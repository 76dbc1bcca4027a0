//! What the plugin does for its launcher, beside offloading.

use std::env;

use netfold_abi::Mpi;
use netfold_driver::{Transport, variable};

pub fn on_testbed() -> bool {
    env::var_os(variable::TOTAL).is_some()
}

/// Under `netfold exec` ranks are on many hosts, so their counts come together through MPI.
pub fn sum_counts(mpi: &Mpi) {
    let Some(path) = env::var_os(variable::TOTAL) else {
        return;
    };
    let sums = mpi.sum(crate::tally::snapshot());
    let transport = crate::raw_fallback::transport().map_or("", Transport::name);
    let mut total = sums.map(u64::to_ne_bytes).concat();
    total.extend(transport.bytes());
    if !path.is_empty()
        && mpi.rank_and_size(mpi.world()).0 == 0
        && let Err(cause) = std::fs::write(path, total)
    {
        crate::warn(format!("cannot hand over the counts of calls: {cause}"));
    }
}
