//! Ops and datatypes, and packing.

use std::ffi::c_int;

use netfold_wire::{Element, Op};

use super::Mpi;
use crate::abi::{Buffer, Handle};

impl Mpi {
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
}
