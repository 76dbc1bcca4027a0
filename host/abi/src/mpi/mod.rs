//! A preloaded library's own calls into MPI. They go to the `PMPI_` names, so no profiler counts them.
//!
//! An invalid handle does here what it would in the program's own call: MPI's error handler runs.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Constants, Handle, call, functions, symbols};

type CopyAttrFn =
    unsafe extern "C" fn(Handle, c_int, Address, Address, Address, &mut c_int) -> c_int;
type DeleteAttrFn = unsafe extern "C" fn(Handle, c_int, Address, Address) -> c_int;
type QueryFn = unsafe extern "C" fn(Address, Address) -> c_int;
type FreeFn = unsafe extern "C" fn(Address) -> c_int;
type CancelFn = unsafe extern "C" fn(Address, c_int) -> c_int;
pub(crate) type Address = *mut c_void;
type LargeEnvelopeFn =
    unsafe extern "C" fn(Handle, &mut i64, &mut i64, &mut i64, &mut i64, &mut c_int) -> c_int;

// A handle that MPI returns goes into a zeroed `Handle`, of which MPICH writes the low half.
functions! {
    Abort(Handle, c_int);
    Allgather(*const u8, c_int, Handle, *mut u8, c_int, Handle, Handle);
    Barrier(Handle);
    Cancel(&mut Handle);
    Comm_create_keyval(CopyAttrFn, DeleteAttrFn, &mut c_int, Address);
    Comm_free(&mut Handle);
    Comm_get_attr(Handle, c_int, &mut Address, &mut c_int);
    Comm_group(Handle, &mut Handle);
    Comm_rank(Handle, &mut c_int);
    Comm_set_attr(Handle, c_int, Address);
    Comm_size(Handle, &mut c_int);
    Comm_split(Handle, c_int, c_int, &mut Handle);
    Comm_test_inter(Handle, &mut c_int);
    Grequest_complete(Handle);
    Grequest_start(QueryFn, FreeFn, CancelFn, Address, usize);
    Group_free(&mut Handle);
    Group_size(Handle, &mut c_int);
    Group_translate_ranks(Handle, c_int, *const c_int, Handle, *mut c_int);
    Iallreduce(*const u64, *mut u64, c_int, Handle, Handle, Handle, &mut Handle);
    Ibcast(*mut u64, c_int, Handle, c_int, Handle, &mut Handle);
    Iprobe(c_int, c_int, Handle, &mut c_int, *mut Status);
    Irecv(Address, c_int, Handle, c_int, c_int, Handle, &mut Handle);
    Ireduce(*const u64, *mut u64, c_int, Handle, Handle, c_int, Handle, &mut Handle);
    Isend(*const u8, c_int, Handle, c_int, c_int, Handle, &mut Handle);
    Mprobe(c_int, c_int, Handle, usize, usize);
    Mrecv(Address, c_int, Handle, usize, usize);
    Query_thread(&mut c_int);
    Recv(*mut u8, c_int, Handle, c_int, c_int, Handle, usize);
    Reduce(*const u64, *mut u64, c_int, Handle, Handle, c_int, Handle);
    Reduce_local(usize, usize, c_int, Handle, Handle);
    Request_free(&mut Handle);
    Request_get_status(Handle, &mut c_int, *mut Status);
    Send(*const u8, c_int, Handle, c_int, c_int, Handle);
    Sendrecv(usize, c_int, Handle, c_int, c_int, usize, c_int, Handle, c_int, c_int, Handle, usize);
    Status_set_cancelled(Address, c_int);
    Status_set_elements(Address, Handle, c_int);
    Test(&mut Handle, &mut c_int, usize);
    Testany(c_int, usize, *mut c_int, &mut c_int, usize);
    Testsome(c_int, usize, *mut c_int, *mut c_int, usize);
    Type_commit(&mut Handle);
    Type_contiguous(c_int, Handle, &mut Handle);
    Type_free(&mut Handle);
    Type_get_envelope(Handle, &mut c_int, &mut c_int, &mut c_int, &mut c_int);
    Type_get_extent_x(Handle, &mut i64, &mut i64);
    Type_get_true_extent_x(Handle, &mut i64, &mut i64);
    Type_size_x(Handle, &mut i64);
    Wait(&mut Handle, usize);
}

mod communicator;
mod datatype;
mod progress;
mod request;
mod status;

pub use progress::Progress;
pub use status::{Envelope, Status};

pub struct Mpi {
    /// For [`call!`].
    pub functions: Functions,
    /// Where MPI has `MPI_Type_get_envelope_c`, the older form fails on some datatypes.
    large_envelope: Option<LargeEnvelopeFn>,
    pub constants: Constants,
    /// A communicator of this rank alone, on which the program sends nothing.
    private_comm: OnceLock<Handle>,
}

static MPI: OnceLock<Option<Mpi>> = OnceLock::new();
static ENDED: AtomicBool = AtomicBool::new(false);

impl Mpi {
    /// Finds the library, once `MPI_Init` has succeeded. `None` if it is neither Open MPI nor MPICH.
    pub fn start() -> Option<&'static Self> {
        MPI.get_or_init(Self::find).as_ref()
    }

    pub fn end() {
        ENDED.store(true, Ordering::Relaxed);
    }

    /// The library, if it is a known one and is between `MPI_Init` and the end of `MPI_Finalize`.
    pub fn get() -> Option<&'static Self> {
        MPI.get()?
            .as_ref()
            .filter(|_| !ENDED.load(Ordering::Relaxed))
    }

    fn find() -> Option<Self> {
        Some(Self {
            functions: Functions::find()?,
            large_envelope: symbols::function(c"PMPI_Type_get_envelope_c").map(|address| {
                // SAFETY: the MPI standard gives the function this signature.
                unsafe { std::mem::transmute::<Address, LargeEnvelopeFn>(address.as_ptr()) }
            }),
            constants: Constants::find()?,
            private_comm: OnceLock::new(),
        })
    }

    /// Clears the bits of a register that are not the handle's.
    pub fn masked(&self, handle: Handle) -> Handle {
        handle & self.constants.handle_mask
    }

    pub fn is(&self, handle: Handle, constant: Handle) -> bool {
        self.masked(handle) == constant
    }

    /// Whether several threads may be in MPI at once.
    pub fn is_multithreaded(&self) -> bool {
        const MULTIPLE: c_int = 3;
        let mut level = 0;
        self.or_abort(call!(self.Query_thread(&mut level)));
        level == MULTIPLE
    }

    pub fn world(&self) -> Handle {
        self.constants.world
    }

    /// A communicator of this rank alone, made by a split so that none of the program's attributes is copied.
    /// Call this in `MPI_Init`: later, the split could wait behind an `MPI_Comm_idup` that waits for another
    /// rank.
    pub fn private_comm(&self) -> Handle {
        *self.private_comm.get_or_init(|| {
            let (comm_self, mut comm) = (self.constants.comm_self, 0);
            self.or_abort(call!(self.Comm_split(comm_self, 0, 0, &mut comm)));
            comm
        })
    }

    /// Ends the whole job. Other ranks may have returned already, so there is no way back.
    pub fn abort(&self, cause: impl std::fmt::Display) -> ! {
        crate::warn(cause);
        // On an abort, MPICH's launcher drops any output that it has not yet forwarded.
        std::thread::sleep(std::time::Duration::from_millis(200));
        call!(self.Abort(self.constants.world, 125)).ok();
        std::process::exit(125)
    }

    pub fn or_abort(&self, outcome: Result<(), c_int>) {
        if let Err(code) = outcome {
            self.abort(format!("MPI failed a call of netfold's with code {code}"));
        }
    }
}
