//! Asks the library whether it takes the program's arguments, by calls that move nothing and whose errors are returned.

use std::ffi::c_int;

use netfold_wire::Collective;

use super::{Mpi, call};
use crate::{Abi, Buffer, Handle};

/// An address that is neither null nor `MPI_IN_PLACE`, for calls that read no buffer.
const UNREAD: usize = 4096;

impl Mpi {
    /// Whether MPI takes a buffer's address, count and datatype.
    #[inline]
    pub fn accepts(&self, buffer: &Buffer) -> bool {
        buffer.count >= 0
            && ((buffer.address != 0 && self.is_foldable(buffer)) || self.can_send(buffer))
    }

    /// Whether MPI takes a buffer's datatype. That may depend on whether the count is 0.
    pub(super) fn accepts_datatype(&self, buffer: &Buffer) -> bool {
        self.can_send(&Buffer {
            address: UNREAD,
            ..*buffer
        })
    }

    pub(super) fn can_send(&self, buffer: &Buffer) -> bool {
        let (direct, count, nobody) = (
            &self.direct,
            buffer.count.min(1) as c_int,
            self.constants.proc_null,
        );
        call!(direct.Send(
            buffer.address as _,
            count,
            buffer.datatype,
            nobody,
            0,
            self.private_comm()
        ))
        .is_ok()
    }

    /// Whether MPI takes an op with a buffer's datatype, which is valid.
    pub fn accepts_op(&self, op: Handle, buffer: &Buffer) -> bool {
        let direct = &self.direct;
        call!(direct.Reduce(
            UNREAD,
            2 * UNREAD,
            0,
            buffer.datatype,
            op,
            0,
            self.private_comm()
        ))
        .is_ok()
    }

    /// Whether MPI takes a reduction whose input is its output, although the standard does not. Libraries differ.
    pub fn accepts_alias(&self, reduction: Collective, op: Handle, buffer: &Buffer) -> bool {
        let (direct, comm, count) = (
            &self.direct,
            self.private_comm(),
            buffer.count.min(2) as c_int,
        );
        let Buffer {
            address, datatype, ..
        } = *buffer;
        let outcome = match reduction {
            Collective::Reduce => {
                call!(direct.Reduce(address, address, count, datatype, op, 0, comm))
            }
            // Open MPI would report this mistake to the world's handler.
            Collective::Allreduce if self.constants.abi == Abi::OpenMpi => return count < 2,
            Collective::Allreduce => {
                call!(direct.Allreduce(address, address, count, datatype, op, comm))
            }
            _ => call!(direct.Scan(address, address, count, datatype, op, comm)),
        };
        outcome.is_ok()
    }
}
