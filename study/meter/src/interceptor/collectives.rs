//! Works out each collective's size from the arguments that are significant on this rank.

use netfold_abi::{Buffer, CollectiveArgs, CollectiveData, Counts, Handles, Mpi};
use netfold_trace::Shape;
use netfold_wire::Collective::*;

use crate::call::CollectiveSize;
use crate::communicators::Communicator;

pub const BARRIER: CollectiveSize = CollectiveSize {
    collective: Barrier,
    root: 0,
    bytes: 0,
    offloadable: false,
    shape: None,
};

pub fn size(mpi: &Mpi, comm: &Communicator, args: &CollectiveArgs) -> CollectiveSize {
    use CollectiveData as Data;
    let bytes = |buffer| mpi.bytes(&buffer);
    let mean = |buffer, counts, datatypes, shared| {
        mean_block(mpi, comm, buffer, counts, datatypes, shared)
    };
    let (root, bytes) = match args.data {
        Data::Barrier => (0, 0),
        Data::Bcast(buffer, root) => (root, bytes(buffer)),
        Data::Reduce(send, _, _, root) => (root.unwrap_or(0), bytes(send)),
        Data::Scan(send, ..) => (0, bytes(send)),
        Data::ReduceScatter(_, receive, _, None) | Data::Alltoall(_, receive) => {
            (0, bytes(receive))
        }
        Data::ReduceScatter(_, receive, _, Some(counts))
        | Data::Gatherv(_, receive, counts, _, None) => (0, mean(receive, counts, None, true)),
        Data::Gather(send, _, Some(root)) | Data::Gatherv(send, .., Some(root))
            if root != comm.rank =>
        {
            (root, bytes(send))
        }
        Data::Gather(_, receive, root) => (root.unwrap_or(0), bytes(receive)),
        Data::Gatherv(_, receive, counts, _, Some(root)) => {
            (root, mean(receive, counts, None, false))
        }
        Data::Scatter(_, receive, root) | Data::Scatterv(_, receive, _, _, root)
            if root != comm.rank =>
        {
            (root, bytes(receive))
        }
        Data::Scatter(send, _, root) => (root, bytes(send)),
        Data::Scatterv(send, _, counts, _, root) => (root, mean(send, counts, None, false)),
        Data::Alltoallv(_, blocks) => (
            0,
            mean(blocks.buffer, blocks.counts, blocks.datatypes, false),
        ),
    };
    let collective = args.data.collective();
    let inputs = collective
        .vector(bytes as usize, comm.members.len())
        .saturating_mul(comm.members.len());
    let fits_a_frame = inputs <= netfold_wire::frame::MAX_PAYLOAD;
    let shape = match args.data {
        Data::Gatherv(.., Some(_)) | Data::Scatterv(..) | Data::Alltoallv(..) => {
            Some(Shape::Uneven)
        }
        _ => netfold_collectives::folds_on_hosts(mpi, args).then_some(Shape::FoldedOnHosts),
    };
    CollectiveSize {
        collective,
        root,
        bytes,
        offloadable: shape.is_none_or(|shape| shape == Shape::FoldedOnHosts && fits_a_frame),
        shape,
    }
}

/// The mean size of the blocks that cross the busiest link. If all ranks pass the same counts (`shared`), any rank's
/// link may be the busiest.
fn mean_block(
    mpi: &Mpi,
    comm: &Communicator,
    buffer: Buffer,
    counts: Counts,
    datatypes: Option<Handles>,
    shared: bool,
) -> u64 {
    let ranks = comm.members.len();
    let counts = counts.of(ranks).into_iter().flatten();
    let blocks = counts.enumerate().map(|(rank, count)| {
        let buffer = datatypes.map_or(buffer, |array| {
            buffer.with_datatype(mpi.handle(array, rank))
        });
        mpi.bytes(&buffer.with_count(count))
    });
    let local_block = match shared {
        true => blocks.clone().min(),
        false => blocks.clone().nth(comm.rank as usize),
    };
    (blocks.sum::<u64>() - local_block.unwrap_or(0)).div_ceil(ranks.max(2) as u64 - 1)
}
