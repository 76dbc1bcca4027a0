//! The program's arrays of handles, and the generalized requests that stand for a library's own calls.

use std::ffi::c_int;
use std::ptr::null_mut;

use super::{Address, Handle, Mpi, call};
use crate::{CompletionArgs, CompletionForm, Handles};

/// Above the tags that packing uses on the same communicator.
const MESSAGE_TAG: c_int = 32_001;

impl Mpi {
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

    /// Makes a handle for a matched message, and returns it to the program in `place`. In Open MPI it is that of an empty
    /// message from this rank to itself. MPICH 4.0 crashes on such a message, but its handles are those of requests.
    pub fn start_message(&self, place: Handles) -> Handle {
        if !self.constants.is_open_mpi {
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
        if self.constants.is_open_mpi {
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

unsafe extern "C" fn query(_: Address, status: Address) -> c_int {
    let fill = |mpi: &Mpi| {
        call!(mpi.Status_set_cancelled(status, 0))?;
        call!(mpi.Status_set_elements(status, mpi.constants.byte, 0))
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
