//! The program's arrays of handles, and the generalized requests that stand for a library's own calls.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{Address, CancelFn, FreeFn, Handle, Mpi, QueryFn, call};
use crate::{Abi, CompletionArgs, CompletionForm, Handles, Progress};

/// Above the tags that packing uses on the same communicator.
const MESSAGE_TAG: c_int = 32_001;

/// The function that the library calls while it waits, to have requests completed.
static POLL: OnceLock<fn(&'static Mpi)> = OnceLock::new();

/// A persistent request that netfold completes. To the library it is a receive of an empty message, so every form of Start,
/// Wait and Test takes it.
#[derive(Clone, Copy)]
pub struct PersistentRequest {
    comm: Handle,
    tag: c_int,
}

impl Mpi {
    /// Returns the request to the program in `place`. No other that is in use may have the same `number`.
    pub fn create_persistent(&self, place: Handles, number: usize) -> PersistentRequest {
        let (direct, comm, tag) = (
            &self.direct,
            self.private_comm(),
            MESSAGE_TAG + 1 + number as c_int,
        );
        self.or_abort(call!(direct.Recv_init(
            null_mut(),
            0,
            self.constants.byte,
            0,
            tag,
            comm,
            place.address
        )));
        PersistentRequest { comm, tag }
    }

    /// The request must have been started.
    pub fn complete_persistent(&self, PersistentRequest { comm, tag }: PersistentRequest) {
        let direct = &self.direct;
        self.or_abort(call!(direct.Send(
            null_mut(),
            0,
            self.constants.byte,
            0,
            tag,
            comm
        )));
    }

    /// Has the library call `poll` whenever it waits for anything, and returns whether it can. Only Open MPI can.
    pub fn poll_in_progress(&self, poll: fn(&'static Mpi)) -> bool {
        static REGISTERED_IN: AtomicU32 = AtomicU32::new(0);
        static REGISTER: OnceLock<Option<usize>> = OnceLock::new();
        type Register = unsafe extern "C" fn(extern "C" fn() -> c_int) -> c_int;
        POLL.get_or_init(|| poll);
        let find = || Some(self.library.function(c"opal_progress_register")?.as_ptr() as usize);
        let Some(register) = *REGISTER.get_or_init(find) else {
            return false;
        };
        if REGISTERED_IN.load(Ordering::Relaxed) != self.epoch
            && REGISTERED_IN.swap(self.epoch, Ordering::Relaxed) != self.epoch
        {
            // SAFETY: the function takes a callback with no arguments.
            unsafe { std::mem::transmute::<usize, Register>(register)(run_poll) };
        }
        true
    }

    /// As [`Self::start_request`]. Also returns whether the library calls `poll` while it waits for the request, so that even a
    /// Wait that is not intercepted ends.
    pub fn start_polled_request(&self, place: Handles, poll: fn(&'static Mpi)) -> (Handle, bool) {
        static START: OnceLock<Option<usize>> = OnceLock::new();
        type Callback = extern "C" fn() -> c_int;
        type Start = unsafe extern "C" fn(
            QueryFn,
            FreeFn,
            CancelFn,
            Callback,
            Callback,
            Address,
            usize,
        ) -> c_int;
        let find = || Some(self.library.function(c"MPIX_Grequest_start")?.as_ptr() as usize);
        let is_polled = self.poll_in_progress(poll);
        let Some(start) = *START.get_or_init(find) else {
            return (self.start_request(place), is_polled);
        };
        // SAFETY: MPICH's extension takes a function that polls and one that waits, which may ignore their arguments.
        let code = unsafe {
            std::mem::transmute::<usize, Start>(start)(
                query,
                free,
                cancel,
                progress_and_poll,
                progress_and_poll,
                null_mut(),
                place.address,
            )
        };
        self.or_abort(if code == 0 { Ok(()) } else { Err(code) });
        (self.handle(place, 0), true)
    }

    /// Makes a generalized request, and returns it to the program in `place`.
    pub fn start_request(&self, place: Handles) -> Handle {
        let outcome = call!(self.Grequest_start(query, free, cancel, null_mut(), place.address));
        self.or_abort(outcome);
        self.handle(place, 0)
    }

    pub fn complete_request(&self, request: Handle) {
        self.or_abort(call!(self.Grequest_complete(request)));
    }

    /// Completes and frees a generalized request.
    pub fn end_request(&self, mut request: Handle) {
        self.complete_request(request);
        self.or_abort(call!(self.Wait(&mut request, self.constants.status_ignore)));
    }

    /// Makes a handle for a matched message, and returns it to the program in `place`. It is that of an empty message from this
    /// rank to itself. MPICH 4.0 crashes on such a message, but in its ABI a message's handle is like a request's.
    pub fn start_message(&self, place: Handles) -> Handle {
        if self.constants.abi == Abi::Mpich {
            return self.start_request(place);
        }
        let (comm, byte, mut request) = (self.private_comm(), self.constants.byte, 0);
        self.or_abort(call!(self.Isend(
            null_mut(),
            0,
            byte,
            0,
            MESSAGE_TAG,
            comm,
            &mut request
        )));
        self.or_abort(call!(self.Request_free(&mut request)));
        self.or_abort(call!(self.Mprobe(
            0,
            MESSAGE_TAG,
            comm,
            place.address,
            self.constants.status_ignore
        )));
        self.handle(place, 0)
    }

    /// Frees a handle from [`Self::start_message`], and leaves `MPI_MESSAGE_NULL` in its place.
    pub fn end_message(&self, place: Handles) {
        if self.constants.abi != Abi::Mpich {
            return self.receive_empty_message(place);
        }
        self.end_request(self.handle(place, 0));
        self.set_handle(place, 0, self.constants.request_null);
    }

    pub fn receive_empty_message(&self, place: Handles) {
        let (byte, status) = (self.constants.byte, self.constants.status_ignore);
        self.or_abort(call!(self.Mrecv(
            null_mut(),
            0,
            byte,
            place.address,
            status
        )));
    }

    /// The handle at `index`, or 0 if the array has no such entry.
    pub fn handle(&self, array: Handles, index: usize) -> Handle {
        let place = self.address(array, index).unwrap_or(0);
        // SAFETY: the address is null, or that of a handle in the program's array.
        unsafe { self.constants.read_handle(place as _) }
    }

    pub fn set_handle(&self, array: Handles, index: usize, handle: Handle) {
        if let Some(place) = self.address(array, index) {
            let (bytes, size) = (handle.to_le_bytes(), self.constants.handle_size());
            // SAFETY: the address is that of a handle in the program's array.
            unsafe { std::ptr::copy(bytes.as_ptr(), place as *mut u8, size) }
        }
    }

    fn address(&self, array: Handles, index: usize) -> Option<usize> {
        (array.indices().contains(&index))
            .then(|| array.address + index * self.constants.handle_size())
    }

    pub fn handles(&self, array: Handles) -> impl Iterator<Item = Handle> + Clone {
        array.indices().map(move |index| self.handle(array, index))
    }

    /// Makes the Test that matches an `MPI_Waitany` or an `MPI_Waitsome`. Returns its code, and whether
    /// the Wait would have returned. For other forms it does nothing.
    ///
    /// # Safety
    ///
    /// `statuses` is valid as the status argument of the Wait.
    pub unsafe fn test_instead(&self, wait: &CompletionArgs, statuses: usize) -> (c_int, bool) {
        let (Handles { address, count }, mut flag) = (wait.requests, 0);
        let outcome = match wait.form {
            CompletionForm::All => Ok(()),
            CompletionForm::Any(index) => {
                call!(self.Testany(count, address, index.0, &mut flag, statuses))
            }
            CompletionForm::Several(done, indices) => {
                call!(self.Testsome(count, address, done.0, indices.0, statuses))
                    .map(|()| flag = done.get())
            }
        };
        outcome.map_or_else(|code| (code, true), |()| (0, flag != 0))
    }
}

extern "C" fn run_poll() -> c_int {
    if let Some((mpi, poll)) = Mpi::get().zip(POLL.get()) {
        crate::checkers::unchecked(|| poll(mpi));
    }
    0
}

/// MPICH calls this until the request is complete, and moves no message in between.
extern "C" fn progress_and_poll() -> c_int {
    Mpi::get().inspect(|mpi| Progress::new(mpi).test_once());
    run_poll()
}

unsafe extern "C" fn query(_: Address, status: Address) -> c_int {
    let fill = |mpi: &Mpi| {
        call!(mpi.Status_set_cancelled(status, 0))?;
        call!(mpi.Status_set_elements_x(status, mpi.constants.byte, 0))
    };
    Mpi::get().and_then(|mpi| fill(mpi).err()).unwrap_or(0)
}

unsafe extern "C" fn free(_: Address) -> c_int {
    0
}

/// MPI does not allow a collective to be cancelled.
unsafe extern "C" fn cancel(_: Address, _: c_int) -> c_int {
    0
}
