//! Finds when the last rank entered a collective, by running a second collective beside the program's.

use std::ffi::c_int;

use netfold_abi::{Handle, Mpi, call};
use netfold_trace::{DataFlow, Nanos};
use netfold_wire::Op;

/// A running query for the latest start time among the ranks that this rank waits for.
pub struct LastEntry {
    /// This rank's time and the result. MPI holds their addresses until the request completes.
    times: *mut [Nanos; 2],
    request: Handle,
}

// SAFETY: only the owner of the `LastEntry` and MPI use the allocation.
unsafe impl Send for LastEntry {}

impl LastEntry {
    pub fn start(mpi: &Mpi, flow: DataFlow, root: c_int, comm: Handle, time: Nanos) -> Self {
        let max = mpi.constants.ops.iter().find(|known| known.1 == Op::Max);
        let (max, datatype) = (max.map_or(0, |known| known.0), mpi.constants.uint64);
        let (times, mut request) = (Box::into_raw(Box::new([time; 2])), 0);
        let (own, result) = (times.cast::<u64>(), times.cast::<u64>().wrapping_add(1));
        mpi.or_abort(match flow {
            DataFlow::FromRoot => call!(mpi.Ibcast(result, 1, datatype, root, comm, &mut request)),
            DataFlow::ToRoot => {
                call!(mpi.Ireduce(own, result, 1, datatype, max, root, comm, &mut request))
            }
            DataFlow::AmongAll => {
                call!(mpi.Iallreduce(own, result, 1, datatype, max, comm, &mut request))
            }
        });
        Self { times, request }
    }

    pub fn is_known(&self, mpi: &Mpi) -> bool {
        mpi.peek(self.request).is_some()
    }

    pub fn wait(mut self, mpi: &Mpi) -> Nanos {
        let status = mpi.constants.status_ignore;
        mpi.or_abort(call!(mpi.Wait(&mut self.request, status)));
        // SAFETY: `times` came from a box, and MPI has done with it.
        unsafe { Box::from_raw(self.times)[1] }
    }
}
