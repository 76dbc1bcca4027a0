//! A worker thread for each group that has nonblocking calls, which runs them in order. The worker never
//! calls MPI, so it needs no MPI thread level, and makes progress whatever the rank does.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, mpsc};
use std::time::Duration;

use netfold_abi::checkers::order_threads;
use netfold_abi::exit;
use netfold_collectives::job::Job;

use super::GroupState;

/// Notified whenever a task finishes.
static TASK_DONE: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

/// Set whenever a task finishes, for the MPI library's polls.
pub static TASK_ENDED: AtomicBool = AtomicBool::new(false);

/// A nonblocking call.
#[derive(Default)]
pub struct Task {
    job: OnceLock<Mutex<Option<Job>>>,
    /// Set if the library does not poll the call's request, so that only an intercepted Wait or Test completes it.
    pub needs_interception: AtomicBool,
}

impl Task {
    pub fn is_done(&self) -> bool {
        self.job.get().is_some()
    }

    /// The job, once it has been run.
    pub fn take(&self) -> Option<Job> {
        let job = self.job.get()?.lock().ok()?.take();
        order_threads();
        job
    }

    fn may_be_stuck(&self) -> bool {
        let is_left = |job: &Mutex<Option<Job>>| crate::lock(job).is_some();
        self.needs_interception.load(Ordering::Relaxed) && self.job.get().is_some_and(is_left)
    }
}

/// Sleeps until a finished task makes `ready` true, for at most `limit` and at most a millisecond.
pub fn wait_for_task(limit: Duration, ready: impl Fn() -> bool) {
    let guard = TASK_DONE.0.lock().unwrap_or_else(PoisonError::into_inner);
    let limit = limit.min(Duration::from_millis(1));
    drop(TASK_DONE.1.wait_timeout_while(guard, limit, |()| !ready()));
}

/// A queued call, with its number. It keeps the group alive, as a communicator may be freed while a call
/// runs.
type QueuedCall = (Arc<GroupState>, Job, u64, Arc<Task>);

/// A handle to the worker thread. Once the handle is dropped, the thread finishes its queued calls and ends.
pub struct Worker {
    queue: mpsc::Sender<QueuedCall>,
    pub last: Option<Arc<Task>>,
}

impl Worker {
    pub fn spawn() -> Self {
        let (queue, tasks) = mpsc::channel::<QueuedCall>();
        crate::spawn(move || work(&tasks));
        Self { queue, last: None }
    }

    pub(super) fn start(&mut self, state: &Arc<GroupState>, job: Job, call: u64) -> Arc<Task> {
        let task = Arc::<Task>::default();
        self.last = Some(Arc::clone(&task));
        let work = (Arc::clone(state), job, call, Arc::clone(&task));
        order_threads();
        let sent = self.queue.send(work);
        sent.expect("the thread outlives its queue");
        task
    }
}

fn work(tasks: &mpsc::Receiver<QueuedCall>) {
    let mut limit = crate::session::stall_warning_delay();
    let mut last: Option<(u32, Arc<Task>)> = None;
    loop {
        let patience = limit.filter(|_| last.is_some());
        match tasks.recv_timeout(patience.unwrap_or(Duration::MAX)) {
            Ok((state, mut job, call, task)) => {
                order_threads();
                // The worker does not spin, as it may share a core with the rank.
                if let Err(cause) = state.run(&mut job, call, Duration::ZERO, || {}) {
                    exit(cause);
                }
                last = Some((state.handle.world_rank, Arc::clone(&task)));
                drop(state);
                order_threads();
                task.job.get_or_init(|| Some(job).into());
                TASK_ENDED.store(true, Ordering::Release);
                drop(TASK_DONE.0.lock());
                TASK_DONE.1.notify_all();
            }
            Err(RecvTimeoutError::Timeout) => {
                if let Some((rank, _)) = last.take().filter(|(_, task)| task.may_be_stuck()) {
                    crate::warn(format!(
                        "rank {rank}: the cards finished a call {} s ago, but no Wait or Test has reached netfold since. \
                         One that the program found by dlsym on the MPI library would wait for ever: use RTLD_DEFAULT",
                        limit.take().unwrap_or_default().as_secs_f64(),
                    ));
                }
            }
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
