//! Collectives in which all ranks give the whole vector.

use std::ffi::c_int;
use std::ops::Range;

use netfold_abi::{Buffer, Counts, Handle};
use netfold_driver::CallSpec;
use netfold_wire::control::FoldScope;
use netfold_wire::tally::Reason;

use super::folding::Folding;
use super::{Invocation, Outcome, is_root, own_items};
use crate::communicator::Communicator;
use crate::job::{Input, Output};

/// An Allreduce where there is no root.
pub fn reduce(
    call: Invocation,
    send: Buffer,
    receive: Buffer,
    op: Handle,
    root: Option<c_int>,
) -> Outcome {
    fold(call, send, receive, op, FoldScope::All, |comm| {
        let items = usize::try_from(send.count()).map_err(|_| Reason::InvalidArgument)?;
        let receives = root.map_or(Ok(true), |root| is_root(comm, root))?;
        let misplaced = !receives && call.mpi.is_in_place(&send);
        (!misplaced)
            .then_some((0..if receives { items } else { 0 }, items))
            .ok_or(Reason::InvalidArgument)
    })
}

/// Without `counts`, each rank takes the count of `receive`.
pub fn reduce_scatter(
    call: Invocation,
    send: Buffer,
    receive: Buffer,
    op: Handle,
    counts: Option<Counts>,
) -> Outcome {
    fold(
        call,
        send,
        receive,
        op,
        FoldScope::All,
        |comm| match counts {
            Some(counts) => own_items(
                counts.of(comm.size).ok_or(Reason::InvalidArgument)?,
                comm.rank,
            ),
            None => {
                let count =
                    usize::try_from(receive.count()).map_err(|_| Reason::InvalidArgument)?;
                let all = count
                    .checked_mul(comm.size)
                    .ok_or(Reason::InvalidArgument)?;
                Ok((super::block(count, comm.rank), all))
            }
        },
    )
}

pub fn scan(
    call: Invocation,
    send: Buffer,
    receive: Buffer,
    op: Handle,
    prefix: FoldScope,
) -> Outcome {
    fold(call, send, receive, op, prefix, |comm| {
        let items = usize::try_from(send.count()).map_err(|_| Reason::InvalidArgument)?;
        let gets_nothing = comm.rank == 0 && prefix == FoldScope::Exclusive;
        Ok((0..if gets_nothing { 0 } else { items }, items))
    })
}

/// `items` gives those that this rank takes, and how many there are in all.
fn fold(
    call: Invocation,
    send: Buffer,
    receive: Buffer,
    op: Handle,
    fold: FoldScope,
    items: impl FnOnce(&Communicator) -> Result<(Range<usize>, usize), Reason>,
) -> Outcome {
    let (mpi, folding) = (call.mpi, Folding::of(call.mpi, op, &receive)?);
    call.on(|comm| {
        let (own, items) = items(comm)?;
        let bytes = items
            .checked_mul(folding.item)
            .ok_or(Reason::InvalidArgument)?;
        if bytes == 0 {
            return Err(Reason::Empty);
        }
        if !own.is_empty() && mpi.is_in_place(&receive) {
            return Err(Reason::InvalidArgument);
        }
        let takes = own.start * folding.item..own.end * folding.item;
        call.offload(
            comm,
            CallSpec {
                fold,
                ..CallSpec::fold(folding.op, folding.element, bytes, takes)
            },
            |_| {
                let in_place =
                    mpi.is_in_place(&send) || (!own.is_empty() && send.starts_with(&receive));
                let data = || match in_place {
                    false => Some((
                        folding.read(send, items)?,
                        folding.output(receive, own.len())?,
                    )),
                    true if own.len() == items && folding.is_plain() => {
                        Some((Input::default(), Output::InPlace(receive.bytes_mut(bytes)?)))
                    }
                    true => {
                        let copy = folding.read(receive, items)?.into_owned();
                        Some((copy.into(), folding.output(receive, own.len())?))
                    }
                };
                data().ok_or(Reason::InvalidArgument)
            },
        )
    })
}
