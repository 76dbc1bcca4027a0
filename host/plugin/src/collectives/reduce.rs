//! Collectives in which every rank supplies the whole vector.

use std::ffi::c_int;
use std::ops::Range;

use netfold_abi::{Buffer, Counts, Handle};
use netfold_driver::CallSpec;
use netfold_wire::control::FoldScope;
use netfold_wire::tally::Reason::{self, InvalidArgument};

use super::reduction::Reduction;
use super::{Invocation, Outcome, is_root, own_items};
use crate::communicator::Communicator;
use crate::job::{Input, Output};

/// A Reduce, or an Allreduce if `root` is `None`.
pub fn reduce(
    call: Invocation,
    send: Buffer,
    receive: Buffer,
    op: Handle,
    root: Option<c_int>,
) -> Outcome {
    fold(call, send, receive, op, FoldScope::All, |comm| {
        let items = usize::try_from(send.count()).map_err(|_| InvalidArgument)?;
        let receives = root.map_or(Ok(true), |root| is_root(comm, root))?;
        if !receives && call.mpi.is_in_place(&send) {
            return Err(InvalidArgument);
        }
        Ok((0..if receives { items } else { 0 }, items))
    })
}

/// If `counts` is `None`, every rank receives as many items as `receive` holds.
pub fn reduce_scatter(
    call: Invocation,
    send: Buffer,
    receive: Buffer,
    op: Handle,
    counts: Option<Counts>,
) -> Outcome {
    fold(call, send, receive, op, FoldScope::All, |comm| {
        if let Some(counts) = counts {
            return own_items(counts.of(comm.size).ok_or(InvalidArgument)?, comm.rank);
        }
        let count = usize::try_from(receive.count()).map_err(|_| InvalidArgument)?;
        let all = count.checked_mul(comm.size).ok_or(InvalidArgument)?;
        Ok((super::block(count, comm.rank), all))
    })
}

pub fn scan(
    call: Invocation,
    send: Buffer,
    receive: Buffer,
    op: Handle,
    scope: FoldScope,
) -> Outcome {
    fold(call, send, receive, op, scope, |comm| {
        let items = usize::try_from(send.count()).map_err(|_| InvalidArgument)?;
        let gets_nothing = comm.rank == 0 && scope == FoldScope::Exclusive;
        Ok((0..if gets_nothing { 0 } else { items }, items))
    })
}

/// Offloads any reduction. `items` returns the range of items that this rank receives, and the total count.
fn fold(
    call: Invocation,
    send: Buffer,
    receive: Buffer,
    op: Handle,
    scope: FoldScope,
    items: impl FnOnce(&Communicator) -> Result<(Range<usize>, usize), Reason>,
) -> Outcome {
    let (mpi, reduction) = (call.mpi, Reduction::of(call.mpi, op, &receive)?);
    call.with_comm(|comm| {
        let (own, items) = items(comm)?;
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
        spec.fold = scope;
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
