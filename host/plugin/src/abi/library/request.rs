//! Generalized requests, which stand for the plugin's nonblocking calls.

use std::ffi::c_int;
use std::ptr::null_mut;

use super::{Address, Handle, Mpi, call};
use crate::abi::Requests;

impl Mpi {
    /// Makes a request in the program's place for one.
    pub fn start_request(&self, place: Requests) -> Handle {
        self.or_abort(call!(self.Grequest_start(
            query,
            free,
            cancel,
            null_mut(),
            place.address
        )));
        self.requests(place)
            .next()
            .expect("a new request is not null")
    }

    pub fn complete_request(&self, request: Handle) {
        self.or_abort(call!(self.Grequest_complete(request)));
    }

    /// Those that are not `MPI_REQUEST_NULL`.
    pub fn requests(&self, array: Requests) -> impl Iterator<Item = Handle> {
        let count = if array.is_null() {
            0
        } else {
            array.count.max(0) as usize
        };
        let places =
            (0..count).map(move |index| array.address + index * self.constants.handle_size());
        // SAFETY: each is the place of a handle in the program's array.
        let handles = places.map(|place| unsafe { self.read_handle(place as _) });
        handles.filter(|&request| request != self.constants.request_null)
    }

    /// `MPI_Testany`'s code, if it failed or completed a request.
    ///
    /// # Safety
    ///
    /// The arguments are those of the `MPI_Waitany` in progress.
    pub unsafe fn test_any(&self, array: Requests, index: usize, status: usize) -> Option<c_int> {
        let mut done = 0;
        let outcome = call!(self.Testany(array.count, array.address, index, &mut done, status));
        outcome.err().or((done != 0).then_some(0))
    }

    /// As [`Self::test_any`], for `MPI_Waitsome`.
    ///
    /// # Safety
    ///
    /// Likewise.
    pub unsafe fn test_some(
        &self,
        array: Requests,
        done: *mut c_int,
        indices: usize,
        statuses: usize,
    ) -> Option<c_int> {
        let outcome = call!(self.Testsome(array.count, array.address, done, indices, statuses));
        // SAFETY: MPI has just written there.
        outcome
            .err()
            .or_else(|| (unsafe { *done } != 0).then_some(0))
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
