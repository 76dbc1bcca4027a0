//! Sends, receives and probes. A function returns `None` for arguments that MPI should refuse.

use std::ffi::c_int;
use std::sync::Arc;

use netfold_abi::{Buffer, Direction, Handles, Mpi, Transfer};
use netfold_collectives::job;
use netfold_trace::action::{Action, Answer, ByteBuf, Envelope, Selector, SendMode, Wanted};

use crate::communicators::{Communicator, hash};
use crate::requests::{Operation, Outcome, Pending, Target};
use crate::timer::{Timer, refuse};

pub fn for_status(
    Envelope {
        source, tag, bytes, ..
    }: Envelope,
) -> netfold_abi::Envelope {
    let source = source as c_int;
    netfold_abi::Envelope { source, tag, bytes }
}

/// A copy of a buffer's data.
pub fn pack(mpi: &Mpi, buffer: Buffer) -> Option<ByteBuf> {
    let size = if buffer.count() == 0 {
        0
    } else {
        mpi.size(&buffer)?
    };
    if size > c_int::MAX as usize {
        refuse("a message of 2 GiB or more");
    }
    Some(job::read(mpi, buffer, size).ok()?.into_owned().into())
}

impl Timer {
    /// Checks a transfer's arguments, and returns its communicator.
    pub fn check(&mut self, transfer: &Transfer) -> Option<Arc<Communicator>> {
        let (comm, constants) = (self.communicator(transfer.comm)?, &self.mpi.constants);
        let Transfer {
            buffer, peer, tag, ..
        } = *transfer;
        let receives = matches!(transfer.direction, Direction::Receive);
        let is_rank = usize::try_from(peer).is_ok_and(|peer| peer < comm.members.len());
        let is_valid =
            (is_rank || peer == constants.proc_null || (receives && peer == constants.any_source))
                && (tag >= 0 || (receives && tag == constants.any_tag))
                && (buffer.count() == 0 || self.mpi.size(&buffer).is_some());
        is_valid.then_some(comm)
    }

    /// `is_kept` says that the datatype lasts until the operation is complete.
    pub fn start_transfer(&mut self, transfer: Transfer, is_kept: bool) -> Option<Operation> {
        let (mpi, comm, id) = (self.mpi, self.check(&transfer)?, self.requests.next_id());
        if transfer.peer == mpi.constants.proc_null {
            return Some(Operation::Done(Outcome::empty(mpi, transfer.peer)));
        }
        let Direction::Send { synchronous, .. } = transfer.direction else {
            self.simulator
                .tell(Action::Receive(id, selector(&comm, &transfer)), 0);
            let target = Target::new(mpi, transfer.buffer, is_kept);
            return Some(Operation::Pending(id, Pending::Receive(target)));
        };
        let data = pack(mpi, transfer.buffer)?;
        let (to, bytes) = (comm.members[transfer.peer as usize], data.len());
        let envelope = Envelope {
            comm: comm.id,
            source: comm.rank as u32,
            tag: transfer.tag,
            bytes: bytes as u64,
        };
        let (mode, operation) = match synchronous {
            true => (
                SendMode::Synchronous(id),
                Operation::Pending(id, Pending::Send),
            ),
            false => (
                SendMode::Eager,
                Operation::Done(Outcome::empty(mpi, mpi.constants.any_source)),
            ),
        };
        self.simulator.tell(
            Action::Send {
                to,
                envelope,
                data,
                mode,
            },
            bytes,
        );
        Some(operation)
    }

    /// Every form of probe, which takes the message if there is a place for its handle. Returns whether it found one.
    pub fn probe(
        &mut self,
        wanted: Transfer,
        message: Option<Handles>,
        blocks: bool,
        status: usize,
    ) -> Option<bool> {
        let comm = self
            .check(&wanted)
            .filter(|_| wanted.peer != self.mpi.constants.proc_null)?;
        let selector = selector(&comm, &wanted);
        let action = Action::Probe { selector, blocks };
        let answer = match blocks {
            true => Some(self.simulator.ask(action)),
            false => self.simulator.poll(hash(selector), || action),
        };
        let Some(Answer::Probed(found)) = answer else {
            return Some(false);
        };
        if let Some(place) = message {
            let id = self.requests.next_id();
            self.simulator.tell(Action::Receive(id, selector), 0);
            let taken = self.completions(vec![id], Wanted::All, true).remove(0);
            self.requests
                .matched
                .insert(self.mpi.start_message(place), taken);
        }
        let (envelope, is_cancelled) = (for_status(found), false);
        Outcome {
            envelope,
            is_cancelled,
        }
        .report(self.mpi, status, 0);
        Some(true)
    }

    /// Receives a message that a probe has taken.
    pub fn receive_matched(&mut self, buffer: Buffer, message: Handles) -> Outcome {
        let Some(taken) = self.requests.matched.remove(&self.mpi.handle(message, 0)) else {
            // It is `MPI_MESSAGE_NO_PROC`, or else MPI refuses it here.
            self.mpi.receive_empty_message(message);
            return Outcome::empty(self.mpi, self.mpi.constants.proc_null);
        };
        self.mpi.end_message(message);
        self.conclude(Pending::Receive(Target::new(self.mpi, buffer, true)), taken)
    }
}

/// All ABIs' wildcards are negative.
fn selector(comm: &Communicator, wanted: &Transfer) -> Selector {
    Selector {
        comm: comm.id,
        source: wanted.peer.try_into().ok(),
        tag: (wanted.tag >= 0).then_some(wanted.tag),
    }
}
