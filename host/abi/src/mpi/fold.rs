//! Folds inputs with one of MPI's ops, or the program's.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::OnceLock;

use super::{Mpi, call};
use crate::symbols::Address;
use crate::{Buffer, Handle};

/// Inputs are unpacked in one call only if together they span no more bytes than this.
const MAX_JOINT_SPAN: i64 = 1 << 20;

/// Memory for `count` items like those of `like`, each of which covers the offsets `span`.
fn allocate(like: Buffer, count: i64, extent: i64, span: &Range<i64>) -> (Vec<u128>, Buffer) {
    let to_last = (count - 1) * extent;
    let mut memory =
        vec![0; ((span.end - span.start + to_last.abs()) as usize).div_ceil(size_of::<u128>())];
    let address =
        (memory.as_mut_ptr() as usize).wrapping_add_signed(-(span.start + to_last.min(0)) as isize);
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
    /// Open MPI 5's `MPI_Reduce_local` crashes without `MPI_Init`. So with only sessions, this calls the function behind it.
    fn reduce_local(&self, left: usize, right: Buffer, op: Handle) -> Result<(), c_int> {
        type Function = unsafe extern "C" fn(usize, usize, usize, Handle, Handle, usize) -> c_int;
        static INNER: OnceLock<Option<Function>> = OnceLock::new();
        // SAFETY: the function takes the arguments of `MPI_Reduce_local`, and a module that it ignores.
        let convert = |address| unsafe { std::mem::transmute::<Address, Function>(address) };
        let inner = INNER.get_or_init(|| {
            self.library
                .function(c"mca_coll_base_reduce_local")
                .map(convert)
        });
        let Buffer {
            address,
            count,
            datatype,
        } = right;
        match inner.filter(|_| !self.has_world()) {
            // SAFETY: both buffers have this count and datatype.
            Some(inner) => match unsafe { inner(left, address, count as usize, datatype, op, 0) } {
                0 => Ok(()),
                code => Err(code),
            },
            None => call!(self.Reduce_local(left, address, count as c_int, datatype, op)),
        }
    }

    /// Folds packed inputs from the left, and returns the packed result. Each has the count and the datatype of `like`.
    pub fn fold_packed(
        &self,
        op: Handle,
        like: Buffer,
        inputs: &[&[u8]],
    ) -> Result<Vec<u8>, c_int> {
        let ([mut lower, mut extent, mut first, mut length], all) =
            ([0; 4], like.times(inputs.len()).count);
        call!(self.Type_get_extent_x(like.datatype, &mut lower, &mut extent))?;
        call!(self.Type_get_true_extent_x(like.datatype, &mut first, &mut length))?;
        // An op may assign whole items, with their padding.
        let span = first.min(lower + extent.min(0))..(first + length).max(lower + extent.max(0));
        // Items that overlap cannot lie one after another.
        let is_joint = extent >= length && extent.saturating_mul(all) <= MAX_JOINT_SPAN;
        let spaces = match is_joint {
            true => vec![allocate(like, all, extent, &span)],
            false => Vec::from([(); 2].map(|()| allocate(like, like.count, extent, &span))),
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
            self.reduce_local(
                address,
                Buffer {
                    address: next,
                    ..like
                },
                op,
            )?;
            address = next;
        }
        let mut result = vec![0; inputs[0].len()];
        self.pack(Buffer { address, ..like }, &mut result)
            .map(|()| result)
    }
}
