//! The requests of nonblocking calls.
//!
//! Each is a request of the MPI library's, so its own Wait and Test accept it among any others. Only the program's threads
//! may tell MPI that a request is complete. They do so as they enter a Wait or a Test, or when the library polls.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use netfold_abi::{CompletionArgs, Handle, Handles, Mpi, PersistentRequest, Progress, RequestMap};

use crate::group::{TASK_ENDED, Task, wait_for_task};

const MIN_SLEEP: Duration = Duration::from_micros(50);

#[derive(Clone)]
struct Request {
    task: Arc<Task>,
    /// `None` in a generalized request.
    persistent: Option<PersistentRequest>,
}

type Pending = RequestMap<Request>;

/// The number of pending requests. While it is 0, a Wait or a Test skips the lock.
static PENDING_COUNT: AtomicUsize = AtomicUsize::new(0);

fn pending() -> MutexGuard<'static, Pending> {
    static PENDING: Mutex<Pending> = Mutex::new(Pending::new());
    crate::lock(&PENDING)
}

/// Makes a request for a task, and returns it to the program in `place`.
pub fn add(mpi: &Mpi, place: Handles, task: Arc<Task>) {
    let (handle, is_polled) = mpi.start_polled_request(place, poll);
    insert(
        handle,
        Request {
            task,
            persistent: None,
        },
        is_polled,
    );
}

/// Ties a persistent request that the program has just started to a task.
pub fn add_persistent(mpi: &Mpi, handle: Handle, request: PersistentRequest, task: Arc<Task>) {
    let persistent = Some(request);
    insert(
        handle,
        Request { task, persistent },
        mpi.poll_in_progress(poll),
    );
}

fn insert(handle: Handle, request: Request, is_polled: bool) {
    (request.task.needs_interception).store(!is_polled, Ordering::Relaxed);
    PENDING_COUNT.fetch_add(1, Ordering::Relaxed);
    pending().add(handle, request);
    // The task may have ended before a poll could find it.
    TASK_ENDED.store(true, Ordering::Release);
}

/// Completes a request if its task is done, and returns whether it is.
fn complete(mpi: &Mpi, handle: Handle, Request { task, persistent }: &Request) -> bool {
    let is_done = task.is_done();
    // Another thread may have taken the job, in a poll or in `MPI_Request_get_status`.
    if let Some(job) = is_done.then(|| task.take()).flatten() {
        mpi.or_abort(job.finish(mpi));
        match *persistent {
            Some(request) => mpi.complete_persistent(request),
            None => mpi.complete_request(handle),
        }
        // If the handle is in use again already, this is the older of its entries.
        pending().take(handle);
        PENDING_COUNT.fetch_sub(1, Ordering::Relaxed);
    }
    is_done
}

/// Completes every request whose task is done. The library calls this while it waits.
fn poll(mpi: &'static Mpi) {
    thread_local!(static IS_POLLING: Cell<bool> = const { Cell::new(false) });
    if !TASK_ENDED.load(Ordering::Relaxed) || IS_POLLING.replace(true) {
        return;
    }
    TASK_ENDED.swap(false, Ordering::AcqRel);
    let done = Vec::from_iter(
        (pending()
            .iter()
            .filter(|(_, request)| request.task.is_done()))
        .map(|(handle, request)| (handle, request.clone())),
    );
    for (handle, request) in done {
        complete(mpi, handle, &request);
    }
    IS_POLLING.set(false);
}

/// The plugin's own requests among the arguments of a Wait or a Test.
pub struct OwnRequests {
    mpi: &'static Mpi,
    tasks: Vec<(Handle, Request)>,
    /// The call also has requests of the MPI library's, which progress only while the library is polled.
    has_mpi_requests: bool,
}

impl OwnRequests {
    #[inline]
    pub fn among(requests: Handles) -> Option<Self> {
        (PENDING_COUNT.load(Ordering::Relaxed) > 0).then(|| Self::find(requests))?
    }

    fn find(requests: Handles) -> Option<Self> {
        let (mpi, pending) = (Mpi::get()?, pending());
        let active =
            (mpi.handles(requests)).filter(|&request| request != mpi.constants.request_null);
        let task = |request| Some((request, pending.last(request)?.clone()));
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
        self.tasks
            .retain(|(handle, request)| !complete(self.mpi, *handle, request));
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
                wait_for_task(sleep, || {
                    self.tasks.iter().any(|(_, request)| request.task.is_done())
                });
            }
        }
        None
    }
}
