//! The plugin's own calls into MPI. They go to the `PMPI_` names, so no profiler counts them.
//!
//! An invalid handle does here what it would in the program's own call: MPI's error handler runs.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use netfold_wire::{Element, Op};

use super::constants::Constants;
use super::{Buffer, Handle, symbols};

type Address = *mut c_void;
type Copier = unsafe extern "C" fn(Handle, c_int, Address, Address, Address, &mut c_int) -> c_int;
type Envelope =
    unsafe extern "C" fn(Handle, &mut i64, &mut i64, &mut i64, &mut i64, &mut c_int) -> c_int;
type Deleter = unsafe extern "C" fn(Handle, c_int, Address, Address) -> c_int;

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)+) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) -> c_int,)+
        }

        impl Functions {
            fn find() -> Option<Self> {
                Some(Self {$($name: {
                    let name = concat!("PMPI_", stringify!($name), "\0").as_bytes();
                    let address = symbols::function(CStr::from_bytes_with_nul(name).ok()?)?;
                    type Function = unsafe extern "C" fn($($argument),*) -> c_int;
                    // SAFETY: the MPI standard gives the function this signature.
                    unsafe { std::mem::transmute::<Address, Function>(address.as_ptr()) }
                },)+})
            }
        }
    };
}

// A handle that MPI returns goes into a zeroed `Handle`, of which MPICH writes the low half.
functions! {
    Abort(Handle, c_int);
    Allgather(*const u8, c_int, Handle, *mut u8, c_int, Handle, Handle);
    Cancel(&mut Handle);
    Comm_create_keyval(Copier, Deleter, &mut c_int, Address);
    Comm_get_attr(Handle, c_int, &mut Address, &mut c_int);
    Comm_group(Handle, &mut Handle);
    Comm_rank(Handle, &mut c_int);
    Comm_set_attr(Handle, c_int, Address);
    Comm_size(Handle, &mut c_int);
    Comm_split(Handle, c_int, c_int, &mut Handle);
    Comm_test_inter(Handle, &mut c_int);
    Finalized(&mut c_int);
    Group_free(&mut Handle);
    Group_size(Handle, &mut c_int);
    Group_union(Handle, Handle, &mut Handle);
    Initialized(&mut c_int);
    Irecv(Address, c_int, Handle, c_int, c_int, Handle, &mut Handle);
    Reduce(*const u64, *mut u64, c_int, Handle, Handle, c_int, Handle);
    Sendrecv(*const c_void, c_int, Handle, c_int, c_int, Address, c_int, Handle, c_int, c_int, Handle, usize);
    Test(&mut Handle, &mut c_int, usize);
    Type_get_envelope(Handle, &mut c_int, &mut c_int, &mut c_int, &mut c_int);
    Type_get_extent_x(Handle, &mut i64, &mut i64);
    Type_size_x(Handle, &mut i64);
    Wait(&mut Handle, usize);
}

/// Calls MPI, and turns its code into a `Result`.
macro_rules! call {
    ($mpi:ident.$name:ident($($argument:expr),*)) => {
        // SAFETY: each pointer passed is live, and as long as the count beside it says.
        match unsafe { ($mpi.functions.$name)($($argument),*) } {
            0 => Ok(()),
            code => Err(code),
        }
    };
}

/// The tag that no message has. Each packing takes a tag of its own, so threads do not mix.
const NEVER_SENT: c_int = 0;

pub struct Mpi {
    functions: Functions,
    /// Where MPI has `MPI_Type_get_envelope_c`, the older form fails on some datatypes.
    large_envelope: Option<Envelope>,
    constants: Constants,
    /// A communicator of this rank alone, on which the program sends nothing.
    private: OnceLock<Handle>,
}

impl Mpi {
    /// The library, if it is a known one and is between `MPI_Init` and the end of `MPI_Finalize`.
    pub fn get() -> Option<&'static Self> {
        static MPI: OnceLock<Option<Mpi>> = OnceLock::new();
        let mpi = MPI.get_or_init(|| {
            let found = Self::find();
            if found.is_none() {
                crate::warn("this MPI is neither Open MPI nor MPICH, so nothing is offloaded");
            }
            found
        });
        let (mpi, mut started, mut ended) = (mpi.as_ref()?, 0, 0);
        call!(mpi.Initialized(&mut started)).ok()?;
        call!(mpi.Finalized(&mut ended)).ok()?;
        (started != 0 && ended == 0).then_some(mpi)
    }

    fn find() -> Option<Self> {
        Some(Self {
            functions: Functions::find()?,
            large_envelope: symbols::function(c"PMPI_Type_get_envelope_c").map(|address| {
                // SAFETY: the MPI standard gives the function this signature.
                unsafe { std::mem::transmute::<Address, Envelope>(address.as_ptr()) }
            }),
            constants: Constants::find()?,
            private: OnceLock::new(),
        })
    }

    fn is(&self, handle: Handle, constant: Handle) -> bool {
        handle & self.constants.handle_mask == constant
    }

    pub fn world(&self) -> Handle {
        self.constants.world
    }

    pub fn is_in_place(&self, buffer: &Buffer) -> bool {
        buffer.address() == self.constants.in_place
    }

    pub fn op(&self, op: Handle) -> Option<Op> {
        let mut ops = self.constants.ops.iter();
        ops.find(|known| self.is(op, known.0)).map(|known| known.1)
    }

    pub fn element(&self, buffer: &Buffer) -> Option<Element> {
        let mut elements = self.constants.elements.iter();
        elements
            .find(|known| self.is(buffer.datatype, known.0))
            .map(|known| known.1)
    }

    /// The bytes of data in a buffer, or `None` if its count or datatype is invalid.
    pub fn size(&self, buffer: &Buffer) -> Option<u64> {
        if self.is(buffer.datatype, self.constants.datatype_null) || self.is(buffer.datatype, 0) {
            return None;
        }
        let mut size = 0;
        call!(self.Type_size_x(buffer.datatype, &mut size)).ok()?;
        Some(
            u64::try_from(size)
                .ok()?
                .saturating_mul(buffer.count.try_into().ok()?),
        )
    }

    /// Whether a buffer of `size` bytes is of a predefined type with no padding.
    pub fn is_dense(&self, buffer: &Buffer, size: usize) -> bool {
        let (mut combiner, mut extent) = (-1, 0);
        match self.large_envelope {
            Some(envelope) => {
                // SAFETY: the function writes only to these references.
                _ = unsafe {
                    envelope(
                        buffer.datatype,
                        &mut 0,
                        &mut 0,
                        &mut 0,
                        &mut 0,
                        &mut combiner,
                    )
                }
            }
            None => {
                _ = call!(self.Type_get_envelope(
                    buffer.datatype,
                    &mut 0,
                    &mut 0,
                    &mut 0,
                    &mut combiner
                ))
            }
        }
        combiner == self.constants.combiner_named
            && call!(self.Type_get_extent_x(buffer.datatype, &mut 0, &mut extent)).is_ok()
            && extent * buffer.count == size as i64
    }

    pub fn pack(&self, from: &Buffer, to: &mut [u8]) -> Result<(), c_int> {
        self.copy(from, &self.packed(to.as_mut_ptr(), to.len()))
    }

    pub fn unpack(&self, from: &[u8], to: &mut Buffer) -> Result<(), c_int> {
        self.copy(&self.packed(from.as_ptr().cast_mut(), from.len()), to)
    }

    fn packed(&self, address: *mut u8, length: usize) -> Buffer {
        Buffer {
            address: address.cast(),
            count: length as i64,
            datatype: self.constants.packed,
        }
    }

    /// A message to oneself, because MPICH's `MPI_Pack` refuses `MPI_BOTTOM`. It has 1 to
    /// 2^31 - 1 bytes, so both counts fit an int.
    fn copy(&self, from: &Buffer, to: &Buffer) -> Result<(), c_int> {
        use std::sync::atomic::{AtomicU32, Ordering};
        static TAGS: AtomicU32 = AtomicU32::new(0);
        let tag = 1 + (TAGS.fetch_add(1, Ordering::Relaxed) % 32_000) as c_int;
        let (comm, status) = (self.private(), self.constants.status_ignore);
        call!(self.Sendrecv(
            from.address,
            from.count as c_int,
            from.datatype,
            0,
            tag,
            to.address,
            to.count as c_int,
            to.datatype,
            0,
            tag,
            comm,
            status
        ))
    }

    /// Split, not duplicated, so that none of the program's attributes is copied. It is best made
    /// at once: later it could wait behind an `MPI_Comm_idup` that waits for another rank.
    pub fn private(&self) -> Handle {
        *self.private.get_or_init(|| {
            let mut comm = 0;
            self.or_abort(call!(self.Comm_split(
                self.constants.comm_self,
                0,
                0,
                &mut comm
            )));
            comm
        })
    }

    /// 0 for `MPI_COMM_WORLD` and 1 for `MPI_COMM_SELF`.
    pub fn predefined(&self, comm: Handle) -> Option<usize> {
        let comms = [self.constants.world, self.constants.comm_self];
        comms.iter().position(|&known| self.is(comm, known))
    }

    /// # Safety
    ///
    /// `from` is null or points to a handle.
    pub unsafe fn read_handle(&self, from: *const Handle) -> Handle {
        // SAFETY: only as many bytes are read as this MPI's handles have.
        unsafe {
            match self.constants.handle_mask {
                Handle::MAX => from.as_ref().map_or(0, |&handle| handle),
                _ => from
                    .cast::<u32>()
                    .as_ref()
                    .map_or(0, |&handle| handle as Handle),
            }
        }
    }

    pub fn same(&self, a: Handle, b: Handle) -> bool {
        self.is(a, b & self.constants.handle_mask)
    }

    /// Whether a member of the communicator is not in this rank's `MPI_COMM_WORLD`.
    pub fn has_strangers(&self, comm: Handle) -> bool {
        let ([mut members, mut world, mut both], mut size) = ([0; 3], 0);
        self.or_abort(call!(self.Comm_group(comm, &mut members)));
        self.or_abort(call!(self.Comm_group(self.world(), &mut world)));
        self.or_abort(call!(self.Group_union(world, members, &mut both)));
        self.or_abort(call!(self.Group_size(both, &mut size)));
        for mut group in [members, world, both] {
            self.or_abort(call!(self.Group_free(&mut group)));
        }
        size as usize > self.rank_and_size(self.world()).1
    }

    pub fn is_null(&self, comm: Handle) -> bool {
        self.is(comm, self.constants.comm_null) || self.is(comm, 0)
    }

    pub fn is_inter(&self, comm: Handle) -> bool {
        let mut inter = 0;
        self.or_abort(call!(self.Comm_test_inter(comm, &mut inter)));
        inter != 0
    }

    pub fn rank_and_size(&self, comm: Handle) -> (usize, usize) {
        let (mut rank, mut size) = (0, 0);
        self.or_abort(call!(self.Comm_rank(comm, &mut rank)));
        self.or_abort(call!(self.Comm_size(comm, &mut size)));
        (rank as usize, size as usize)
    }

    /// Every rank's values, in rank order.
    pub fn gather<const N: usize>(&self, comm: Handle, mine: [u64; N]) -> Vec<[u64; N]> {
        let (mut all, byte) = (
            vec![[0; N]; self.rank_and_size(comm).1],
            self.constants.byte,
        );
        let (from, to, length) = (
            mine.as_ptr().cast(),
            all.as_mut_ptr().cast(),
            8 * N as c_int,
        );
        self.or_abort(call!(
            self.Allgather(from, length, byte, to, length, byte, comm)
        ));
        all
    }

    /// The sums of all ranks' values, on rank 0.
    pub fn sum<const N: usize>(&self, mine: [u64; N]) -> [u64; N] {
        let (
            mut sums,
            Constants {
                uint64, sum, world, ..
            },
        ) = ([0; N], &self.constants);
        self.or_abort(call!(self.Reduce(
            mine.as_ptr(),
            sums.as_mut_ptr(),
            N as c_int,
            *uint64,
            *sum,
            0,
            *world
        )));
        sums
    }

    /// Runs `job` on the communicator's attribute of type `T`, which `make` makes on first use and
    /// MPI drops with the communicator. `None` if the communicator is invalid.
    pub fn with_attribute<T: Send, R>(
        &self,
        key: &Key<T>,
        comm: Handle,
        make: impl FnOnce() -> T,
        job: impl FnOnce(&mut T) -> R,
    ) -> Option<R> {
        let key = *key.0.get_or_init(|| {
            let mut key = 0;
            self.or_abort(call!(self.Comm_create_keyval(
                copy_nothing,
                drop_box::<T>,
                &mut key,
                null_mut()
            )));
            key
        });
        let (mut value, mut found) = (null_mut(), 0);
        call!(self.Comm_get_attr(comm, key, &mut value, &mut found)).ok()?;
        if found == 0 {
            value = Box::into_raw(Box::new(make())).cast();
            self.or_abort(call!(self.Comm_set_attr(comm, key, value)));
        }
        // SAFETY: the key's values are boxes of `T`, and MPI allows one collective at a time on a
        // communicator.
        Some(job(unsafe { &mut *value.cast() }))
    }

    /// Ends the whole job. Other ranks may have returned already, so there is no way back.
    pub fn abort(&self, cause: impl std::fmt::Display) -> ! {
        crate::warn(cause);
        call!(self.Abort(self.constants.world, 125)).ok();
        std::process::exit(125)
    }

    fn or_abort(&self, outcome: Result<(), c_int>) {
        if let Err(code) = outcome {
            self.abort(format!(
                "MPI failed a call of the plugin's with code {code}"
            ));
        }
    }
}

/// Names an attribute whose values are of type `T`.
pub struct Key<T>(OnceLock<c_int>, std::marker::PhantomData<fn(T)>);

impl<T> Key<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new(), std::marker::PhantomData)
    }
}

unsafe extern "C" fn copy_nothing(
    _: Handle,
    _: c_int,
    _: Address,
    _: Address,
    _: Address,
    copied: &mut c_int,
) -> c_int {
    *copied = 0;
    0
}

unsafe extern "C" fn drop_box<T>(_: Handle, _: c_int, value: Address, _: Address) -> c_int {
    // SAFETY: `with_attribute` stored a box, and MPI deletes an attribute once.
    drop(unsafe { Box::from_raw(value.cast::<T>()) });
    0
}

/// Lets MPI move the program's messages while a rank waits for the cards, by testing a receive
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

    pub fn make(&mut self) {
        let mpi = self.mpi;
        let request = self.request.get_or_insert_with(|| {
            let (mut request, byte, comm) = (0, mpi.constants.byte, mpi.private());
            mpi.or_abort(call!(mpi.Irecv(
                null_mut(),
                0,
                byte,
                0,
                NEVER_SENT,
                comm,
                &mut request
            )));
            request
        });
        for _ in 0..Self::TESTS {
            mpi.or_abort(call!(mpi.Test(
                request,
                &mut 0,
                mpi.constants.status_ignore
            )));
        }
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
