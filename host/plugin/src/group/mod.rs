//! A rank's membership of a group on the cards.

mod background;
mod set_up;
mod stall;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use netfold_abi::{Mpi, Progress};
use netfold_driver::{HostRole, RankLayout, WaitPolicy};

use self::background::Worker;
pub use self::background::{Task, wait_for_task};
pub use self::set_up::set_up;
use self::stall::StallMonitor;
use crate::float_mode::with_default_floats;
use crate::job::Job;
use crate::session::Session;

/// Before the call with this number, a group is unpinned between calls, and a busier communicator may evict
/// it.
pub const PINNED_FROM_CALL: u64 = 16;

/// This rank's reference to a group at the controller. Dropping the handle releases the group.
struct GroupHandle {
    session: &'static Session,
    key: u64,
    layout: Arc<RankLayout>,
    /// The rank in `MPI_COMM_WORLD` of each rank.
    world_ranks: Vec<u64>,
    /// This rank in `MPI_COMM_WORLD`.
    world_rank: u64,
}

impl GroupHandle {
    /// Errors are ignored: a controller that misses the request leaves the group pinned, which is safe.
    fn unpin(&self, call: u64) {
        if call < PINNED_FROM_CALL {
            self.session.control().unpin(self.key, call).ok();
        }
    }
}

impl Drop for GroupHandle {
    fn drop(&mut self) {
        // If the request fails, the connection is lost, which releases the group too.
        self.session.control().release(self.key).ok();
    }
}

pub struct Group {
    pub window: u16,
    state: Arc<GroupState>,
    worker: Option<Worker>,
}

/// What the program's thread and the worker both use.
struct GroupState {
    handle: GroupHandle,
    /// Never contended: the program's thread locks the role only when the worker has nothing to do.
    role: Mutex<HostRole>,
}

impl Group {
    /// Protects the group from eviction during `call`. Returns false if it has been evicted already.
    pub fn pin(&self, call: u64) -> bool {
        let GroupHandle { session, key, .. } = &self.state.handle;
        call > PINNED_FROM_CALL || session.control().pin(*key, call).unwrap_or(true)
    }

    /// Lets a group that was set up in advance be evicted, as if it had finished `call`.
    pub fn unpin(&self, call: u64) {
        self.state.handle.unpin(call);
    }

    /// Runs a blocking call, after the nonblocking ones that came before it.
    pub fn run(&mut self, mpi: &Mpi, job: &mut Job, call: u64) {
        let mut progress = Progress::new(mpi);
        self.drain(&mut progress);
        let spin = self.state.handle.session.settings.spin;
        if let Err(cause) = self.state.run(job, call, spin, || progress.make()) {
            mpi.abort(cause);
        }
    }

    pub fn start(&mut self, job: Job, call: u64) -> Arc<Task> {
        let worker = self.worker.get_or_insert_with(Worker::spawn);
        worker.start(&self.state, job, call)
    }

    /// Waits for the nonblocking calls, and releases the group. A drop leaves the release to the worker's
    /// last call.
    pub fn end(mut self, mpi: &Mpi) {
        self.drain(&mut Progress::new(mpi));
    }

    fn drain(&mut self, progress: &mut Progress) {
        if let Some(last) = self.worker.as_mut().and_then(|worker| worker.last.take()) {
            while !last.is_done() {
                wait_for_task(Duration::MAX, || last.is_done());
                progress.make();
            }
        }
    }
}

impl GroupState {
    fn run(
        &self,
        job: &mut Job,
        call: u64,
        spin: Duration,
        mut idle: impl FnMut(),
    ) -> Result<(), String> {
        let mut stall = StallMonitor::default();
        let idle = &mut |status| {
            idle();
            stall.poll(&self.handle, status)
        };
        let mut role = self.role.lock().unwrap_or_else(PoisonError::into_inner);
        let mut policy = WaitPolicy { spin, idle };
        if let Err(error) = with_default_floats(|| role.run(&mut job.call(), &mut policy)) {
            let cause = stall.give_up_reason().unwrap_or(error.to_string());
            return Err(format!("rank {}: {cause}", self.handle.world_rank));
        }
        self.handle.unpin(call);
        Ok(())
    }
}
