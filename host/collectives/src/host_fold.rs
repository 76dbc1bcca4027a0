//! Small reductions that the cards cannot fold. The cards gather the inputs, and each host that needs the result folds them in
//! rank order. So an op need not commute, and every rank gets the same bits.

use netfold_abi::{Handle, with_default_floats};
use netfold_driver::CallSpec;
use netfold_wire::control::{FoldScope, OffloadTable};

use crate::job::{Output, read, write};
use crate::reduce::{Operands, Recipients};
use crate::reduction::Reduction;
use crate::{Communicator, Communicators, Invocation, Outcome, block};

#[derive(Clone, Copy)]
pub enum Folder {
    /// The MPI library applies this op.
    Library(Handle),
    /// The driver applies the cards' arithmetic.
    AsCards(Reduction),
}

pub fn fits(input_size: usize, ranks: usize) -> bool {
    input_size.saturating_mul(ranks) <= OffloadTable::MAX_GATHERED
}

/// `size` is the bytes of one input on the wire.
pub fn reduce<C: Communicators>(
    call: &Invocation<C>,
    comm: &mut Communicator<C::State>,
    Operands {
        input,
        output,
        own,
        to,
    }: Operands,
    size: usize,
    folder: Folder,
) -> Outcome {
    let (mpi, item) = (call.mpi, size / input.count() as usize);
    let spec = CallSpec::gather(size * comm.size, block(size, comm.rank), !own.is_empty());
    let (spec, sources) = match to {
        Recipients::Root(root) => (comm.with_root(spec, root), comm.size),
        Recipients::Blocks(_) => (spec, comm.size),
        Recipients::Prefix(scope) => (spec, comm.rank + usize::from(scope == FoldScope::Inclusive)),
    };
    call.offload(comm, spec, |spec| {
        let input = match folder {
            Folder::Library(_) => read(mpi, input, size)?,
            Folder::AsCards(reduction) => reduction.read(mpi, input)?,
        };
        if own.is_empty() {
            return Ok((input, Output::default()));
        }
        let output = Output::staged(spec.bytes, move |mpi, all| {
            let inputs = all.chunks(size).take(sources);
            let inputs =
                Vec::from_iter(inputs.map(|input| &input[own.start * item..own.end * item]));
            match folder {
                Folder::Library(op) => write(mpi, &mpi.fold_packed(op, output, &inputs)?, output),
                Folder::AsCards(reduction) => {
                    let mut result = inputs[0].to_vec();
                    let fold = |input: &&[u8]| {
                        netfold_driver::fold(reduction.op, reduction.element, &mut result, input)
                    };
                    with_default_floats(|| inputs[1..].iter().for_each(fold));
                    reduction.write(mpi, &result, output)
                }
            }
        });
        Ok((input, output))
    })
}
