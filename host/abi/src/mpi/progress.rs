//! Drives MPI's progress engine while a rank waits outside MPI.

use std::ffi::c_int;
use std::ptr::null_mut;

use super::{Handle, Mpi, call};

/// A tag that no message has. Packing uses the same communicator, but takes a nonzero tag for each message.
const NEVER_SENT: c_int = 0;

/// Lets MPI move the program's messages while a rank waits, by testing a receive
/// that never matches. Without it a peer's `MPI_Send` to this rank could wait for ever.
pub struct Progress<'a> {
    mpi: &'a Mpi,
    request: Option<Handle>,
}

impl<'a> Progress<'a> {
    /// Open MPI polls its slower transports only on every eighth call.
    const TESTS: usize = 8;

    pub fn new(mpi: &'a Mpi) -> Self {
        Self { mpi, request: None }
    }

    /// Lets every transport move its messages.
    pub fn make(&mut self) {
        (0..Self::TESTS).for_each(|_| self.test_once());
    }

    pub fn test_once(&mut self) {
        let mpi = self.mpi;
        let request = self.request.get_or_insert_with(|| {
            let (mut request, byte, comm) = (0, mpi.constants.byte, mpi.private_comm());
            let outcome = call!(mpi.Irecv(null_mut(), 0, byte, 0, NEVER_SENT, comm, &mut request));
            mpi.or_abort(outcome);
            request
        });
        let status = mpi.constants.status_ignore;
        mpi.or_abort(call!(mpi.Test(request, &mut 0, status)));
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        let mpi = self.mpi;
        if let Some(request) = &mut self.request {
            mpi.or_abort(call!(mpi.Cancel(request)));
            mpi.or_abort(call!(mpi.Wait(request, mpi.constants.status_ignore)));
        }
    }
}
