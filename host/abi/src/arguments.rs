//! Buffers and arrays that the program passed.

use std::ffi::c_int;

use crate::Handle;

/// `count` items of `datatype` at `address`. Nothing is read until a slice is asked for, since MPI
/// lets a program pass anything as an argument that the call ignores.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub(crate) address: usize,
    pub(crate) count: i64,
    pub(crate) datatype: Handle,
}

impl Buffer {
    /// For a call that has no buffer.
    pub const NONE: Self = Self {
        address: 0,
        count: 0,
        datatype: 0,
    };

    /// # Safety
    ///
    /// The arguments are those of an MPI call. No slice outlives the call, or its request, and no
    /// slice that is written overlaps another.
    pub unsafe fn new(address: usize, count: impl Into<i64>, datatype: Handle) -> Self {
        Self {
            address,
            count: count.into(),
            datatype,
        }
    }

    pub fn count(&self) -> i64 {
        self.count
    }

    pub fn with_count(self, count: i64) -> Self {
        Self { count, ..self }
    }

    pub fn with_datatype(self, datatype: Handle) -> Self {
        // Nothing is known of how much memory there is for items of another datatype.
        Self {
            address: 0,
            datatype,
            ..self
        }
    }

    /// This buffer as the first of `blocks` that lie one after another.
    pub fn times(self, blocks: usize) -> Self {
        self.with_count(self.count.saturating_mul(blocks as i64))
    }

    pub fn starts_with(&self, other: &Self) -> bool {
        self.address == other.address
    }

    /// The first `length` bytes. Returns `None` if `length` is not 0 and the address is null.
    pub fn bytes(self, length: usize) -> Option<&'static [u8]> {
        if length == 0 {
            return Some(&[]);
        }
        // SAFETY: MPI makes the program keep a buffer that the call uses valid and untouched.
        (self.address != 0)
            .then(|| unsafe { std::slice::from_raw_parts(self.address as _, length) })
    }

    /// As [`Self::bytes`], for a buffer that the call writes.
    pub fn bytes_mut(self, length: usize) -> Option<&'static mut [u8]> {
        if length == 0 {
            return Some(&mut []);
        }
        // SAFETY: as in `bytes`, and MPI forbids a buffer that is written to overlap another.
        (self.address != 0)
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.address as _, length) })
    }
}

/// A count or a displacement for each rank.
#[derive(Clone, Copy)]
pub struct Counts {
    address: usize,
    width: usize,
}

impl Counts {
    /// # Safety
    ///
    /// `array` is an argument of the call in progress, and its entries are `c_int` or `i64`.
    pub unsafe fn new<T>(array: *const T) -> Self {
        Self {
            address: array as usize,
            width: size_of::<T>(),
        }
    }

    /// The entries, for a communicator of `ranks` ranks. Returns `None` if the array is null.
    pub fn of(self, ranks: usize) -> Option<impl Iterator<Item = i64> + Clone> {
        let entry = move |rank: usize| {
            let at = self.address + rank * self.width;
            // SAFETY: the array has an entry of this width for each rank.
            unsafe {
                match self.width {
                    8 => *(at as *const i64),
                    _ => (*(at as *const c_int)).into(),
                }
            }
        };
        (self.address != 0).then(|| (0..ranks).map(entry))
    }

    /// Copies the entries, and points at the copy.
    pub(crate) fn copy(&mut self, ranks: usize) -> Option<Box<[i64]>> {
        let copy: Box<[i64]> = self.of(ranks)?.collect();
        (self.address, self.width) = (copy.as_ptr() as usize, size_of::<i64>());
        Some(copy)
    }
}

/// A buffer with a block for each rank. [`crate::Mpi::blocks`] lists them.
#[derive(Clone, Copy)]
pub struct Blocks {
    pub buffer: Buffer,
    pub counts: Counts,
    /// In items of the buffer's datatype, or in bytes if each block has its own.
    pub displs: Counts,
    pub datatypes: Option<Handles>,
}

impl Blocks {
    /// Blocks that all have the buffer's datatype.
    pub fn of(buffer: Buffer, counts: Counts, displs: Counts) -> Self {
        Self {
            buffer,
            counts,
            displs,
            datatypes: None,
        }
    }

    /// # Safety
    ///
    /// As for [`Buffer::new`] and [`Counts::new`].
    pub unsafe fn new<T>(
        address: usize,
        counts: *const T,
        displs: *const T,
        datatype: Handle,
    ) -> Self {
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            Self::of(
                Buffer::new(address, 0, datatype),
                Counts::new(counts),
                Counts::new(displs),
            )
        }
    }

    /// # Safety
    ///
    /// As for [`Self::new`], and `datatypes` has an entry for each rank.
    pub unsafe fn typed<T>(
        address: usize,
        counts: *const T,
        displs: *const T,
        datatypes: usize,
    ) -> Self {
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            Self {
                datatypes: Some(Handles::new(datatypes, c_int::MAX)),
                ..Self::new(address, counts, displs, 0)
            }
        }
    }
}

/// An array of requests or of datatypes, or the place for one handle. [`crate::Mpi::handle`] reads it.
#[derive(Clone, Copy)]
pub struct Handles {
    pub(crate) address: usize,
    pub(crate) count: c_int,
}

impl Handles {
    /// # Safety
    ///
    /// The array is an argument of the call in progress, and is not used after that call.
    pub unsafe fn new(address: usize, count: c_int) -> Self {
        Self { address, count }
    }

    pub fn is_null(&self) -> bool {
        self.address == 0
    }

    /// The valid indices. The range is empty for a null array or a negative count, which MPI will refuse.
    pub fn indices(&self) -> std::ops::Range<usize> {
        0..usize::from(!self.is_null()) * self.count.max(0) as usize
    }
}

/// An `int`, or an array of them, that a call returns through a pointer.
#[derive(Clone, Copy)]
pub struct OutInt(pub(crate) *mut c_int);

impl OutInt {
    /// # Safety
    ///
    /// The pointer is null or stays valid, and only entries that have been written are read.
    pub unsafe fn new(address: usize) -> Self {
        Self(address as _)
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn get(self) -> c_int {
        self.at(0)
    }

    pub fn at(self, index: usize) -> c_int {
        // SAFETY: see `new`.
        unsafe { *self.0.add(index) }
    }

    pub fn set(self, value: c_int) {
        self.set_at(0, value);
    }

    pub fn set_at(self, index: usize, value: c_int) {
        if !self.is_null() {
            // SAFETY: see `new`.
            unsafe { self.0.add(index).write(value) }
        }
    }
}
