//! The requests of nonblocking calls.
//!
//! Each is a generalized request, so the MPI library's own Wait and Test take it among any others.
//! Only the program's threads may tell MPI that one is complete, and do so on their way in.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use netfold_abi::{CompletionArgs, Handle, Handles, Mpi, Progress, RequestMap};

use crate::group::{Task, pause};

const SHORTEST_NAP: Duration = Duration::from_micros(50);

type Pending = RequestMap<Arc<Task>>;

/// The length of `pending`, which spares other programs' calls the lock.
static COUNT: AtomicUsize = AtomicUsize::new(0);

fn pending() -> MutexGuard<'static, Pending> {
    static PENDING: Mutex<Pending> = Mutex::new(Pending::new());
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn add(mpi: &Mpi, place: Handles, task: Arc<Task>) {
    let request = mpi.start_request(place);
    pending().add(request, task);
    COUNT.fetch_add(1, Ordering::Relaxed);
}

/// The plugin's requests among those that a call names, where there are any.
pub struct OwnRequests {
    mpi: &'static Mpi,
    tasks: Vec<(Handle, Arc<Task>)>,
    /// The call names requests of the library's too, which move only while it is polled.
    mixed: bool,
}

impl OwnRequests {
    #[inline]
    pub fn among(requests: Handles) -> Option<Self> {
        (COUNT.load(Ordering::Relaxed) > 0).then(|| Self::find(requests))?
    }

    fn find(requests: Handles) -> Option<Self> {
        let (mpi, mut pending) = (Mpi::get()?, pending());
        let active =
            (mpi.handles(requests)).filter(|&request| request != mpi.constants.request_null);
        let task = |request| Some((request, Arc::clone(pending.first(request)?)));
        let tasks = Vec::from_iter(active.clone().filter_map(task));
        let mixed = active.count() > tasks.len();
        (!tasks.is_empty()).then_some(Self { mpi, tasks, mixed })
    }

    /// Completes those that are done, and returns whether there was one.
    fn complete(&mut self) -> bool {
        let before = self.tasks.len();
        self.tasks.retain(|(request, task)| {
            let is_done = task.is_done();
            // Another thread may have taken it, in `MPI_Request_get_status`.
            if let Some(job) = is_done.then(|| task.take()).flatten() {
                pending().take(*request);
                COUNT.fetch_sub(1, Ordering::Relaxed);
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
            // The library's requests are seen at most a sixteenth late.
            let nap = if self.mixed {
                began.elapsed() / 16
            } else {
                Duration::MAX
            };
            if nap < SHORTEST_NAP {
                std::thread::yield_now();
            } else {
                pause(nap, || self.tasks.iter().any(|(_, task)| task.is_done()));
            }
        }
        None
    }
}
