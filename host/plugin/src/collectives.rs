//! Decides whether the cards do a call, and has them do it.
//!
//! Each function returns MPI's code for a call that it finished, or the reason to hand the call
//! on. In a correct program a reason rests only on what all ranks share: for a Bcast that is the
//! number of bytes, never the datatype.

use std::ffi::c_int;

use netfold_driver::{Call, Data};
use netfold_wire::tally::Reason;

use crate::abi::{Buffer, Handle, Mpi};
use crate::communicator::Communicator;

pub type Outcome = Result<c_int, Reason>;

const SUCCESS: c_int = 0;

pub fn barrier(mpi: &Mpi, comm: Handle) -> Outcome {
    Communicator::with(mpi, comm, |comm| comm.run(mpi, Call::barrier())).map(|()| SUCCESS)
}

pub fn bcast(mpi: &Mpi, mut buffer: Buffer, root: c_int, comm: Handle) -> Outcome {
    Communicator::with(mpi, comm, |comm| {
        let is_root = is_root(comm, root)?;
        let size = size(mpi, &buffer)?;
        // Packing counts bytes in an int, and any rank may need to pack.
        if size > c_int::MAX as usize {
            return Err(Reason::TooLarge);
        }
        if mpi.is_dense(&buffer, size) {
            let data = match is_root {
                true => buffer.bytes(size).map(Data::Send),
                false => buffer.bytes_mut(size).map(Data::Receive),
            };
            comm.run(
                mpi,
                Call::bcast(root as usize, data.ok_or(Reason::InvalidArgument)?),
            )?;
            return Ok(SUCCESS);
        }
        let mut packed = vec![0; size];
        if is_root {
            mpi.pack(&buffer, &mut packed)
                .map_err(|_| Reason::InvalidArgument)?;
            comm.run(mpi, Call::bcast(root as usize, Data::Send(&packed)))?;
            Ok(SUCCESS)
        } else {
            comm.run(mpi, Call::bcast(root as usize, Data::Receive(&mut packed)))?;
            Ok(mpi.unpack(&packed, &mut buffer).err().unwrap_or(SUCCESS))
        }
    })
}

/// An Allreduce where there is no root.
pub fn reduce(
    mpi: &Mpi,
    send: Buffer,
    mut receive: Buffer,
    op: Handle,
    root: Option<c_int>,
    comm: Handle,
) -> Outcome {
    Communicator::with(mpi, comm, |comm| {
        let receives = root.map_or(Ok(true), |root| is_root(comm, root))?;
        let op = mpi.op(op).ok_or(Reason::UnsupportedOp)?;
        let element = mpi.element(&send).ok_or(Reason::UnsupportedDatatype)?;
        let size = size(mpi, &send)?;
        // Fortran's default types are wider in some builds of MPI.
        if size != send.items() * element.size() {
            return Err(Reason::UnsupportedDatatype);
        }
        let data = match (receives, mpi.is_in_place(&send)) {
            (false, false) => send.bytes(size).map(Data::Send),
            (false, true) => None,
            _ if mpi.is_in_place(&receive) => None,
            (true, false) if send.address() != receive.address() => {
                let both = send.bytes(size).zip(receive.bytes_mut(size));
                both.map(|(send, receive)| Data::Exchange(send, receive))
            }
            (true, _) => receive.bytes_mut(size).map(Data::InPlace),
        };
        comm.run(
            mpi,
            Call::reduce(op, element, data.ok_or(Reason::InvalidArgument)?),
        )?;
        Ok(SUCCESS)
    })
}

fn is_root(comm: &Communicator, root: c_int) -> Result<bool, Reason> {
    let root = usize::try_from(root).ok().filter(|&root| root < comm.size);
    Ok(root.ok_or(Reason::InvalidArgument)? == comm.rank)
}

fn size(mpi: &Mpi, buffer: &Buffer) -> Result<usize, Reason> {
    match mpi.size(buffer).ok_or(Reason::InvalidArgument)? {
        0 => Err(Reason::Empty),
        size => Ok(size as usize),
    }
}
