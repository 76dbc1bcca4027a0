//! Gives each communicator an ID that all its ranks compute alike, and tells the simulator of it.

use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use netfold_abi::{CommOrigin, Handle, Handles, Next};
use netfold_trace::action::{Action, WORLD};
use rustc_hash::FxHashMap;

use crate::timer::{Timer, refuse};

pub struct Communicator {
    pub id: u64,
    pub rank: usize,
    /// Each rank's number in the world.
    pub members: Vec<u32>,
    /// How many of its collectives have fallen back.
    pub fallbacks: AtomicU64,
}

#[derive(Default)]
pub struct Communicators {
    known: FxHashMap<Handle, Arc<Communicator>>,
    /// How many have been made, by the hash of their members. All ranks make those in the same order.
    made: FxHashMap<u64, u64>,
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Timer {
    /// `None` for `MPI_COMM_NULL`.
    pub fn communicator(&mut self, handle: Handle) -> Option<Arc<Communicator>> {
        let (mpi, handle) = (self.mpi, self.mpi.masked(handle));
        match self.communicators.known.get(&handle) {
            Some(comm) => Some(Arc::clone(comm)),
            None if mpi.is_null(handle) => None,
            None if mpi.predefined(handle).is_some() => Some(self.add_communicator(handle)),
            None => {
                refuse("a communicator that has been freed, or was made inside another MPI call")
            }
        }
    }

    fn add_communicator(&mut self, handle: Handle) -> Arc<Communicator> {
        let members = self
            .mpi
            .world_ranks(handle)
            .expect("there are no other jobs");
        let id = if self.mpi.is(handle, self.mpi.world()) {
            WORLD
        } else {
            let earlier = self.communicators.made.entry(hash(&members)).or_default();
            *earlier += 1;
            let (comm, members, blocks) = (hash((&members, earlier)), members.clone(), true);
            self.simulator.tell(
                Action::Created {
                    comm,
                    members,
                    blocks,
                },
                0,
            );
            comm
        };
        let comm = Arc::new(Communicator {
            id,
            rank: self.mpi.rank_and_size(handle).0,
            members,
            fallbacks: 0.into(),
        });
        self.communicators.known.insert(handle, Arc::clone(&comm));
        comm
    }

    /// MPI makes the communicator, once all its callers are there. That takes the time of a Barrier.
    pub fn create_communicator(
        &mut self,
        name: &str,
        origin: CommOrigin,
        created: Handles,
        next: Next,
    ) -> Option<c_int> {
        let (key, ranks) = match origin {
            CommOrigin::Parent(parent) => {
                let parent = self.communicator(parent)?;
                self.barrier(&parent);
                (parent.id, parent.members.len())
            }
            CommOrigin::Group(group) => {
                let (members, own) = (
                    self.mpi.world_ranks_of_group(group)?,
                    self.communicator(self.mpi.world())?,
                );
                members.iter().find(|&&rank| rank as usize == own.rank)?;
                (hash(&members), members.len())
            }
            CommOrigin::Merged | CommOrigin::Nonblocking(_) => refuse(format!("MPI_{name}")),
        };
        let ranks = ranks as u32;
        self.simulator.ask(Action::Meet { key, ranks });
        let code = next();
        let mut handle = self.mpi.handle(created, 0);
        if code == 0 && !self.mpi.is_null(handle) {
            // To MPI, all ranks are on one machine.
            if name == "Comm_split_type" {
                let host = hash(std::env::var_os(netfold_driver::variable::HOST));
                handle = self.mpi.narrow(handle, (host >> 33) as c_int);
                self.mpi.set_handle(created, 0, handle);
            }
            self.add_communicator(handle);
        }
        // The ranks take turns again from here.
        self.simulator.ask(Action::Time);
        Some(code)
    }

    /// To be called once MPI has freed the communicator.
    pub fn forget_communicator(&mut self, handle: Handle) {
        if let Some(comm) = self.communicators.known.remove(&handle) {
            self.simulator.tell(Action::Freed(comm.id), 0);
        }
    }
}
