//! A preloaded library's own calls into MPI. They go to the `PMPI_` names, so no profiler counts them.
//!
//! The program's datatypes and ops are first tried on a private communicator, so that a bad one reaches no error handler
//! until the program's own call is handed on.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::symbols::Library;
use crate::{AbiConstants, Handle, call, functions};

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
    Allreduce(usize, usize, c_int, Handle, Handle, Handle);
    Barrier(Handle);
    Bcast(*mut u64, c_int, Handle, c_int, Handle);
    Cancel(&mut Handle);
    Comm_create_keyval(CopyAttrFn, DeleteAttrFn, &mut c_int, Address);
    Comm_free(&mut Handle);
    Comm_get_attr(Handle, c_int, &mut Address, &mut c_int);
    Comm_group(Handle, &mut Handle);
    Comm_rank(Handle, &mut c_int);
    Comm_set_attr(Handle, c_int, Address);
    Comm_set_errhandler(Handle, Handle);
    Comm_size(Handle, &mut c_int);
    Comm_split(Handle, c_int, c_int, &mut Handle);
    Comm_test_inter(Handle, &mut c_int);
    Get_elements_x(usize, Handle, &mut i64);
    Grequest_complete(Handle);
    Grequest_start(QueryFn, FreeFn, CancelFn, Address, usize);
    Group_free(&mut Handle);
    Group_rank(Handle, &mut c_int);
    Group_size(Handle, &mut c_int);
    Group_translate_ranks(Handle, c_int, *const c_int, Handle, *mut c_int);
    Iprobe(c_int, c_int, Handle, &mut c_int, *mut Status);
    Irecv(Address, c_int, Handle, c_int, c_int, Handle, &mut Handle);
    Isend(*const u8, c_int, Handle, c_int, c_int, Handle, &mut Handle);
    Mprobe(c_int, c_int, Handle, usize, usize);
    Mrecv(Address, c_int, Handle, usize, usize);
    Op_free(&mut Handle);
    Query_thread(&mut c_int);
    Recv(*mut u8, c_int, Handle, c_int, c_int, Handle, usize);
    Recv_init(Address, c_int, Handle, c_int, c_int, Handle, usize);
    Reduce(usize, usize, c_int, Handle, Handle, c_int, Handle);
    Reduce_local(usize, usize, c_int, Handle, Handle);
    Request_free(&mut Handle);
    Request_get_status(Handle, &mut c_int, *mut Status);
    Scan(usize, usize, c_int, Handle, Handle, Handle);
    Send(*const u8, c_int, Handle, c_int, c_int, Handle);
    Sendrecv(usize, c_int, Handle, c_int, c_int, usize, c_int, Handle, c_int, c_int, Handle, usize);
    Status_set_cancelled(Address, c_int);
    Status_set_elements_x(Address, Handle, i64);
    Test(&mut Handle, &mut c_int, usize);
    Test_cancelled(usize, &mut c_int);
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

mod checks;
mod communicator;
mod datatype;
mod fold;
mod held;
mod lifetime;
mod progress;
mod request;
mod status;

pub use held::{Held, free_op};
pub use progress::Progress;
pub use request::PersistentRequest;
pub use status::{Envelope, Status};

/// The library's own functions, for calls that another wrapper must not see.
struct Direct {
    functions: Functions,
}

pub struct Mpi {
    /// For [`call!`].
    pub functions: Functions,
    direct: Direct,
    library: &'static Library,
    /// Where MPI has `MPI_Type_get_envelope_c`, the older form fails on some datatypes.
    large_envelope: Option<LargeEnvelopeFn>,
    pub constants: AbiConstants,
    /// How many times MPI has been started. With sessions it can start again after it has ended.
    pub(crate) epoch: u32,
    private_comm: AtomicUsize,
    /// The group of all the job's ranks.
    world_group: AtomicUsize,
    has_world: AtomicBool,
}

impl Mpi {
    fn find(epoch: u32) -> Result<Self, String> {
        let (constants, library) = (
            AbiConstants::find()?,
            Library::get().expect("it has constants"),
        );
        let functions = Functions::find().zip(Functions::find_by(|name| library.function(name)));
        let (functions, direct) = functions.ok_or("this MPI lacks a PMPI function of MPI 3")?;
        Ok(Self {
            functions,
            direct: Direct { functions: direct },
            library,
            large_envelope: library
                .function(c"PMPI_Type_get_envelope_c")
                .map(|address| {
                    // SAFETY: the MPI standard gives the function this signature.
                    unsafe { std::mem::transmute::<Address, LargeEnvelopeFn>(address.as_ptr()) }
                }),
            constants,
            epoch,
            private_comm: 0.into(),
            world_group: 0.into(),
            has_world: false.into(),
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
        let mut level = 0;
        self.or_abort(call!(self.Query_thread(&mut level)));
        level == self.constants.thread_multiple
    }

    /// Whether `MPI_COMM_WORLD` exists. In a program that uses only sessions it does not.
    pub fn has_world(&self) -> bool {
        self.has_world.load(Ordering::Relaxed)
    }

    pub fn world(&self) -> Handle {
        self.constants.world
    }

    /// A communicator of this rank alone, on which the program sends nothing, and whose errors are returned.
    pub fn private_comm(&self) -> Handle {
        self.private_comm.load(Ordering::Relaxed)
    }

    /// Ends the whole job. Other ranks may have returned already, so there is no way back.
    pub fn abort(&self, cause: impl std::fmt::Display) -> ! {
        crate::warn(cause);
        // On an abort, MPICH's launcher drops any output that it has not yet forwarded.
        std::thread::sleep(std::time::Duration::from_millis(200));
        if self.has_world() {
            call!(self.Abort(self.world(), 125)).ok();
        }
        std::process::exit(125)
    }

    pub fn or_abort(&self, outcome: Result<(), c_int>) {
        if let Err(code) = outcome {
            self.abort(format!("MPI failed a call of netfold's with code {code}"));
        }
    }
}
