//! A thread for each group that has nonblocking calls, which runs them in order. It never calls
//! MPI, so it needs no thread level, and goes on whatever the rank does.

use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, mpsc};
use std::time::Duration;

use super::Shared;
use netfold_abi::exit;

use crate::job::Job;

/// Rings when any task is done.
static BELL: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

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

/// Sleeps until a task's end makes `ready` true, for at most `limit` and at most a millisecond.
pub fn pause(limit: Duration, ready: impl Fn() -> bool) {
    let guard = BELL.0.lock().unwrap_or_else(PoisonError::into_inner);
    drop(
        BELL.1
            .wait_timeout_while(guard, limit.min(Duration::from_millis(1)), |()| !ready()),
    );
}

/// With the call's number. It keeps the group, as a communicator may be freed while a call runs.
type Work = (Arc<Shared>, Job, u64, Arc<Task>);

/// Once it is dropped, the thread ends after the calls that it has.
pub struct Worker {
    queue: mpsc::Sender<Work>,
    pub last: Option<Arc<Task>>,
}

impl Worker {
    pub fn spawn() -> Self {
        let (queue, tasks) = mpsc::channel::<Work>();
        let work = move || {
            for (shared, mut job, call, task) in tasks {
                // It does not spin, as it may share a core with the rank.
                shared
                    .run(&mut job, call, Duration::ZERO, || {})
                    .unwrap_or_else(|cause| exit(cause));
                drop(shared);
                task.0.get_or_init(|| Some(job).into());
                drop(BELL.0.lock());
                BELL.1.notify_all();
            }
        };
        crate::spawn(work);
        Self { queue, last: None }
    }

    pub(super) fn start(&mut self, shared: &Arc<Shared>, job: Job, call: u64) -> Arc<Task> {
        let task = Arc::<Task>::default();
        self.last = Some(Arc::clone(&task));
        let work = (Arc::clone(shared), job, call, Arc::clone(&task));
        self.queue
            .send(work)
            .expect("the thread outlives its queue");
        task
    }
}
