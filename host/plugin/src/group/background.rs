//! A worker thread for each group that has nonblocking calls, which runs them in order. The worker never
//! calls MPI, so it needs no MPI thread level, and makes progress whatever the rank does.

use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, mpsc};
use std::time::Duration;

use netfold_abi::exit;
use netfold_collectives::job::Job;

use super::GroupState;

/// Notified whenever a task finishes.
static TASK_DONE: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

/// A nonblocking call.
#[derive(Default)]
pub struct Task(OnceLock<Mutex<Option<Job>>>);

impl Task {
    pub fn is_done(&self) -> bool {
        self.0.get().is_some()
    }

    /// The job, once it has been run.
    pub fn take(&self) -> Option<Job> {
        self.0.get()?.lock().ok()?.take()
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
        crate::spawn(move || {
            for (state, mut job, call, task) in tasks {
                // The worker does not spin, as it may share a core with the rank.
                if let Err(cause) = state.run(&mut job, call, Duration::ZERO, || {}) {
                    exit(cause);
                }
                drop(state);
                task.0.get_or_init(|| Some(job).into());
                drop(TASK_DONE.0.lock());
                TASK_DONE.1.notify_all();
            }
        });
        Self { queue, last: None }
    }

    pub(super) fn start(&mut self, state: &Arc<GroupState>, job: Job, call: u64) -> Arc<Task> {
        let task = Arc::<Task>::default();
        self.last = Some(Arc::clone(&task));
        let work = (Arc::clone(state), job, call, Arc::clone(&task));
        let sent = self.queue.send(work);
        sent.expect("the thread outlives its queue");
        task
    }
}
