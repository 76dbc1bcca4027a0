//! The two layouts of `MPI_Status`.

use std::ffi::c_int;

use super::{Handle, Mpi, call};

/// Storage for either MPI's `MPI_Status`.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub struct Status([c_int; 6]);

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
        let words = if self.constants.is_open_mpi { 6 } else { 5 };
        // SAFETY: the caller guarantees that MPI has filled this status.
        let status = unsafe {
            std::slice::from_raw_parts((statuses as *const c_int).add(index * words), words)
        };
        let (source, tag, cancelled, low, high) = match *status {
            [source, tag, _, cancelled, low, high] => (source, tag, cancelled, low, high),
            [low, high, source, tag, _] => (source, tag, high & 1, low, high >> 1),
            _ => unreachable!(),
        };
        let bytes = u64::from(high as u32) << 32 | u64::from(low as u32);
        (Envelope { source, tag, bytes }, cancelled != 0)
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
        let (low, high, cancelled) = (bytes as c_int, (bytes >> 32) as c_int, is_cancelled.into());
        let words: &[c_int] = match self.constants.is_open_mpi {
            true => &[source, tag, 0, cancelled, low, high],
            false => &[low, high << 1 | cancelled, source, tag, 0],
        };
        if statuses != self.constants.status_ignore && statuses != 0 {
            let place = statuses + index * size_of_val(words);
            // SAFETY: the caller guarantees that the status is there.
            unsafe { std::ptr::copy(words.as_ptr(), place as *mut c_int, words.len()) }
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
