//! Gatherv, Allgatherv and Scatterv, whose blocks differ in size.

use std::ffi::c_int;
use std::ops::Range;

use netfold_abi::{Blocks, Buffer, Mpi};
use netfold_driver::CallSpec;
use netfold_wire::calls::Reason::{self, InvalidArgument};

use crate::gather::own_block;
use crate::job::{Input, Output, read, write};
use crate::{
    BlockSizes, Communicator, Communicators, Invocation, Offloader, Outcome, is_root, own_items,
    vector_len,
};

/// A buffer with a block for each rank, once it has been checked.
#[derive(Clone, Copy)]
struct UnevenBlocks {
    blocks: Blocks,
    ranks: usize,
    item_size: usize,
}

impl UnevenBlocks {
    fn new(
        call: &Invocation<impl Communicators>,
        blocks: Blocks,
        ranks: usize,
    ) -> Result<Self, Reason> {
        let counts = blocks.displs.of(ranks).and(blocks.counts.of(ranks));
        let (_, items) = own_items(counts.ok_or(InvalidArgument)?, 0)?;
        let item_size = call.size(&blocks.buffer.with_count(items.min(1) as i64))?;
        Ok(Self {
            blocks,
            ranks,
            item_size,
        })
    }

    fn sizes(self) -> impl Iterator<Item = i64> {
        let counts = self.blocks.counts.of(self.ranks).into_iter().flatten();
        counts.map(move |count| count.saturating_mul(self.item_size as i64))
    }

    /// Each block, with its bytes.
    fn list(self, mpi: &Mpi) -> Vec<(Buffer, usize)> {
        let blocks = mpi.blocks(self.blocks, self.ranks).into_iter().flatten();
        blocks.zip(self.sizes().map(|size| size as usize)).collect()
    }
}

/// The range of this rank's block in the vector, and the vector's length.
fn place(sizes: impl Iterator<Item = i64>, rank: usize) -> Result<(Range<usize>, usize), Reason> {
    let (own, bytes) = own_items(sizes, rank)?;
    Ok((own, vector_len(bytes, 1)?))
}

/// As [`place`], where only the root has `blocks`. If any rank's `own` buffer is not of the size that the root expects, all
/// leave the call to MPI.
fn place_from_root<C: Communicators>(
    call: &Invocation<C>,
    comm: &mut Communicator<C::State>,
    root: c_int,
    blocks: Option<UnevenBlocks>,
    own: Buffer,
) -> Result<(Range<usize>, usize), Reason> {
    let (mpi, handle, rank, ranks) = (call.mpi, call.args.comm, comm.rank, comm.size);
    let is_in_place = blocks.is_some() && mpi.is_in_place(&own);
    let own_size = (!is_in_place).then(|| call.size(&own)).transpose()?;
    let share = || {
        let mut sizes = blocks.map_or_else(
            || vec![0; ranks],
            |blocks| blocks.sizes().map(|size| size as u64).collect(),
        );
        mpi.broadcast(handle, root, &mut sizes);
        let differs = own_size.is_some_and(|size| size as u64 != sizes[rank]);
        match mpi.allgather(handle, [differs.into()]).contains(&[1]) {
            true => Err(InvalidArgument),
            false => Ok(BlockSizes::from(sizes)),
        }
    };
    let sizes = comm.state.block_sizes(mpi, call.args, share)?;
    place(sizes.iter().map(|&size| size as i64), rank)
}

/// A Gatherv, or an Allgatherv if `root` is `None`.
pub fn gatherv(
    call: &Invocation<impl Communicators>,
    send: Buffer,
    receive: Blocks,
    root: Option<c_int>,
) -> Outcome {
    let mpi = call.mpi;
    call.with_comm(|comm| {
        let (rank, receives) = (
            comm.rank,
            root.map_or(Ok(true), |root| is_root(comm, root))?,
        );
        let blocks = receives
            .then(|| UnevenBlocks::new(call, receive, comm.size))
            .transpose()?;
        let (own, bytes) = match root {
            Some(root) => place_from_root(call, comm, root, blocks, send)?,
            None => {
                let (own, bytes) = place(blocks.into_iter().flat_map(UnevenBlocks::sizes), rank)?;
                call.expect_size(&send, own.len())?;
                (own, bytes)
            }
        };
        let spec = comm.with_root(CallSpec::gather(bytes, own, receives), root);
        call.offload(comm, spec, |spec| {
            let blocks = blocks.map_or_else(Vec::new, |blocks| blocks.list(mpi));
            let input = own_block(call, send, || blocks[rank].0, spec.gives.len())?;
            let output = Output::staged(spec.takes.len(), move |mpi, mut rest| {
                blocks.into_iter().try_for_each(|(block, size)| {
                    let bytes;
                    (bytes, rest) = rest.split_at(size);
                    write(mpi, bytes, block)
                })
            });
            Ok((input, output))
        })
    })
}

pub fn scatterv(
    call: &Invocation<impl Communicators>,
    send: Blocks,
    receive: Buffer,
    root: c_int,
) -> Outcome {
    let mpi = call.mpi;
    call.with_comm(|comm| {
        let blocks = is_root(comm, root)?
            .then(|| UnevenBlocks::new(call, send, comm.size))
            .transpose()?;
        let (own, bytes) = place_from_root(call, comm, root, blocks, receive)?;
        let spec = CallSpec::broadcast(root as usize, bytes, blocks.is_none().then(|| own.clone()));
        call.offload(comm, spec, |_| {
            let Some(blocks) = blocks else {
                return Ok((Input::default(), Output::to(mpi, receive, own.len())?));
            };
            let mut input = Vec::with_capacity(bytes);
            for (block, size) in blocks.list(mpi) {
                input.extend_from_slice(&read(mpi, block, size)?);
            }
            if !mpi.is_in_place(&receive) {
                write(mpi, &input[own], receive).map_err(|_| InvalidArgument)?;
            }
            Ok((input.into(), Output::default()))
        })
    })
}
