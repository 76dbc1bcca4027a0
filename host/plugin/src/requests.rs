//! The requests of nonblocking calls.
//!
//! Each is a generalized request, so the MPI library's own Wait and Test accept it among any others. Only the
//! program's threads may tell MPI that a request is complete, which they do as they enter a Wait or a Test.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use netfold_abi::{CompletionArgs, Handle, Handles, Mpi, Progress, RequestMap};

use crate::group::{Task, wait_for_task};

const MIN_SLEEP: Duration = Duration::from_micros(50);

type Pending = RequestMap<Arc<Task>>;

/// The number of pending requests. While it is 0, a Wait or a Test skips the lock.
static PENDING_COUNT: AtomicUsize = AtomicUsize::new(0);

fn pending() -> MutexGuard<'static, Pending> {
    static PENDING: Mutex<Pending> = Mutex::new(Pending::new());
    crate::lock(&PENDING)
}

pub fn add(mpi: &Mpi, place: Handles, task: Arc<Task>) {
    let request = mpi.start_request(place);
    pending().add(request, task);
    PENDING_COUNT.fetch_add(1, Ordering::Relaxed);
}

/// The plugin's own requests among the arguments of a Wait or a Test.
pub struct OwnRequests {
    mpi: &'static Mpi,
    tasks: Vec<(Handle, Arc<Task>)>,
    /// The call also has requests of the MPI library's, which progress only while the library is polled.
    has_mpi_requests: bool,
}

impl OwnRequests {
    #[inline]
    pub fn among(requests: Handles) -> Option<Self> {
        (PENDING_COUNT.load(Ordering::Relaxed) > 0).then(|| Self::find(requests))?
    }

    fn find(requests: Handles) -> Option<Self> {
        let (mpi, mut pending) = (Mpi::get()?, pending());
        let active =
            (mpi.handles(requests)).filter(|&request| request != mpi.constants.request_null);
        let task = |request| Some((request, Arc::clone(pending.first(request)?)));
        let tasks = Vec::from_iter(active.clone().filter_map(task));
        let has_mpi_requests = active.count() > tasks.len();
        (!tasks.is_empty()).then_some(Self {
            mpi,
            tasks,
            has_mpi_requests,
        })
    }

    /// Completes the requests whose tasks are done, and returns whether there were any.
    fn complete(&mut self) -> bool {
        let before = self.tasks.len();
        self.tasks.retain(|(request, task)| {
            let is_done = task.is_done();
            // Another thread may have taken the job, in `MPI_Request_get_status`.
            if let Some(job) = is_done.then(|| task.take()).flatten() {
                pending().take(*request);
                PENDING_COUNT.fetch_sub(1, Ordering::Relaxed);
                self.mpi.or_abort(job.finish(self.mpi));
                self.mpi.complete_request(*request);
            }
            !is_done
        });
        self.tasks.len() < before
    }

    pub fn test(mut self) {
        if !self.complete() {
            // The worker may be waiting for this core.
            std::thread::yield_now();
        }
    }

    pub fn wait_for_all(mut self) {
        while !self.tasks.is_empty() {
            self.wait_for_one(None);
        }
    }

    /// Returns `None` once one of the plugin's requests is complete. If `wait`, an `MPI_Waitany` or an
    /// `MPI_Waitsome`, completes one of MPI's requests first, returns its code.
    #[allow(unsafe_code)]
    pub fn wait_for_one(&mut self, wait: Option<&CompletionArgs>) -> Option<c_int> {
        let (mut progress, began) = (Progress::new(self.mpi), Instant::now());
        while !self.complete() {
            // SAFETY: the statuses are the Wait's own.
            let test =
                |wait: &CompletionArgs| unsafe { self.mpi.test_instead(wait, wait.statuses) };
            if let Some((code, true)) = wait.map(test) {
                return Some(code);
            }
            progress.make();
            // Sleeping for a sixteenth of the time waited so far bounds the delay to the library's requests.
            let sleep = if self.has_mpi_requests {
                began.elapsed() / 16
            } else {
                Duration::MAX
            };
            if sleep < MIN_SLEEP {
                std::thread::yield_now();
            } else {
                wait_for_task(sleep, || self.tasks.iter().any(|(_, task)| task.is_done()));
            }
        }
        None
    }
}
