//! A buffer that the program passed.

use std::ffi::c_void;

use super::Handle;

/// `count` items of `datatype` at `address`. Nothing is read until a slice is asked for, since MPI
/// lets a program pass anything as an argument that the call ignores.
pub struct Buffer {
    pub(super) address: *mut c_void,
    pub(super) count: i64,
    pub(super) datatype: Handle,
}

impl Buffer {
    /// # Safety
    ///
    /// The arguments are those of an MPI call that is in progress for as long as this lives.
    pub unsafe fn new(address: *mut c_void, count: i64, datatype: Handle) -> Self {
        Self {
            address,
            count,
            datatype,
        }
    }

    pub fn address(&self) -> usize {
        self.address as usize
    }

    pub fn items(&self) -> usize {
        self.count as usize
    }

    /// The items, where they lie side by side and are `length` bytes in all. `None` at address 0.
    pub fn bytes(&self, length: usize) -> Option<&[u8]> {
        // SAFETY: MPI makes the program keep a buffer that the call uses valid and untouched.
        (!self.address.is_null())
            .then(|| unsafe { std::slice::from_raw_parts(self.address.cast(), length) })
    }

    /// As [`Self::bytes`], for a buffer that the call writes.
    pub fn bytes_mut(&mut self, length: usize) -> Option<&mut [u8]> {
        // SAFETY: as above, and MPI forbids a buffer that is written to overlap another.
        (!self.address.is_null())
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.address.cast(), length) })
    }
}
