//! Collectives in which every rank supplies the whole vector.

use std::ffi::c_int;

use netfold_abi::{Buffer, Counts, Handle};
use netfold_driver::CallSpec;
use netfold_wire::control::FoldScope;
use netfold_wire::tally::Reason::{self, InvalidArgument};

use crate::job::{Input, Output};
use crate::reduction::Reduction;
use crate::{Communicators, Invocation, Outcome, block, is_root, own_items};

/// Which ranks receive which part of a reduction's result.
#[derive(Clone, Copy)]
pub enum Recipients {
    /// A Reduce to this root, or an Allreduce.
    Root(Option<c_int>),
    /// A Reduce_scatter. Without counts, every rank receives as many items as its receive buffer holds.
    Blocks(Option<Counts>),
    /// A Scan or an Exscan.
    Prefix(FoldScope),
}

pub fn reduce(
    call: &Invocation<impl Communicators>,
    send: Buffer,
    receive: Buffer,
    op: Handle,
    to: Recipients,
) -> Outcome {
    let (mpi, reduction) = (call.mpi, Reduction::of(call.mpi, op, &receive)?);
    call.with_comm(|comm| {
        // Outside a Reduce_scatter, one count describes both buffers, even on a rank that receives nothing.
        let count = usize::try_from(receive.count()).map_err(|_| InvalidArgument)?;
        // The range of items that this rank receives, and the total count.
        let (own, items) = match to {
            Recipients::Root(Some(root)) if !is_root(comm, root)? => match mpi.is_in_place(&send) {
                true => return Err(InvalidArgument),
                false => (0..0, count),
            },
            Recipients::Prefix(FoldScope::Exclusive) if comm.rank == 0 => (0..0, count),
            Recipients::Root(_) | Recipients::Prefix(_) => (0..count, count),
            Recipients::Blocks(Some(counts)) => {
                own_items(counts.of(comm.size).ok_or(InvalidArgument)?, comm.rank)?
            }
            Recipients::Blocks(None) => {
                let all = count.checked_mul(comm.size).ok_or(InvalidArgument)?;
                (block(count, comm.rank), all)
            }
        };
        let size = reduction.item_size;
        let bytes = items.checked_mul(size).ok_or(InvalidArgument)?;
        if bytes == 0 {
            return Err(Reason::Empty);
        }
        if !own.is_empty() && mpi.is_in_place(&receive) {
            return Err(InvalidArgument);
        }
        let output_range = own.start * size..own.end * size;
        let mut spec = CallSpec::fold(reduction.op, reduction.element, bytes, output_range);
        match to {
            Recipients::Prefix(scope) => spec.fold = scope,
            Recipients::Root(root) => spec = comm.with_root(spec, root),
            Recipients::Blocks(_) => {}
        }
        let data = || {
            let in_place =
                mpi.is_in_place(&send) || (!own.is_empty() && send.starts_with(&receive));
            let input = match in_place {
                false => reduction.read(send, items)?,
                true if own.len() == items && reduction.has_wire_layout() => {
                    return Some((Input::default(), Output::InPlace(receive.bytes_mut(bytes)?)));
                }
                true => reduction.read(receive, items)?.into_owned().into(),
            };
            Some((input, reduction.output(receive, own.len())?))
        };
        call.offload(comm, spec, |_| data().ok_or(InvalidArgument))
    })
}
