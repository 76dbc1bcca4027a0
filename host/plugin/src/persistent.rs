//! Persistent collectives. Ranks may start them in different orders, so each that is offloaded has a group of its own.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use netfold_abi::{CollectiveArgs, Handle, Handles, Held, Mpi, PersistentRequest};
use netfold_collectives::job::Job;
use netfold_collectives::{BlockSizes, Offloader, Outcome};
use netfold_driver::CallSpec;
use netfold_wire::calls::{Call, Reason};

use crate::communicator::Communicator;
use crate::{lock, requests, session, tally};

#[derive(Clone)]
enum Entry {
    /// The request is the library's own, and is only counted.
    Fallback(Call, Reason),
    /// With the number of its [`PersistentRequest`].
    Offloaded(usize, Arc<Mutex<OffloadedCall>>),
}

static ENTRIES: Mutex<BTreeMap<Handle, Entry>> = Mutex::new(BTreeMap::new());
/// While this is 0, a Start skips the lock.
static ENTRY_COUNT: AtomicUsize = AtomicUsize::new(0);
static HAS_STARTED_ONE: AtomicBool = AtomicBool::new(false);

struct OffloadedCall {
    handle: Handle,
    request: PersistentRequest,
    args: CollectiveArgs,
    /// A communicator that only this call uses, with its group.
    comm: Communicator,
    block_sizes: Option<BlockSizes>,
    /// What `args` refer to.
    _owned: (Held, Vec<Box<[i64]>>),
}

fn insert(entries: &mut BTreeMap<Handle, Entry>, handle: Handle, entry: Entry) {
    entries.insert(handle, entry);
    ENTRY_COUNT.store(entries.len(), Ordering::Relaxed);
}

/// Makes the request of a call that `comm` has a group for.
pub fn add(
    mpi: &Mpi,
    place: Handles,
    mut args: CollectiveArgs,
    comm: Communicator,
    block_sizes: Option<BlockSizes>,
    held: Held,
) {
    let ((rank, size), mut entries) = (comm.rank_and_size(), lock(&ENTRIES));
    let is_taken = |number| {
        (entries.values()).any(|entry| matches!(entry, Entry::Offloaded(own, _) if *own == number))
    };
    let number = (0..usize::MAX)
        .take_while(|&number| is_taken(number))
        .count();
    let (request, handle) = (mpi.create_persistent(place, number), mpi.handle(place, 0));
    let _owned = (held, args.data.copy_arrays(rank, size));
    args.is_persistent = false;
    watch_for_a_start(mpi.world_rank_and_size().0);
    let call = OffloadedCall {
        handle,
        request,
        args,
        comm,
        block_sizes,
        _owned,
    };
    insert(
        &mut entries,
        handle,
        Entry::Offloaded(number, Arc::new(call.into())),
    );
}

/// A program that starts its requests round the plugin would wait for ever, and nothing shows that it has begun to.
fn watch_for_a_start(rank: usize) {
    static WATCHER: Once = Once::new();
    if let Some(limit) = session::stall_warning_delay() {
        WATCHER.call_once(|| crate::spawn(move || warn_unless_started(rank, limit)));
    }
}

fn warn_unless_started(rank: usize, limit: Duration) {
    std::thread::sleep(limit);
    let is_offloaded = |entry: &Entry| matches!(entry, Entry::Offloaded(..));
    if !HAS_STARTED_ONE.load(Ordering::Relaxed) && lock(&ENTRIES).values().any(is_offloaded) {
        crate::warn(format!(
            "rank {rank}: a persistent collective was made {} s ago, but no Start has reached netfold since. \
             After one that the program found by dlsym on the MPI library, a Wait would never end: use RTLD_DEFAULT",
            limit.as_secs_f64()
        ));
    }
}

/// Notes a request that the library has made, so that its starts are counted.
pub fn add_fallback(handle: Handle, call: Call, reason: Reason) {
    insert(&mut lock(&ENTRIES), handle, Entry::Fallback(call, reason));
}

pub fn forget(mpi: &Mpi, request: Handles) {
    if ENTRY_COUNT.load(Ordering::Relaxed) > 0 {
        let mut entries = lock(&ENTRIES);
        let entry = entries.remove(&mpi.handle(request, 0));
        ENTRY_COUNT.store(entries.len(), Ordering::Relaxed);
        // Giving a group up may wait for the controller.
        drop(entries);
        drop(entry);
    }
}

/// To be called once the library has started the requests.
#[inline]
pub fn start(mpi: &'static Mpi, array: Handles) {
    if ENTRY_COUNT.load(Ordering::Relaxed) > 0 {
        let find = |handle| lock(&ENTRIES).get(&handle).cloned();
        (mpi.handles(array).filter_map(find)).for_each(|entry| start_entry(mpi, &entry));
    }
}

fn start_entry(mpi: &'static Mpi, entry: &Entry) {
    match entry {
        Entry::Fallback(call, reason) => tally::count(*call, Err(*reason)),
        Entry::Offloaded(_, call) => {
            HAS_STARTED_ONE.store(true, Ordering::Relaxed);
            let call = &mut *lock(call);
            let args = call.args;
            if let Err(reason) = netfold_collectives::offload(mpi, &args, call) {
                mpi.abort(format!(
                    "cannot start a persistent call, {}: {}",
                    args.call.name(),
                    reason.explanation()
                ));
            }
            tally::count(args.call, Ok(()));
        }
    }
}

impl Offloader for OffloadedCall {
    fn rank_and_size(&self) -> (usize, usize) {
        self.comm.rank_and_size()
    }

    fn offload(
        &mut self,
        mpi: &Mpi,
        _: &CollectiveArgs,
        spec: CallSpec,
        job: impl FnOnce(CallSpec) -> Result<Job, Reason>,
    ) -> Outcome {
        let (group, number) = self
            .comm
            .reserved_group(self.args.data.collective(), &spec)?;
        let task = group.start(job(spec)?, number);
        requests::add_persistent(mpi, self.handle, self.request, task);
        Ok(None)
    }

    fn block_sizes(
        &mut self,
        _: &Mpi,
        _: &CollectiveArgs,
        _: impl FnOnce() -> Result<BlockSizes, Reason>,
    ) -> Result<BlockSizes, Reason> {
        self.block_sizes.clone().ok_or(Reason::CountsAtRoot)
    }
}
