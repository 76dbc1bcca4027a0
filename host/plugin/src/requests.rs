//! The requests of nonblocking calls.
//!
//! Each is a generalized request, so the MPI library's own Wait and Test take it among any others.
//! Only the program's threads may tell MPI that one is complete, and do so on their way in.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::abi::{Handle, Mpi, Progress, Requests};
use crate::group::{Task, pause};

const SHORTEST_NAP: Duration = Duration::from_micros(50);

type Pending = BTreeMap<Handle, Arc<Task>>;

/// The length of `pending`, which spares other programs' calls the lock.
static COUNT: AtomicUsize = AtomicUsize::new(0);

fn pending() -> MutexGuard<'static, Pending> {
    static PENDING: Mutex<Pending> = Mutex::new(Pending::new());
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn add(mpi: &Mpi, place: Requests, task: Arc<Task>) {
    let request = mpi.start_request(place);
    pending().insert(request, task);
    COUNT.fetch_add(1, Ordering::Relaxed);
}

/// The plugin's requests among those that a call names, where there are any.
pub struct Ours {
    mpi: &'static Mpi,
    tasks: Vec<(Handle, Arc<Task>)>,
    /// The call names requests of the library's too, which move only while it is polled.
    mixed: bool,
}

impl Ours {
    #[inline]
    pub fn among(requests: Requests) -> Option<Self> {
        (COUNT.load(Ordering::Relaxed) > 0).then(|| Self::find(requests))?
    }

    fn find(requests: Requests) -> Option<Self> {
        let (mpi, pending) = (Mpi::get()?, pending());
        let task = |request| Some((request, Arc::clone(pending.get(&request)?)));
        let tasks = Vec::from_iter(mpi.requests(requests).filter_map(task));
        let mixed = mpi.requests(requests).count() > tasks.len();
        (!tasks.is_empty()).then_some(Self { mpi, tasks, mixed })
    }

    /// Completes those that are done, and returns whether there was one.
    fn complete(&mut self) -> bool {
        let before = self.tasks.len();
        self.tasks.retain(|(request, task)| {
            let is_done = task.is_done();
            // Another thread may have taken it, in `MPI_Request_get_status`.
            if let Some(job) = is_done.then(|| task.take()).flatten() {
                pending().remove(request);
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
            self.wait_for_one(|_| None);
        }
    }

    /// Returns `None` once one of these is complete, unless `other` gives a code first.
    pub fn wait_for_one(&mut self, mut other: impl FnMut(&Mpi) -> Option<c_int>) -> Option<c_int> {
        let (mut progress, began) = (Progress::new(self.mpi), Instant::now());
        while !self.complete() {
            if let Some(code) = other(self.mpi) {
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
