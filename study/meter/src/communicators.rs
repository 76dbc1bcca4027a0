//! Gives each communicator a number that all its ranks work out alike, with no message between them.

use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use netfold_abi::{CommMap, Handle, Mpi};
use rustc_hash::FxHashMap;

pub struct Communicator {
    pub id: u64,
    pub rank: c_int,
    /// The world's rank of each rank.
    pub members: Vec<u32>,
    pub collectives: AtomicU64,
    /// How many communicators all its ranks have made from it.
    children: AtomicU64,
}

impl Communicator {
    /// Names the next communicator that all its ranks make from it.
    pub fn next_child(&self) -> (u64, u64) {
        (self.id, self.children.fetch_add(1, Ordering::Relaxed))
    }

    /// The world's rank of a peer, and the channel. `None` for `MPI_PROC_NULL` and for wildcards.
    pub fn address(&self, peer: c_int, tag: c_int) -> Option<(u32, u64)> {
        let peer = *self.members.get(usize::try_from(peer).ok()?)?;
        Some((peer, self.id.wrapping_add(tag.try_into().ok()?)))
    }
}

/// `None` for an intercommunicator, and for one with ranks from outside the world.
type Metered = Option<Arc<Communicator>>;

pub static KNOWN: CommMap<Metered> = CommMap::new();

#[derive(Default)]
pub struct Communicators {
    /// Those of `MPI_Comm_idup` until their first use, as MPI allows no attribute before they are complete.
    unused: FxHashMap<Handle, Metered>,
    /// How many there have been with no such parent, by the hash of their members.
    made: FxHashMap<u64, u64>,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Communicators {
    pub fn get(&mut self, mpi: &Mpi, comm: Handle) -> Metered {
        self.get_or_add(mpi, comm, None)
    }

    /// `birth` is from the parent's [`Communicator::next_child`].
    #[allow(unsafe_code)]
    pub fn get_or_add(&mut self, mpi: &Mpi, comm: Handle, birth: Option<(u64, u64)>) -> Metered {
        let add = || {
            (self.unused.remove(&mpi.masked(comm)))
                .unwrap_or_else(|| self.describe(mpi, comm, birth))
        };
        // SAFETY: the meter has one `Communicators`, and this borrows it.
        unsafe { KNOWN.with(mpi, comm, |state| state.get_or_insert_with(add).clone()) }?
    }

    /// Adds the communicator that `MPI_Comm_idup` is making of `parent`.
    pub fn add_unused(
        &mut self,
        mpi: &Mpi,
        comm: Handle,
        parent: Handle,
        birth: Option<(u64, u64)>,
    ) {
        let described = self.describe(mpi, parent, birth);
        self.unused.insert(comm, described);
    }

    pub fn forget_unused(&mut self, comm: Handle) {
        self.unused.remove(&comm);
    }

    fn describe(&mut self, mpi: &Mpi, comm: Handle, birth: Option<(u64, u64)>) -> Metered {
        let members = (!mpi.is_inter(comm)).then(|| mpi.world_ranks(comm))??;
        let is_world = birth.is_none() && mpi.is(comm, mpi.world());
        let birth = birth.unwrap_or_else(|| {
            let earlier = self.made.entry(hash(&members)).or_default();
            *earlier += 1;
            (u64::MAX, *earlier)
        });
        Some(Arc::new(Communicator {
            // A small number takes less room in a trace.
            id: if is_world { 0 } else { hash((&members, birth)) },
            rank: mpi.rank_and_size(comm).0 as c_int,
            members,
            collectives: 0.into(),
            children: 0.into(),
        }))
    }
}
