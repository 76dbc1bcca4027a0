//! A rank's membership of a group on the cards.

mod background;
mod handle;
mod repair;
mod set_up;
mod stall;
mod trial;
mod watch;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use netfold_abi::{Mpi, Progress, with_default_floats};
use netfold_collectives::job::Job;
use netfold_driver::choice::GroupInfo;
use netfold_driver::{
    CallError, Claim, HostRole, MAX_REPAIR_PERIOD, MIN_REPAIR_PERIOD, WaitPolicy,
};
use netfold_wire::control::PINNED_FROM_CALL;

use self::background::Worker;
pub use self::background::{TASK_ENDED, Task, wait_for_task};
use self::handle::GroupHandle;
pub use self::repair::{settle_all, unpin_settled};
pub use self::set_up::set_up;
use self::stall::StallMonitor;
pub use self::watch::watch;
use crate::lock;

/// From this many calls with a root in a row, a rank may have finished a call that another has yet to begin.
const JOINS_AHEAD_FROM: u64 = 3;

pub struct Group {
    /// How many groups this process had set up before.
    pub serial: u64,
    info: GroupInfo,
    /// What to add to the number of a communicator's call, in a group that has served earlier communicators.
    earlier_calls: u64,
    /// The group's own rank for each of the communicator's, if their orders differ.
    renumbering: Option<Vec<usize>>,
    /// How many calls in a row have had a root.
    rooted_calls: u64,
    state: Arc<GroupState>,
    worker: Option<Worker>,
}

/// What the program's thread, the worker and the repair thread all use.
struct GroupState {
    handle: GroupHandle,
    /// The program's thread locks this only when the worker has nothing to do, and the repair thread never waits for it.
    activity: Mutex<Activity>,
    /// The group's calls so far, and the bytes of their vectors.
    calls: AtomicU64,
    bytes: AtomicU64,
}

struct Activity {
    role: HostRole,
    /// The number of the latest call that has returned.
    finished: u64,
    /// Watches the rounds that are owed between calls.
    stall: StallMonitor,
}

impl Activity {
    /// How soon the repair thread is needed. `None` if the rank owes nothing.
    fn repair_delay(&mut self) -> Option<Duration> {
        self.role.member()?.repair_delay()
    }
}

impl AsRef<GroupInfo> for Group {
    fn as_ref(&self) -> &GroupInfo {
        &self.info
    }
}

impl Group {
    pub fn key(&self) -> u64 {
        self.state.handle.key
    }

    /// The rank in `MPI_COMM_WORLD` of each of the group's ranks.
    pub fn world_ranks(&self) -> &[u32] {
        &self.state.handle.world_ranks
    }

    /// Protects the group from eviction during the communicator's `call`. Returns false if the group is gone.
    pub fn pin(&mut self, mpi: &Mpi, call: u64, blocking: bool) -> bool {
        let claim = (self.state.handle).pin(self.earlier_calls + call, call < PINNED_FROM_CALL);
        if claim == Claim::Lost {
            // The job survives only if every rank has lost the group at this same call. A set-up checks that, but a
            // nonblocking call makes none.
            self.settle(mpi);
            if !blocking && self.rooted_calls >= JOINS_AHEAD_FROM {
                let rank = self.state.handle.world_rank;
                mpi.abort(format!("rank {rank}: the controller has lost its group, and its ranks may be in different calls"));
            }
        }
        matches!(claim, Claim::Held | Claim::Unanswered)
    }

    pub fn make_persistent(&self) {
        lock(&self.state.handle.pin).is_persistent = true;
    }

    /// Ends a call for which the group was pinned or set up, but not used.
    pub fn skip(&self, call: u64) {
        let activity = lock(&self.state.activity);
        self.state.end_call(activity, self.earlier_calls + call);
    }

    /// Runs a blocking call, after the nonblocking ones that came before it.
    pub fn run(&mut self, mpi: &Mpi, job: &mut Job, call: u64) {
        let mut progress = Progress::new(mpi);
        self.drain(&mut progress);
        self.prepare(job);
        let (call, spin) = (
            self.earlier_calls + call,
            self.state.handle.session.settings.spin,
        );
        if let Err(cause) = self.state.run(job, call, spin, || progress.make()) {
            mpi.abort(cause);
        }
    }

    pub fn start(&mut self, mut job: Job, call: u64) -> Arc<Task> {
        self.prepare(&mut job);
        let worker = self.worker.get_or_insert_with(Worker::spawn);
        worker.start(&self.state, job, self.earlier_calls + call)
    }

    /// Counts a call, and gives its root the group's own number.
    fn prepare(&mut self, job: &mut Job) {
        self.rooted_calls = job.spec.root.map_or(0, |_| self.rooted_calls + 1);
        self.state.calls.fetch_add(1, Ordering::Relaxed);
        self.state
            .bytes
            .fetch_add(job.spec.bytes as u64, Ordering::Relaxed);
        if let (Some(root), Some(ranks)) = (&mut job.spec.root, &self.renumbering) {
            *root = ranks[*root];
        }
    }

    /// Waits until the rank owes nothing, and releases the group.
    pub fn end(mut self, mpi: &Mpi) {
        self.settle(mpi);
    }

    fn settle(&mut self, mpi: &Mpi) {
        let mut progress = Progress::new(mpi);
        self.drain(&mut progress);
        if let Err(cause) = self.state.settle(|| progress.make()) {
            mpi.abort(cause);
        }
    }

    fn drain(&mut self, progress: &mut Progress) {
        if let Some(last) = self.worker.as_mut().and_then(|worker| worker.last.take()) {
            while !last.is_done() {
                wait_for_task(Duration::MAX, || last.is_done());
                progress.make();
            }
        }
    }

    /// Readies the group of a freed communicator for another. `None` if a nonblocking call is still running on it, or if
    /// a new group might get more room.
    pub fn recycle(mut self) -> Option<Self> {
        if self.info.is_squeezed || self.has_running_task() {
            return None;
        }
        self.worker = None;
        let freed = lock(&self.state.handle.pin).recycle();
        self.state.end_call(lock(&self.state.activity), freed);
        self.earlier_calls = freed + 1;
        Some(self)
    }

    /// Gives the group to a communicator of the same ranks, in any order.
    pub fn adopt(mut self, world_ranks: &[u32]) -> Self {
        self.renumbering = (world_ranks != self.world_ranks()).then(|| {
            let mut own = Vec::from_iter(self.world_ranks().iter().zip(0..));
            own.sort_unstable();
            let find = |rank| own[own.partition_point(|own| own.0 < rank)].1;
            world_ranks.iter().map(find).collect()
        });
        self
    }

    fn has_running_task(&self) -> bool {
        let last = self.worker.as_ref().and_then(|worker| worker.last.as_ref());
        last.is_some_and(|task| !task.is_done())
    }

    /// The number of the latest call, if the rank owes no round.
    fn finished_if_settled(&self) -> Option<u64> {
        let mut activity = lock(&self.state.activity);
        let (owed, finished) = (activity.repair_delay(), activity.finished);
        drop(activity);
        // The repair thread drops a group that it finds locked.
        owed.inspect(|&delay| repair::schedule(&self.state, delay));
        owed.is_none().then_some(finished)
    }
}

/// Releases the group now if it is idle. Otherwise the last thread to use it does.
impl Drop for Group {
    fn drop(&mut self) {
        if !self.has_running_task() && self.finished_if_settled().is_some() {
            self.state.handle.release();
        }
    }
}

impl GroupState {
    fn run(
        self: &Arc<Self>,
        job: &mut Job,
        call: u64,
        spin: Duration,
        idle: impl FnMut(),
    ) -> Result<(), String> {
        let mut activity = lock(&self.activity);
        let run = |policy: &mut WaitPolicy| activity.role.run(&mut job.call(), policy);
        with_default_floats(|| self.watched(spin, idle, run))?;
        self.end_call(activity, call);
        Ok(())
    }

    fn unpin_if_settled(self: &Arc<Self>) {
        let Ok(mut activity) = self.activity.try_lock() else {
            return;
        };
        let (owed, finished) = (activity.repair_delay(), activity.finished);
        drop(activity);
        match owed {
            // The repair thread drops a group that it finds locked.
            Some(delay) => repair::schedule(self, delay),
            None => self.handle.unpin(finished),
        }
    }

    /// Returns once this rank owes no round.
    fn settle(&self, idle: impl FnMut()) -> Result<(), String> {
        match lock(&self.activity).role.member() {
            Some(member) => self.watched(Duration::ZERO, idle, |policy| member.settle(policy)),
            None => Ok(()),
        }
    }

    /// Runs a `wait` under a stall monitor.
    fn watched(
        &self,
        spin: Duration,
        mut idle: impl FnMut(),
        wait: impl FnOnce(&mut WaitPolicy) -> Result<(), CallError>,
    ) -> Result<(), String> {
        let mut stall = StallMonitor::default();
        let idle = &mut |status| {
            idle();
            stall.poll(&self.handle, status)
        };
        wait(&mut WaitPolicy { spin, idle }).map_err(|error| stall.explain(&self.handle, &error))
    }

    /// Leaves repairing and unpinning to the repair thread. A group is often used again at once, and then the
    /// controller need not hear of it.
    fn end_call(self: &Arc<Self>, mut activity: std::sync::MutexGuard<Activity>, call: u64) {
        activity.finished = call;
        let owed = activity.repair_delay();
        drop(activity);
        let delay = match (owed, self.handle.wants_unpin(call)) {
            (None, false) => return,
            (_, true) if call < PINNED_FROM_CALL => MIN_REPAIR_PERIOD,
            (None, true) => MAX_REPAIR_PERIOD,
            (Some(delay), _) => delay,
        };
        repair::schedule(self, delay);
    }
}
