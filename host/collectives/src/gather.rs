//! Collectives in which each rank supplies one of the vector's equal blocks.

use std::ffi::c_int;

use netfold_abi::Buffer;
use netfold_driver::CallSpec;
use netfold_wire::calls::Reason;

use crate::job::{Input, Output, read, write};
use crate::{Communicators, Invocation, Outcome, block, is_root, vector_len};

/// This rank's input of `size` bytes: `send` or, for `MPI_IN_PLACE`, a copy of the buffer that `in_place`
/// returns.
pub fn own_block(
    call: &Invocation<impl Communicators>,
    send: Buffer,
    in_place: impl FnOnce() -> Buffer,
    size: usize,
) -> Result<Input, Reason> {
    if call.mpi.is_in_place(&send) {
        return Ok(read(call.mpi, in_place(), size)?.into_owned().into());
    }
    read(call.mpi, send, size)
}

/// A Gather, or an Allgather if `root` is `None`.
pub fn gather(
    call: &Invocation<impl Communicators>,
    send: Buffer,
    receive: Buffer,
    root: Option<c_int>,
) -> Outcome {
    let mpi = call.mpi;
    call.with_comm(|comm| {
        let receives = root.map_or(Ok(true), |root| is_root(comm, root))?;
        let size = call.size(if receives { &receive } else { &send })?;
        if receives {
            call.expect_size(&send, size)?;
        }
        let (rank, ranks, bytes) = (comm.rank, comm.size, vector_len(size, comm.size)?);
        let spec = comm.with_root(CallSpec::gather(bytes, block(size, rank), receives), root);
        call.offload(comm, spec, |_| {
            let count = receive.count();
            let in_place = || mpi.items(receive, count * rank as i64, count);
            let input = own_block(call, send, in_place, size)?;
            let output = receives.then(|| Output::to(mpi, receive.times(ranks), bytes));
            Ok((input, output.transpose()?.unwrap_or_default()))
        })
    })
}

/// Every rank gets the whole exchange, and keeps its own column.
pub fn alltoall(call: &Invocation<impl Communicators>, send: Buffer, receive: Buffer) -> Outcome {
    call.with_comm(|comm| {
        let (rank, ranks, size) = (comm.rank, comm.size, call.size(&receive)?);
        call.expect_size(&send, size)?;
        let (bytes, row) = (vector_len(size, ranks * ranks)?, size * ranks);
        let (send, receive) = (send.times(ranks), receive.times(ranks));
        let spec = CallSpec::gather(bytes, block(row, rank), true);
        call.offload(comm, spec, |_| {
            let output = Output::staged(bytes, move |mpi, all| {
                let column = Vec::from_iter(all.chunks(row).map(|row| &row[block(size, rank)]));
                write(mpi, &column.concat(), receive)
            });
            Ok((own_block(call, send, || receive, row)?, output))
        })
    })
}
