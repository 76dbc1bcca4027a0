//! The program's requests, and every form of Wait and Test.
//!
//! A request's handle is that of a generalized request, so that MPI can convert it for Fortran. MPI never completes it.

use std::ffi::c_int;

use netfold_abi::CompletionForm::{All, Any, Several};
use netfold_abi::{
    AbiConstants, Buffer, CompletionArgs, Envelope, Handle, Handles, Held, Mpi, Transfer, exit,
};
use netfold_collectives::job::{self, Job};
use netfold_trace::action::{Action, Answer, Completion, RequestId, Wanted};
use rustc_hash::FxHashMap;

use crate::communicators::hash;
use crate::fallback::Delivery;
use crate::timer::{Timer, refuse};

/// What a completed operation puts into its status.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub envelope: Envelope,
    pub is_cancelled: bool,
}

impl Outcome {
    pub fn empty(mpi: &Mpi, source: c_int) -> Self {
        Self {
            envelope: Envelope {
                source,
                tag: mpi.constants.any_tag,
                bytes: 0,
            },
            is_cancelled: false,
        }
    }

    /// `statuses` is the argument of the call in progress, which has a status of that `index`.
    pub fn report(self, mpi: &Mpi, statuses: usize, index: usize) {
        // SAFETY: as above.
        unsafe { mpi.set_status(statuses, index, self.envelope, self.is_cancelled) }
    }
}

/// A buffer that an operation fills when it completes, even if the program has freed its datatype by then.
pub struct Target {
    pub buffer: Buffer,
    _held: Held,
}

impl Target {
    pub fn new(mpi: &Mpi, buffer: Buffer, blocks: bool) -> Self {
        let _held = mpi.hold((!blocks && mpi.bytes(&buffer) > 0).then_some(buffer), None);
        Self { buffer, _held }
    }

    pub fn fill(self, mpi: &Mpi, data: &[u8]) {
        let room = mpi.bytes(&self.buffer) as usize;
        if data.len() > room {
            exit(format!(
                "rank {}: a message of {} bytes is too long for its receive of {room}",
                mpi.rank_and_size(mpi.world()).0,
                data.len()
            ));
        }
        mpi.or_abort(job::write(mpi, data, self.buffer));
    }
}

/// What is left to do when the simulator completes a request.
pub enum Pending {
    Send,
    Receive(Target),
    Offloaded(Job),
    Fallback(Delivery),
}

pub enum Operation {
    Pending(RequestId, Pending),
    Done(Outcome),
}

#[derive(Default)]
struct Request {
    /// `None` in a persistent request that has not been started.
    operation: Option<Operation>,
    persistent: Option<(Transfer, Target)>,
    is_cancelled: bool,
}

#[derive(Default)]
pub struct Requests {
    active: FxHashMap<Handle, Request>,
    spare_handles: Vec<Handle>,
    /// The messages that `MPI_Mprobe` has taken, by their handles.
    pub matched: FxHashMap<Handle, Completion>,
    last_id: RequestId,
}

impl Requests {
    pub fn next_id(&mut self) -> RequestId {
        self.last_id += 1;
        self.last_id
    }

    pub fn free_handles(&mut self, mpi: &Mpi) {
        let handles = self.active.drain().map(|(handle, _)| handle);
        handles
            .chain(self.spare_handles.drain(..))
            .for_each(|handle| mpi.end_request(handle));
    }

    fn add(&mut self, mpi: &Mpi, place: Handles, request: Request) {
        let handle = self
            .spare_handles
            .pop()
            .unwrap_or_else(|| mpi.start_request(place));
        mpi.set_handle(place, 0, handle);
        self.active.insert(handle, request);
    }

    fn remove(&mut self, mpi: &Mpi, array: Handles, index: usize) -> Option<Request> {
        let (handle, request) = self.active.remove_entry(&mpi.handle(array, index))?;
        self.spare_handles.push(handle);
        mpi.set_handle(array, index, mpi.constants.request_null);
        Some(request)
    }
}

impl Timer {
    /// Gives the program a request for an operation, or waits for the operation if there is no `place` for one.
    pub fn begin(&mut self, operation: Operation, place: Option<Handles>) {
        let Some(place) = place else {
            self.wait_for([operation]);
            return;
        };
        let request = Request {
            operation: Some(operation),
            ..Request::default()
        };
        self.requests.add(self.mpi, place, request);
    }

    /// Waits for the operations of a blocking call.
    pub fn wait_for<const N: usize>(&mut self, operations: [Operation; N]) -> [Outcome; N] {
        let pending = |operation: &Operation| match operation {
            Operation::Pending(id, _) => Some(*id),
            Operation::Done(_) => None,
        };
        let mut completions = self.completions(
            operations.iter().filter_map(pending).collect(),
            Wanted::All,
            true,
        );
        operations.map(|operation| match operation {
            Operation::Done(outcome) => outcome,
            Operation::Pending(id, pending) => {
                let index = completions.iter().position(|done| done.request == id);
                self.conclude(
                    pending,
                    completions.swap_remove(index.expect("all are complete")),
                )
            }
        })
    }

    /// Those of `requests` that the simulator completes.
    pub fn completions(
        &mut self,
        requests: Vec<RequestId>,
        wanted: Wanted,
        blocks: bool,
    ) -> Vec<Completion> {
        let (is_empty, key) = (requests.is_empty(), || hash((&requests, wanted)));
        let key = (!blocks).then(key);
        let action = Action::Wait {
            requests,
            wanted,
            blocks,
        };
        let answer = match key {
            _ if is_empty => None,
            None => Some(self.simulator.ask(action)),
            Some(key) => self.simulator.poll(key, || action),
        };
        match answer {
            Some(Answer::Completed(completions)) => completions,
            _ => Vec::new(),
        }
    }

    pub fn conclude(&mut self, pending: Pending, completion: Completion) -> Outcome {
        let (mpi, mut outcome) = (
            self.mpi,
            Outcome::empty(self.mpi, self.mpi.constants.any_source),
        );
        match (pending, completion.envelope) {
            (Pending::Send, _) => {}
            (Pending::Receive(_), None) => outcome.is_cancelled = true,
            (Pending::Receive(target), Some(got)) => {
                target.fill(mpi, &completion.data[0]);
                outcome.envelope = crate::messages::for_status(got);
            }
            (Pending::Offloaded(mut job), _) => {
                job.set_output(completion.data.first().map_or(&[], |output| output));
                mpi.or_abort(job.finish(mpi));
            }
            (Pending::Fallback(delivery), _) => self.deliver(delivery, completion.data),
        }
        outcome
    }

    /// Asks the simulator about the pending requests among `handles`, and marks those that it completes as done.
    fn settle(&mut self, handles: &[Handle], wanted: Wanted, blocks: bool) {
        let pending = |handle: &Handle| match self.requests.active.get(handle)?.operation {
            Some(Operation::Pending(id, _)) => Some((id, *handle)),
            _ => None,
        };
        let mut by_id = Vec::from_iter(handles.iter().filter_map(pending));
        by_id.sort_unstable();
        for completion in
            self.completions(by_id.iter().map(|pair| pair.0).collect(), wanted, blocks)
        {
            let handle = by_id[by_id.partition_point(|pair| pair.0 < completion.request)].1;
            if let Some(Operation::Pending(_, pending)) = self.request(handle).operation.take() {
                let outcome = self.conclude(pending, completion);
                self.request(handle).operation = Some(Operation::Done(outcome));
            }
        }
    }

    fn request(&mut self, handle: Handle) -> &mut Request {
        self.requests
            .active
            .get_mut(&handle)
            .expect("it is the timer's")
    }

    /// The handles of an array that holds any of the timer's requests. `None` if MPI should have the call.
    fn own_handles(&self, array: Handles) -> Option<Vec<Handle>> {
        let handles = Vec::from_iter(self.mpi.handles(array));
        let is_own = |handle| self.requests.active.contains_key(handle);
        let is_foreign = |handle| !is_own(handle) && *handle != self.mpi.constants.request_null;
        if handles.iter().any(is_own) && handles.iter().any(is_foreign) {
            refuse("a generalized request, or one for a file, in an array with other requests");
        }
        handles.iter().any(is_own).then_some(handles)
    }

    /// `Some(false)` for a request that is pending, and `None` for one that is null or inactive.
    fn is_done(&self, handle: &Handle) -> Option<bool> {
        let operation = self.requests.active.get(handle)?.operation.as_ref()?;
        Some(matches!(operation, Operation::Done(_)))
    }

    /// Every form of Wait and Test.
    pub fn complete(&mut self, args: CompletionArgs) -> Option<c_int> {
        let handles = self.own_handles(args.requests)?;
        let has = |timer: &Self, state| {
            handles
                .iter()
                .any(|handle| timer.is_done(handle) == Some(state))
        };
        match args.form {
            All => self.settle(&handles, Wanted::All, args.is_wait),
            Any(_) if has(self, true) => {}
            Any(_) => self.settle(&handles, Wanted::One, args.is_wait),
            Several(..) => self.settle(&handles, Wanted::Some, args.is_wait && !has(self, true)),
        }
        let (has_done, has_pending) = (has(self, true), has(self, false));
        let done = Vec::from_iter(
            (0..handles.len()).filter(|&index| self.is_done(&handles[index]) == Some(true)),
        );
        let succeeds = !has_pending || (has_done && !matches!(args.form, All));
        args.flag.inspect(|flag| flag.set(succeeds.into()));
        match args.form {
            All if succeeds => {
                (0..handles.len()).for_each(|index| self.retire(&args, index, index))
            }
            All => {}
            Any(place) => {
                place.set(
                    done.first()
                        .map_or(AbiConstants::UNDEFINED, |&index| index as c_int),
                );
                if succeeds {
                    self.retire(&args, done.first().copied().unwrap_or(0), 0);
                }
            }
            Several(count, indices) => {
                count.set(if has_done || has_pending {
                    done.len() as c_int
                } else {
                    AbiConstants::UNDEFINED
                });
                for (position, &index) in done.iter().enumerate() {
                    indices.set_at(position, index as c_int);
                    self.retire(&args, index, position);
                }
            }
        }
        Some(0)
    }

    /// Fills the status at `position` from the request at `index`, which is not pending, and frees that unless it is
    /// persistent.
    fn retire(&mut self, args: &CompletionArgs, index: usize, position: usize) {
        let (mpi, mut outcome) = (
            self.mpi,
            Outcome::empty(self.mpi, self.mpi.constants.any_source),
        );
        if let Some(request) = self
            .requests
            .active
            .get_mut(&mpi.handle(args.requests, index))
        {
            if let Some(Operation::Done(done)) = request.operation.take() {
                outcome = done;
            }
            if request.persistent.is_none() {
                self.requests.remove(mpi, args.requests, index);
            }
        }
        outcome.report(mpi, args.statuses, position);
    }

    /// `MPI_Request_get_status`. Returns whether the request is complete.
    pub fn peek(&mut self, request: Handles, status: usize) -> Option<bool> {
        let handles = self.own_handles(request)?;
        self.settle(&handles, Wanted::All, false);
        let outcome = match self.request(handles[0]).operation {
            Some(Operation::Pending(..)) => return Some(false),
            Some(Operation::Done(outcome)) => outcome,
            None => Outcome::empty(self.mpi, self.mpi.constants.any_source),
        };
        outcome.report(self.mpi, status, 0);
        Some(true)
    }

    pub fn create_persistent(&mut self, transfer: Transfer, place: Handles) {
        let target = Target::new(self.mpi, transfer.buffer, false);
        let request = Request {
            persistent: Some((transfer, target)),
            ..Request::default()
        };
        self.requests.add(self.mpi, place, request);
    }

    pub fn start_persistent(&mut self, array: Handles) -> Option<c_int> {
        for handle in self.own_handles(array)? {
            let request = self
                .requests
                .active
                .get(&handle)
                .filter(|request| request.operation.is_none());
            let transfer = request.and_then(|request| Some(request.persistent.as_ref()?.0));
            let operation = transfer.and_then(|transfer| self.start_transfer(transfer, true));
            let operation = operation.unwrap_or_else(|| {
                exit("MPI_Start got a request that is active, or not persistent")
            });
            (
                self.request(handle).operation,
                self.request(handle).is_cancelled,
            ) = (Some(operation), false);
        }
        Some(0)
    }

    /// A send is never cancelled.
    pub fn cancel(&mut self, request: Handles) -> Option<c_int> {
        let request = self.requests.active.get_mut(&self.mpi.handle(request, 0))?;
        if let Some(Operation::Pending(id, Pending::Receive(_))) = request.operation {
            request.is_cancelled = true;
            self.simulator.tell(Action::Cancel(id), 0);
        }
        Some(0)
    }

    pub fn free_request(&mut self, place: Handles) -> Option<c_int> {
        let request = self.requests.remove(self.mpi, place, 0)?;
        match request.operation {
            None | Some(Operation::Done(_) | Operation::Pending(_, Pending::Send)) => {}
            Some(operation) if request.is_cancelled => drop(self.wait_for([operation])),
            Some(_) => refuse("MPI_Request_free of a receive or a collective that is under way"),
        }
        Some(0)
    }
}
