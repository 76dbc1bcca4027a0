//! Collectives in which each rank gives a block of the vector.

use std::ffi::c_int;

use netfold_abi::{Buffer, Counts};
use netfold_driver::CallSpec;
use netfold_wire::tally::Reason;

use super::{Invocation, Outcome, block, is_root, own_items, packable};
use crate::job::{Input, Output, read, write};

/// A rank's `size` bytes: `send`, or a copy of what lies `in_place` in its receive buffer.
fn own_block(
    call: Invocation,
    send: Buffer,
    in_place: impl FnOnce() -> Buffer,
    size: usize,
) -> Result<Input, Reason> {
    if call.mpi.is_in_place(&send) {
        return Ok(read(call.mpi, in_place(), size)?.into_owned().into());
    }
    call.expect_size(&send, size)?;
    read(call.mpi, send, size)
}

/// An Allgather where there is no root.
pub fn gather(call: Invocation, send: Buffer, receive: Buffer, root: Option<c_int>) -> Outcome {
    let mpi = call.mpi;
    call.on(|comm| {
        let receives = root.map_or(Ok(true), |root| is_root(comm, root))?;
        let size = call.size(if receives { &receive } else { &send })?;
        let (rank, ranks, bytes) = (comm.rank, comm.size, packable(size, comm.size)?);
        call.offload(
            comm,
            CallSpec::gather(bytes, block(size, rank), receives),
            |_| {
                let count = receive.count();
                let input = own_block(
                    call,
                    send,
                    || mpi.items(receive, count * rank as i64, count),
                    size,
                )?;
                let output = receives.then(|| Output::to(mpi, receive.times(ranks), bytes));
                Ok((input, output.transpose()?.unwrap_or_default()))
            },
        )
    })
}

pub fn allgatherv(
    call: Invocation,
    send: Buffer,
    receive: Buffer,
    counts: Counts,
    places: Counts,
) -> Outcome {
    let mpi = call.mpi;
    call.on(|comm| {
        let arrays = counts.of(comm.size).zip(places.of(comm.size));
        let (counts, places) = arrays.ok_or(Reason::InvalidArgument)?;
        let (rank, item) = (comm.rank, call.size(&receive.with_count(1))?);
        let (own, items) = own_items(counts.clone(), rank)?;
        let bytes = packable(item, items)?;
        let share = CallSpec::gather(bytes, own.start * item..own.end * item, true);
        call.offload(comm, share, |share| {
            let blocks = Vec::from_iter(
                places
                    .zip(counts)
                    .map(|(at, count)| mpi.items(receive, at, count)),
            );
            let input = own_block(call, send, || blocks[rank], share.gives.len())?;
            let output = Output::staged(bytes, move |mpi, mut rest| {
                blocks.into_iter().try_for_each(|block| {
                    let bytes;
                    (bytes, rest) = rest.split_at(block.count() as usize * item);
                    write(mpi, bytes, block)
                })
            });
            Ok((input, output))
        })
    })
}

/// Every rank gets the whole exchange, and keeps its own column.
pub fn alltoall(call: Invocation, send: Buffer, receive: Buffer) -> Outcome {
    call.on(|comm| {
        let (rank, ranks, size) = (comm.rank, comm.size, call.size(&receive)?);
        let (bytes, row) = (packable(size, ranks * ranks)?, size * ranks);
        let (send, receive) = (send.times(ranks), receive.times(ranks));
        call.offload(
            comm,
            CallSpec::gather(bytes, block(row, rank), true),
            |_| {
                let output = Output::staged(bytes, move |mpi, all| {
                    let column = Vec::from_iter(all.chunks(row).map(|row| &row[block(size, rank)]));
                    write(mpi, &column.concat(), receive)
                });
                Ok((own_block(call, send, || receive, row)?, output))
            },
        )
    })
}
