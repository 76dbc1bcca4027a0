//! Persistent collectives. Ranks may start them in different orders, so each that is offloaded has a group of its own.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use netfold_abi::{CollectiveArgs, Handle, Handles, Held, Mpi, PersistentRequest};
use netfold_collectives::job::Job;
use netfold_collectives::{BlockSizes, Communicators, Offloader, Outcome};
use netfold_driver::CallSpec;
use netfold_wire::calls::{Call, Reason};

use crate::communicator::Communicator;
use crate::{lock, requests, tally};

#[derive(Clone)]
enum Entry {
    /// The request is the library's own, and is only counted.
    Fallback(Call, Reason),
    /// With the number of its [`PersistentRequest`].
    Offloaded(usize, Arc<Mutex<OffloadedCall>>),
}

static ENTRIES: Mutex<BTreeMap<Handle, Entry>> = Mutex::new(BTreeMap::new());
/// The number of entries, and of those that are offloaded. While it is 0, calls skip the lock.
static COUNTS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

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

impl Entry {
    fn counts(&self) -> &'static [AtomicUsize] {
        &COUNTS[..1 + usize::from(matches!(self, Self::Offloaded(..)))]
    }
}

fn insert(entries: &mut BTreeMap<Handle, Entry>, handle: Handle, entry: Entry) {
    (entry.counts().iter()).for_each(|count| _ = count.fetch_add(1, Ordering::Relaxed));
    entries.insert(handle, entry);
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

/// Notes a request that the library has made, so that its starts are counted.
pub fn add_fallback(handle: Handle, call: Call, reason: Reason) {
    insert(&mut lock(&ENTRIES), handle, Entry::Fallback(call, reason));
}

pub fn forget(mpi: &Mpi, request: Handles) {
    let entry = (COUNTS[0].load(Ordering::Relaxed) > 0)
        .then(|| lock(&ENTRIES).remove(&mpi.handle(request, 0)));
    for count in entry.iter().flatten().flat_map(Entry::counts) {
        count.fetch_sub(1, Ordering::Relaxed);
    }
}

fn entries(mpi: &Mpi, array: Handles) -> Vec<(Handle, Entry)> {
    let entries = lock(&ENTRIES);
    (mpi.handles(array))
        .filter_map(|handle| Some((handle, entries.get(&handle)?.clone())))
        .collect()
}

/// To be called once the library has started the requests.
#[inline]
pub fn start(mpi: &'static Mpi, array: Handles) {
    if COUNTS[0].load(Ordering::Relaxed) > 0 {
        (entries(mpi, array).iter()).for_each(|(_, entry)| start_entry(mpi, entry));
    }
}

/// Starts the calls of requests that the library has started with no word to the plugin, as through `dlsym`.
#[inline]
pub fn start_missed(array: Handles) {
    if let Some(mpi) = (COUNTS[1].load(Ordering::Relaxed) > 0)
        .then(Mpi::get)
        .flatten()
    {
        for (handle, entry) in entries(mpi, array) {
            if matches!(entry, Entry::Offloaded(..))
                && !requests::is_pending(handle)
                && mpi.peek(handle).is_none()
            {
                start_entry(mpi, &entry);
            }
        }
    }
}

fn start_entry(mpi: &'static Mpi, entry: &Entry) {
    match entry {
        Entry::Fallback(call, reason) => tally::count(*call, Err(*reason)),
        Entry::Offloaded(_, call) => {
            let call = &mut *lock(call);
            let args = call.args;
            if let Err(reason) = netfold_collectives::offload(mpi, &args, call) {
                mpi.abort(format!(
                    "cannot start an MPI_{}: {}",
                    args.call.name(),
                    reason.explanation()
                ));
            }
            tally::count(args.call, Ok(()));
        }
    }
}

impl Communicators for &mut OffloadedCall {
    type State = OffloadedCall;

    fn with(
        &mut self,
        _: &Mpi,
        _: Handle,
        job: impl FnOnce(&mut OffloadedCall) -> Outcome,
    ) -> Outcome {
        job(self)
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

    fn gathers_scans(&self, _: &CollectiveArgs) -> bool {
        false
    }
}
