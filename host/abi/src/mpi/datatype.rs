//! Ops and datatypes, and packing.

use std::ffi::c_int;

use netfold_wire::Op;

use super::{Mpi, call};
use crate::{Blocks, Buffer, Handle, Kind};

impl Mpi {
    pub fn is_in_place(&self, buffer: &Buffer) -> bool {
        buffer.address == self.constants.in_place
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
            let kind = match self.is_valid(buffer).then(|| self.combiner(buffer))? {
                14 => Kind::Float,
                15 => Kind::Complex,
                16 => Kind::Integer,
                _ => return None,
            };
            Some((kind, self.query_size(buffer)?))
        })
    }

    fn named_kind(&self, buffer: &Buffer) -> Option<(Kind, usize)> {
        let (kind, size) = self.constants.kinds.get(&self.masked(buffer.datatype))?;
        Some((*kind, (*size.get_or_init(|| self.query_size(buffer)))?))
    }

    fn is_valid(&self, buffer: &Buffer) -> bool {
        !self.is(buffer.datatype, self.constants.datatype_null) && !self.is(buffer.datatype, 0)
    }

    fn query_size(&self, buffer: &Buffer) -> Option<usize> {
        let mut size = 0;
        self.is_valid(buffer)
            .then(|| call!(self.Type_size_x(buffer.datatype, &mut size)))?
            .ok()?;
        size.try_into().ok()
    }

    /// The bytes of data in a buffer, or `None` if its count or datatype is invalid.
    pub fn size(&self, buffer: &Buffer) -> Option<usize> {
        let known = self.named_kind(buffer).map(|(_, size)| size);
        let item = known.or_else(|| self.query_size(buffer))?;
        Some(item.saturating_mul(buffer.count.try_into().ok()?))
    }

    /// As [`Self::size`], with 0 for arguments that MPI will refuse.
    pub fn bytes(&self, buffer: &Buffer) -> u64 {
        let size = (buffer.count > 0).then(|| self.size(buffer));
        size.flatten().unwrap_or(0) as u64
    }

    /// Whether the datatype is one of the named ones that the cards can fold.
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

    /// Folds packed inputs from the left with MPI's own `op`. Each has the count and the datatype of `like`.
    pub fn fold_packed(
        &self,
        op: Handle,
        like: Buffer,
        inputs: &[&[u8]],
    ) -> Result<Vec<u8>, c_int> {
        let (mut lowest, mut item) = (0, 0);
        call!(self.Type_get_true_extent_x(like.datatype, &mut lowest, &mut item))?;
        let to_last = (like.count - 1) * self.extent(&like);
        let words = ((item + to_last.abs()) as usize).div_ceil(size_of::<u128>());
        let mut spaces = [vec![0u128; words], vec![0u128; words]];
        let [mut partial, mut next] = spaces.each_mut().map(|space| Buffer {
            address: (space.as_mut_ptr() as usize)
                .wrapping_add_signed(-(lowest + to_last.min(0)) as isize),
            ..like
        });
        self.unpack(inputs[0], partial)?;
        for input in &inputs[1..] {
            self.unpack(input, next)?;
            call!(self.Reduce_local(
                partial.address,
                next.address,
                like.count as c_int,
                like.datatype,
                op
            ))?;
            (partial, next) = (next, partial);
        }
        let mut result = vec![0; inputs[0].len()];
        self.pack(partial, &mut result).map(|()| result)
    }

    /// Whether the program has made the datatype, and so may free it.
    pub fn is_derived(&self, buffer: &Buffer) -> bool {
        self.combiner(buffer) != 0 && self.kind(buffer).is_none()
    }

    /// Whether a buffer of `size` bytes is of a named type with no padding.
    pub fn is_dense(&self, buffer: &Buffer, size: usize) -> bool {
        size == 0
            || (self.combiner(buffer) == 0 && self.extent(buffer) * buffer.count == size as i64)
    }

    /// The datatype's combiner, counted from `MPI_COMBINER_NAMED`. Both ABIs list combiners in the same
    /// order.
    fn combiner(&self, buffer: &Buffer) -> c_int {
        let (datatype, mut combiner) = (buffer.datatype, -1);
        if let Some(envelope) = self.large_envelope {
            // SAFETY: the function writes only to these references.
            unsafe { envelope(datatype, &mut 0, &mut 0, &mut 0, &mut 0, &mut combiner) };
        } else {
            _ = call!(self.Type_get_envelope(datatype, &mut 0, &mut 0, &mut 0, &mut combiner));
        }
        combiner - self.constants.combiner_named
    }

    /// The same buffer with a datatype that netfold owns, as the program may free its own before a
    /// nonblocking call ends. Pass the result to [`Self::release`] when the call ends.
    pub fn retain(&self, buffer: Buffer) -> Buffer {
        let (original, mut datatype) = (buffer.datatype, 0);
        self.or_abort(call!(self.Type_contiguous(1, original, &mut datatype)));
        self.or_abort(call!(self.Type_commit(&mut datatype)));
        Buffer { datatype, ..buffer }
    }

    pub fn release(&self, mut retained: Buffer) {
        self.or_abort(call!(self.Type_free(&mut retained.datatype)));
    }

    pub fn pack(&self, from: Buffer, to: &mut [u8]) -> Result<(), c_int> {
        self.copy(from, self.packed(to.as_mut_ptr(), to.len()))
    }

    pub fn unpack(&self, from: &[u8], to: Buffer) -> Result<(), c_int> {
        self.copy(self.packed(from.as_ptr(), from.len()), to)
    }

    fn packed(&self, address: *const u8, length: usize) -> Buffer {
        Buffer {
            address: address as usize,
            count: length as i64,
            datatype: self.constants.packed,
        }
    }

    /// Copies by a message to this rank, because MPICH's `MPI_Pack` refuses `MPI_BOTTOM`. The message has 1
    /// to 2^31 - 1 bytes, so both counts fit an int.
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
