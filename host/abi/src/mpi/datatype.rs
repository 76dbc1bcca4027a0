//! Ops and datatypes, and packing.

use std::ffi::c_int;

use netfold_wire::Op;

use super::{Mpi, call};
use crate::{Blocks, Buffer, Handle, Kind, gpu};

impl Mpi {
    pub fn is_in_place(&self, buffer: &Buffer) -> bool {
        buffer.address == self.constants.in_place
    }

    /// Whether the address is neither null nor `MPI_IN_PLACE`.
    pub fn has_address(&self, buffer: &Buffer) -> bool {
        buffer.address != 0 && !self.is_in_place(buffer)
    }

    pub fn op(&self, op: Handle) -> Option<Op> {
        let mut ops = self.constants.ops.iter();
        ops.find(|known| self.is(op, known.0)).map(|known| known.1)
    }

    /// The kind of a buffer's datatype, and the bytes of data in one item. `None` for a derived datatype, and
    /// for a predefined one that the cards cannot fold.
    pub fn kind(&self, buffer: &Buffer) -> Option<(Kind, usize)> {
        self.named_kind(buffer).or_else(|| {
            // What `MPI_Type_create_f90_real` and its like return is predefined, but has no name.
            let size = self.query_size(buffer)?;
            let index =
                usize::try_from(self.combiner(buffer) - self.constants.combiner_f90_real).ok()?;
            Some((
                *[Kind::Float, Kind::Complex, Kind::Integer].get(index)?,
                size,
            ))
        })
    }

    /// Tells bfloat16 from IEEE 754's float of the same [`Self::kind`] and size.
    pub fn is_bfloat16(&self, buffer: &Buffer) -> bool {
        self.constants.abi == crate::Abi::Mpich
            && crate::constants::MPICH_BFLOATS.contains(&self.masked(buffer.datatype))
    }

    #[inline]
    fn named_kind(&self, buffer: &Buffer) -> Option<(Kind, usize)> {
        let (kind, size) = self.constants.kinds.get(&self.masked(buffer.datatype))?;
        Some((*kind, (*size.get_or_init(|| self.query_size(buffer)))?))
    }

    /// The bytes of data in one item, or `None` if the datatype is invalid.
    fn query_size(&self, buffer: &Buffer) -> Option<usize> {
        let mut size = 0;
        self.accepts_datatype(&buffer.with_count(1)).then_some(())?;
        call!(self.Type_size_x(buffer.datatype, &mut size)).ok()?;
        size.try_into().ok()
    }

    /// The bytes of data in a buffer, or `None` if its count or datatype is invalid.
    pub fn size(&self, buffer: &Buffer) -> Option<usize> {
        let count: usize = buffer.count.try_into().ok()?;
        match self.named_kind(buffer) {
            Some((_, item)) => Some(item.saturating_mul(count)),
            None if count == 0 => self.accepts_datatype(buffer).then_some(0),
            None => Some(self.query_size(buffer)?.saturating_mul(count)),
        }
    }

    /// As [`Self::size`], for a buffer whose address MPI must take too.
    #[inline]
    pub fn checked_size(&self, buffer: &Buffer) -> Option<usize> {
        let (count, mut item): (usize, _) = (buffer.count.try_into().ok()?, 0);
        match self.named_kind(buffer) {
            Some((_, size)) if buffer.address != 0 => return Some(size.saturating_mul(count)),
            _ if !self.can_send(buffer) => return None,
            _ if count > 0 => call!(self.Type_size_x(buffer.datatype, &mut item)).ok()?,
            _ => {}
        }
        Some(usize::try_from(item).ok()?.saturating_mul(count))
    }

    /// As [`Self::size`], with 0 for arguments that MPI will refuse.
    pub fn bytes(&self, buffer: &Buffer) -> u64 {
        let size = (buffer.count > 0).then(|| self.size(buffer));
        size.flatten().unwrap_or(0) as u64
    }

    /// Whether the datatype is one of the named ones that the cards can fold.
    #[inline]
    pub fn is_foldable(&self, buffer: &Buffer) -> bool {
        let datatype = self.masked(buffer.datatype);
        self.constants.kinds.contains_key(&datatype)
    }

    /// The distance in bytes from one item to the next. The datatype must be valid.
    pub fn extent(&self, buffer: &Buffer) -> i64 {
        let (datatype, mut extent) = (buffer.datatype, 0);
        self.or_abort(call!(self.Type_get_extent_x(datatype, &mut 0, &mut extent)));
        extent
    }

    /// `count` items, from the one numbered `first`.
    pub fn items(&self, buffer: Buffer, first: i64, count: i64) -> Buffer {
        let offset = first.wrapping_mul(self.extent(&buffer)) as isize;
        Buffer {
            address: buffer.address.wrapping_add_signed(offset),
            count,
            ..buffer
        }
    }

    /// Each rank's block. `None` if an array is null.
    pub fn blocks(&self, blocks: Blocks, ranks: usize) -> Option<Vec<Buffer>> {
        let places = blocks.displs.of(ranks)?.zip(blocks.counts.of(ranks)?);
        let block = |(rank, (at, count))| match blocks.datatypes {
            _ if count == 0 => Buffer::NONE,
            None => self.items(blocks.buffer, at, count),
            Some(datatypes) => Buffer {
                address: blocks.buffer.address.wrapping_add_signed(at as isize),
                count,
                datatype: self.handle(datatypes, rank),
            },
        };
        Some(places.enumerate().map(block).collect())
    }

    /// Whether the program has made the datatype, and so may free it.
    pub(super) fn is_derived(&self, buffer: &Buffer) -> bool {
        !self.is_foldable(buffer)
            && self.combiner(buffer) != self.constants.combiner_named
            && self.kind(buffer).is_none()
    }

    /// Whether a buffer of `size` bytes can be read and written as it lies: its datatype is predefined and has no padding,
    /// and it is not on a GPU.
    pub fn is_plain_memory(&self, buffer: &Buffer, size: usize) -> bool {
        size == 0
            || (!self.is_derived(buffer)
                && self.extent(buffer) * buffer.count == size as i64
                && !gpu::may_be_on_device(buffer.address))
    }

    fn combiner(&self, buffer: &Buffer) -> c_int {
        let (datatype, mut combiner) = (buffer.datatype, -1);
        if let Some(envelope) = self.large_envelope {
            // SAFETY: the function writes only to these references.
            unsafe { envelope(datatype, &mut 0, &mut 0, &mut 0, &mut 0, &mut combiner) };
        } else {
            _ = call!(self.Type_get_envelope(datatype, &mut 0, &mut 0, &mut 0, &mut combiner));
        }
        combiner
    }

    pub fn pack(&self, from: Buffer, to: &mut [u8]) -> Result<(), c_int> {
        self.in_pieces(
            from,
            self.packed(to.as_mut_ptr(), to.len()),
            |piece, packed| self.copy(piece, packed),
        )
    }

    /// `from` may be shorter than the buffer, unless it has 2 GiB or more.
    pub fn unpack(&self, from: &[u8], to: Buffer) -> Result<(), c_int> {
        self.in_pieces(
            to,
            self.packed(from.as_ptr(), from.len()),
            |piece, packed| self.copy(packed, piece),
        )
    }

    /// Calls `copy` for pieces of a buffer and of its packed data, each of whose counts fits an int.
    fn in_pieces(
        &self,
        buffer: Buffer,
        packed: Buffer,
        copy: impl Fn(Buffer, Buffer) -> Result<(), c_int>,
    ) -> Result<(), c_int> {
        if packed.count <= c_int::MAX.into() {
            return copy(buffer, packed);
        }
        let item = packed.count / buffer.count;
        let most = (i64::from(c_int::MAX) / item).max(1);
        (0..buffer.count)
            .step_by(most as usize)
            .try_for_each(|first| {
                let count = most.min(buffer.count - first);
                copy(
                    self.items(buffer, first, count),
                    self.items(packed, first * item, count * item),
                )
            })
    }

    fn packed(&self, address: *const u8, length: usize) -> Buffer {
        Buffer {
            address: address as usize,
            count: length as i64,
            datatype: self.constants.packed,
        }
    }

    /// Copies by a message to this rank, because MPICH's `MPI_Pack` refuses `MPI_BOTTOM`. A library that takes buffers on a
    /// GPU takes them here too.
    fn copy(&self, from: Buffer, to: Buffer) -> Result<(), c_int> {
        use std::sync::atomic::{AtomicU32, Ordering};
        static TAGS: AtomicU32 = AtomicU32::new(0);
        let tag = 1 + (TAGS.fetch_add(1, Ordering::Relaxed) % 32_000) as c_int;
        let (comm, status) = (self.private_comm(), self.constants.status_ignore);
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
