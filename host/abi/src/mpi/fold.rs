//! Folds inputs with one of MPI's ops, or the program's.

use std::ffi::c_int;

use super::{Mpi, call};
use crate::{Buffer, Handle};

/// Inputs are unpacked in one call only if together they span no more bytes than this.
const MAX_JOINT_SPAN: i64 = 1 << 20;

/// Memory for `count` items like those of `like`, whose true lower bound and extent are `bounds`.
fn allocate(like: Buffer, count: i64, extent: i64, bounds: (i64, i64)) -> (Vec<u128>, Buffer) {
    let to_last = (count - 1) * extent;
    let mut memory = vec![0; ((bounds.1 + to_last.abs()) as usize).div_ceil(size_of::<u128>())];
    let address =
        (memory.as_mut_ptr() as usize).wrapping_add_signed(-(bounds.0 + to_last.min(0)) as isize);
    (
        memory,
        Buffer {
            address,
            count,
            ..like
        },
    )
}

impl Mpi {
    /// Folds packed inputs from the left, and returns the packed result. Each has the count and the datatype of `like`.
    pub fn fold_packed(
        &self,
        op: Handle,
        like: Buffer,
        inputs: &[&[u8]],
    ) -> Result<Vec<u8>, c_int> {
        let (mut bounds, extent, all) =
            ((0, 0), self.extent(&like), like.times(inputs.len()).count);
        call!(self.Type_get_true_extent_x(like.datatype, &mut bounds.0, &mut bounds.1))?;
        // Items that overlap cannot lie one after another.
        let is_joint = extent >= bounds.1 && extent.saturating_mul(all) <= MAX_JOINT_SPAN;
        let spaces = match is_joint {
            true => vec![allocate(like, all, extent, bounds)],
            false => Vec::from([(); 2].map(|()| allocate(like, like.count, extent, bounds))),
        };
        if is_joint {
            self.unpack(&inputs.concat(), spaces[0].1)?;
        }
        let place = |index: usize| match is_joint {
            true => Ok(spaces[0].1.address + index * (extent * like.count) as usize),
            false => (self.unpack(inputs[index], spaces[index % 2].1))
                .map(|()| spaces[index % 2].1.address),
        };
        let mut address = place(0)?;
        for index in 1..inputs.len() {
            let next = place(index)?;
            call!(self.Reduce_local(address, next, like.count as c_int, like.datatype, op))?;
            address = next;
        }
        let mut result = vec![0; inputs[0].len()];
        self.pack(Buffer { address, ..like }, &mut result)
            .map(|()| result)
    }
}
