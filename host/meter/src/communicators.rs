//! Gives each communicator a number that all its ranks work out alike, with no message between them.

use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use netfold_abi::Handle;
use rustc_hash::FxHashMap;

use crate::mpi::Mpi;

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

#[derive(Default)]
pub struct Communicators {
    /// `None` for one that is not metered.
    known: FxHashMap<Handle, Option<Arc<Communicator>>>,
    /// How many there have been with no such parent, by the hash of their members.
    made: FxHashMap<u64, u64>,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Communicators {
    pub fn get(&mut self, mpi: &Mpi, comm: Handle) -> Option<Arc<Communicator>> {
        let comm = mpi.plain(comm);
        self.known
            .get(&comm)
            .cloned()
            .unwrap_or_else(|| self.add(mpi, comm, comm, None))
    }

    /// Adds one that has the same ranks as `like`. `birth` is from [`Communicator::next_child`].
    pub fn add(
        &mut self,
        mpi: &Mpi,
        comm: Handle,
        like: Handle,
        birth: Option<(u64, u64)>,
    ) -> Option<Arc<Communicator>> {
        let found = mpi.members(mpi.plain(like)).map(|members| {
            let birth = birth.unwrap_or_else(|| {
                let earlier = self.made.entry(hash(&members)).or_default();
                *earlier += 1;
                (u64::MAX, *earlier)
            });
            // A small number takes less room in a trace.
            let id = if comm == mpi.constants.world {
                0
            } else {
                hash((&members, birth))
            };
            Arc::new(Communicator {
                id,
                rank: mpi.rank_and_size(like).0,
                members,
                collectives: 0.into(),
                children: 0.into(),
            })
        });
        self.known.insert(comm, found.clone());
        found
    }

    pub fn remove(&mut self, comm: Handle) {
        self.known.remove(&comm);
    }
}
