//! Keeps the program's datatypes and ops valid, which it may free while a call that needs them is under way.

use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Mpi, call};
use crate::{Buffer, Handle, Handles, Next};

/// An entry for each hold on an op, and whether the program has freed that op.
fn held_ops() -> MutexGuard<'static, Vec<(Handle, bool)>> {
    static OPS: Mutex<Vec<(Handle, bool)>> = Mutex::new(Vec::new());
    OPS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The handles stay the program's own, as its op's function may compare them. Drop this on a thread that may call MPI.
#[derive(Default)]
pub struct Held {
    /// Datatypes that are made from the program's, and so refer to them.
    datatypes: Vec<Handle>,
    op: Option<Handle>,
}

impl Mpi {
    /// The buffers' datatypes must be valid.
    pub fn hold(&self, buffers: impl IntoIterator<Item = Buffer>, op: Option<Handle>) -> Held {
        let refer_to = |buffer: Buffer| {
            let mut datatype = 0;
            self.or_abort(call!(self.Type_contiguous(
                1,
                buffer.datatype,
                &mut datatype
            )));
            datatype
        };
        let datatypes = (buffers.into_iter().filter(|buffer| self.is_derived(buffer)))
            .map(refer_to)
            .collect();
        let op = op
            .filter(|&op| self.op(op).is_none())
            .map(|op| self.masked(op));
        op.inspect(|&op| held_ops().push((op, false)));
        Held { datatypes, op }
    }
}

impl Drop for Held {
    #[inline]
    fn drop(&mut self) {
        if let Some(mpi) = Mpi::get().filter(|_| self.op.is_some() || !self.datatypes.is_empty()) {
            for datatype in &mut self.datatypes {
                mpi.or_abort(call!(mpi.Type_free(datatype)));
            }
            if let Some(mut op) = self.op.filter(|&op| release(op)) {
                mpi.or_abort(call!(mpi.Op_free(&mut op)));
            }
        }
    }
}

/// Ends one hold on an op, and returns whether the op is now to be freed.
fn release(op: Handle) -> bool {
    let mut ops = held_ops();
    let was_freed = ops.contains(&(op, true));
    let index = ops.iter().rposition(|held| held.0 == op);
    index.map(|index| ops.remove(index));
    was_freed && ops.iter().all(|held| held.0 != op)
}

/// `MPI_Op_free`, which is put off while the op is held.
pub fn free_op(place: Handles, next: Next) -> c_int {
    let Some(mpi) = Mpi::get() else {
        return next();
    };
    let op = mpi.handle(place, 0);
    let holds = (held_ops().iter_mut().filter(|held| held.0 == op))
        .map(|held| held.1 = true)
        .count();
    if holds == 0 {
        return next();
    }
    mpi.set_handle(place, 0, mpi.constants.op_null);
    0
}
