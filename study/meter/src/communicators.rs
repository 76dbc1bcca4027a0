//! Gives each communicator an ID that all its ranks compute alike, without exchanging a message.

use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use netfold_abi::{CommMap, Envelope, Handle, Mpi};
use rustc_hash::FxHashMap;

pub struct Communicator {
    pub id: u64,
    pub rank: c_int,
    /// Each member's rank in `MPI_COMM_WORLD`.
    pub members: Vec<u32>,
    pub collectives: AtomicU64,
    /// How many communicators have been created from this one by calls that all its ranks make.
    children: AtomicU64,
}

impl Communicator {
    /// Returns the key of the next communicator that all ranks create from this one.
    pub fn next_child(&self) -> ChildKey {
        (self.id, self.children.fetch_add(1, Ordering::Relaxed))
    }

    /// A communicator of the same ranks, which all of them create in the same call.
    pub fn duplicate(&self) -> Self {
        Self {
            id: hash((&self.members, self.next_child())),
            rank: self.rank,
            members: self.members.clone(),
            collectives: 0.into(),
            children: 0.into(),
        }
    }

    /// A peer's rank in `MPI_COMM_WORLD`, and the channel. `None` for `MPI_PROC_NULL` and for wildcards.
    pub fn address(&self, peer: c_int, tag: c_int) -> Option<(u32, u64)> {
        let peer = *self.members.get(usize::try_from(peer).ok()?)?;
        Some((peer, self.id.wrapping_add(tag.try_into().ok()?)))
    }

    /// The address that a received or probed message came from.
    pub fn source(&self, envelope: Envelope) -> Option<(u32, u64)> {
        self.address(envelope.source, envelope.tag)
    }
}

/// `None` for an intercommunicator, and for one with ranks from outside the world.
type Metered = Option<Arc<Communicator>>;
/// A parent's ID and a serial number, which tell communicators with the same members apart.
type ChildKey = (u64, u64);

pub static COMM_STATES: CommMap<Metered> = CommMap::new();

#[derive(Default)]
pub struct Communicators {
    /// Communicators from `MPI_Comm_idup`, until their first use: MPI allows no attribute on an incomplete
    /// communicator.
    unused: FxHashMap<Handle, Metered>,
    /// How many communicators have been created with no child key, by the hash of their members.
    parentless: FxHashMap<u64, u64>,
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Communicators {
    pub fn get(&mut self, mpi: &Mpi, comm: Handle) -> Metered {
        self.get_or_add(mpi, comm, None)
    }

    /// `key` comes from the parent's [`Communicator::next_child`].
    #[allow(unsafe_code)]
    pub fn get_or_add(&mut self, mpi: &Mpi, comm: Handle, key: Option<ChildKey>) -> Metered {
        let add = || {
            (self.unused.remove(&mpi.masked(comm))).unwrap_or_else(|| self.describe(mpi, comm, key))
        };
        // SAFETY: the meter has one `Communicators`, and this method borrows it mutably.
        unsafe { COMM_STATES.with(mpi, comm, |state| state.get_or_insert_with(add).clone()) }?
    }

    /// Adds the duplicate of `parent` that `MPI_Comm_idup` is creating.
    pub fn add_unused(&mut self, comm: Handle, parent: Metered) -> Metered {
        let described = parent.map(|parent| Arc::new(parent.duplicate()));
        self.unused.insert(comm, described.clone());
        described
    }

    /// Forgets a communicator that is about to be freed, and returns its ID if it has one.
    #[allow(unsafe_code)]
    pub fn forget(&mut self, mpi: &Mpi, comm: Handle) -> Option<u64> {
        // SAFETY: as in `get_or_add`.
        let used = || unsafe { COMM_STATES.with(mpi, comm, |state| state.clone()) }?;
        Some(self.unused.remove(&comm).or_else(used)??.id)
    }

    fn describe(&mut self, mpi: &Mpi, comm: Handle, key: Option<ChildKey>) -> Metered {
        let members = (!mpi.is_inter(comm)).then(|| mpi.world_ranks(comm))??;
        let is_world = key.is_none() && mpi.is(comm, mpi.world());
        let key = key.or(is_world.then_some((0, 0))).unwrap_or_else(|| {
            let earlier = self.parentless.entry(hash(&members)).or_default();
            *earlier += 1;
            (u64::MAX, *earlier)
        });
        Some(Arc::new(Communicator {
            // The world's ID is 0, because a small number takes fewer bytes in a trace.
            id: if is_world { 0 } else { hash((&members, key)) },
            rank: mpi.rank_and_size(comm).0 as c_int,
            members,
            collectives: 0.into(),
            children: 0.into(),
        }))
    }
}
