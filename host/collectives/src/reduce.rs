//! Collectives in which every rank supplies the whole vector.

use std::ffi::c_int;
use std::ops::Range;

use netfold_abi::{Buffer, CollectiveArgs, CollectiveData, Counts, Handle, Mpi};
use netfold_driver::CallSpec;
use netfold_wire::calls::Call;
use netfold_wire::calls::Reason::{self, InvalidArgument};
use netfold_wire::control::FoldScope;

use crate::host_fold::{self, Folder};
use crate::job::{Input, Output};
use crate::reduction::Reduction;
use crate::{Communicator, Communicators, Invocation, Outcome, block, is_root, own_items};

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

/// A reduction whose arguments have been checked.
pub struct Operands {
    /// The rank's whole input, which in place is in the receive buffer.
    pub input: Buffer,
    /// Its count is that of `own`.
    pub output: Buffer,
    /// The items of the result that this rank receives.
    pub own: Range<usize>,
    pub to: Recipients,
}

/// A nonblocking scan cannot wait for the group of its own that the cards would need.
fn is_nonblocking_scan(args: &CollectiveArgs) -> bool {
    matches!(args.call, Call::Iscan | Call::Iexscan)
}

/// Whether hosts would fold this call's inputs, if it were small enough.
pub fn folds_on_hosts(mpi: &Mpi, args: &CollectiveArgs) -> bool {
    use CollectiveData::*;
    match args.data {
        Reduce(_, buffer, op, _) | Scan(_, buffer, op, _) | ReduceScatter(_, buffer, op, _) => {
            is_nonblocking_scan(args) || Reduction::of(mpi, op, &buffer).is_err()
        }
        _ => false,
    }
}

pub fn reduce(
    call: &Invocation<impl Communicators>,
    send: Buffer,
    receive: Buffer,
    op: Handle,
    to: Recipients,
) -> Outcome {
    let mpi = call.mpi;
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
        // Only a rank with no output ignores its receive buffer.
        let input = if mpi.is_in_place(&send) {
            receive
        } else {
            send
        };
        let (input, output) = (
            input.with_count(items as i64),
            receive.with_count(own.len() as i64),
        );
        let reduction = Reduction::of(mpi, op, &receive);
        // A datatype that the cards fold is predefined, and needs no further check.
        let check = |buffer: Buffer| match reduction {
            Ok(known) if mpi.has_address(&buffer) => {
                (known.item_size.checked_mul(buffer.count() as usize)).ok_or(InvalidArgument)
            }
            _ => call.size(&buffer),
        };
        let size = check(input)?;
        let is_aliased = !own.is_empty() && send.starts_with(&receive);
        if (!own.is_empty() && check(output).is_err())
            || (reduction.is_err() && !mpi.accepts_op(op, &receive))
            || (is_aliased && !mpi.accepts_alias(call.args.data.collective(), op, &output))
        {
            return Err(InvalidArgument);
        }
        if size == 0 {
            return Err(Reason::Empty);
        }
        let operands = Operands {
            input,
            output,
            own,
            to,
        };
        let fits = host_fold::fits(size, comm.size);
        match reduction {
            Ok(known) if fits && is_nonblocking_scan(call.args) => {
                host_fold::reduce(call, comm, operands, size, Folder::AsCards(known))
            }
            Ok(known) => on_cards(call, comm, operands, size, known),
            Err(_) if fits => host_fold::reduce(call, comm, operands, size, Folder::Library(op)),
            Err(reason) => Err(reason),
        }
    })
}

#[inline]
fn on_cards<C: Communicators>(
    call: &Invocation<C>,
    comm: &mut Communicator<C::State>,
    Operands {
        input,
        output,
        own,
        to,
    }: Operands,
    bytes: usize,
    reduction: Reduction,
) -> Outcome {
    let (mpi, size) = (call.mpi, reduction.item_size);
    let mut spec = CallSpec::fold(
        reduction.op,
        reduction.element,
        bytes,
        own.start * size..own.end * size,
    );
    match to {
        Recipients::Prefix(scope) => spec.fold = scope,
        Recipients::Root(root) => spec = comm.with_root(spec, root),
        Recipients::Blocks(_) => {}
    }
    call.offload(comm, spec, |spec| {
        if own.is_empty() || !input.starts_with(&output) {
            return Ok((reduction.read(mpi, input)?, reduction.output(mpi, output)?));
        }
        if spec.takes.len() == bytes
            && reduction.has_wire_layout()
            && mpi.is_plain_memory(&output, bytes)
        {
            return Ok((
                Input::default(),
                Output::InPlace(output.bytes_mut(bytes).ok_or(InvalidArgument)?),
            ));
        }
        Ok((
            reduction.read(mpi, input)?.into_owned().into(),
            reduction.output(mpi, output)?,
        ))
    })
}
