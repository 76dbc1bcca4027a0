//! Reads and writes `MPI_Status`.

use std::ffi::c_int;

use super::{Handle, Mpi, call};

/// Storage for any ABI's `MPI_Status`.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub struct Status([c_int; 8]);

/// What a status says of a message. `source` is a rank of its communicator.
#[derive(Clone, Copy)]
pub struct Envelope {
    pub source: c_int,
    pub tag: c_int,
    pub bytes: u64,
}

impl Mpi {
    /// The address of the program's statuses, or of `spare` if the program passed `MPI_STATUS_IGNORE`.
    pub fn statuses(&self, given: usize, spare: &mut [Status]) -> usize {
        if given == self.constants.status_ignore {
            spare.as_mut_ptr() as usize
        } else {
            given
        }
    }

    /// The envelope in the status at `index`, or `None` if the receive was cancelled.
    ///
    /// # Safety
    ///
    /// MPI has filled the status of that index.
    pub unsafe fn envelope(&self, statuses: usize, index: usize) -> Option<Envelope> {
        // SAFETY: the caller guarantees that MPI has filled this status.
        let (envelope, is_cancelled) = unsafe { self.status(statuses, index) };
        (!is_cancelled).then_some(envelope)
    }

    /// The envelope, and whether the receive was cancelled. MPICH's probes do not write the cancelled flag.
    ///
    /// # Safety
    ///
    /// As for [`Self::envelope`].
    pub unsafe fn status(&self, statuses: usize, index: usize) -> (Envelope, bool) {
        let (status, source) = self.locate(statuses, index);
        let (mut bytes, mut cancelled) = (0, 0);
        self.or_abort(call!(self.Get_elements_x(
            status,
            self.constants.byte,
            &mut bytes
        )));
        self.or_abort(call!(self.Test_cancelled(status, &mut cancelled)));
        // SAFETY: the caller guarantees that MPI has filled this status.
        let ([source, tag], bytes) = (unsafe { *source.cast::<[c_int; 2]>() }, bytes as u64);
        (Envelope { source, tag, bytes }, cancelled != 0)
    }

    /// The address of the status at `index`, and of its source, tag and error.
    fn locate(&self, statuses: usize, index: usize) -> (usize, *mut [c_int; 3]) {
        let (words, source) = self.constants.status_layout;
        let status = statuses + index * words * size_of::<c_int>();
        (status, (status + source * size_of::<c_int>()) as _)
    }

    /// Fills the status at `index`, unless the program ignores its statuses.
    ///
    /// # Safety
    ///
    /// `statuses` is the argument of a call that has a status of that index.
    pub unsafe fn set_status(
        &self,
        statuses: usize,
        index: usize,
        envelope: Envelope,
        is_cancelled: bool,
    ) {
        let Envelope { source, tag, bytes } = envelope;
        if statuses != self.constants.status_ignore && statuses != 0 {
            let (status, fields) = self.locate(statuses, index);
            // SAFETY: the caller guarantees that the status is there.
            unsafe { *fields = [source, tag, 0] };
            self.or_abort(call!(self.Status_set_elements_x(
                status as _,
                self.constants.byte,
                bytes as i64
            )));
            self.or_abort(call!(
                self.Status_set_cancelled(status as _, is_cancelled.into())
            ));
        }
    }

    fn query(
        &self,
        ask: impl FnOnce(&mut c_int, *mut Status) -> Result<(), c_int>,
    ) -> Option<Option<Envelope>> {
        let (mut flag, mut status) = (0, Status::default());
        match ask(&mut flag, &mut status) {
            // SAFETY: MPI has filled the status.
            Ok(()) => (flag != 0).then(|| unsafe { self.envelope(&raw const status as usize, 0) }),
            // Report completion, so that the program's own call runs and gets the error.
            Err(_) => Some(None),
        }
    }

    /// The request's envelope, or `None` until the request is complete. The request is not freed.
    pub fn peek(&self, request: Handle) -> Option<Option<Envelope>> {
        self.query(|flag, status| call!(self.Request_get_status(request, flag, status)))
    }

    pub fn probe(&self, source: c_int, tag: c_int, comm: Handle) -> Option<Option<Envelope>> {
        self.query(|flag, status| call!(self.Iprobe(source, tag, comm, flag, status)))
    }
}
