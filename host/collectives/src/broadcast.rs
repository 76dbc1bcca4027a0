//! Collectives in which the root supplies the whole vector.

use std::ffi::c_int;

use netfold_abi::Buffer;
use netfold_driver::CallSpec;
use netfold_wire::calls::Reason;

use crate::job::{Input, Output, read, write};
use crate::{Communicators, Invocation, Outcome, block, is_root, vector_len};

pub fn bcast(call: &Invocation<impl Communicators>, buffer: Buffer, root: c_int) -> Outcome {
    let mpi = call.mpi;
    call.with_comm(|comm| {
        let (is_root, bytes) = (is_root(comm, root)?, vector_len(call.size(&buffer)?, 1)?);
        let spec = CallSpec::broadcast(root as usize, bytes, (!is_root).then_some(0..bytes));
        call.offload(comm, spec, |_| {
            if is_root {
                return Ok((read(mpi, buffer, bytes)?, Output::default()));
            }
            Ok((Input::default(), Output::to(mpi, buffer, bytes)?))
        })
    })
}

pub fn scatter(
    call: &Invocation<impl Communicators>,
    send: Buffer,
    receive: Buffer,
    root: c_int,
) -> Outcome {
    let mpi = call.mpi;
    call.with_comm(|comm| {
        let is_root = is_root(comm, root)?;
        let size = call.size(if is_root { &send } else { &receive })?;
        if is_root {
            call.expect_size(&receive, size)?;
        }
        let (ranks, bytes) = (comm.size, vector_len(size, comm.size)?);
        let own = block(size, comm.rank);
        let spec = CallSpec::broadcast(root as usize, bytes, (!is_root).then(|| own.clone()));
        call.offload(comm, spec, |_| {
            if !is_root {
                return Ok((Input::default(), Output::to(mpi, receive, size)?));
            }
            let input = read(mpi, send.times(ranks), bytes)?;
            if !mpi.is_in_place(&receive) {
                write(mpi, &input[own], receive).map_err(|_| Reason::InvalidArgument)?;
            }
            Ok((input, Output::default()))
        })
    })
}
