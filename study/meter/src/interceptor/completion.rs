//! Every form of Wait and Test. A request that is not yet due on the emulated network is hidden from MPI.

use std::ffi::c_int;

use netfold_abi::CompletionForm::{All, Any, Several};
use netfold_abi::{AbiConstants, CompletionArgs, Handle, NextWithStatus, OutInt, Status};
use netfold_trace::Nanos;

use crate::call::InterceptedCall;

/// A Test completes a request this early and then waits, so that the Test's own cost hides within the latency.
const EARLY_COMPLETION: Nanos = 1000;

pub struct Completion<'a> {
    call: &'a mut InterceptedCall,
    /// The call's arguments. If the program ignores the statuses, they point into `_spare`.
    args: CompletionArgs,
    /// The handles before the call.
    requests: Vec<Handle>,
    _spare: Vec<Status>,
}

impl<'a> Completion<'a> {
    pub fn new(call: &'a mut InterceptedCall, mut args: CompletionArgs) -> Self {
        let requests = Vec::from_iter(call.mpi.handles(args.requests));
        let mut spare = vec![Status::default(); requests.len().max(1)];
        args.statuses = call.mpi.statuses(args.statuses, &mut spare);
        Self {
            call,
            args,
            requests,
            _spare: spare,
        }
    }

    pub fn run(mut self, next: NextWithStatus) -> c_int {
        let (mpi, args) = (self.call.mpi, self.args);
        if !args.is_wait {
            let (code, is_done) = self.test(args.flag, next);
            self.call.is_empty_poll = !is_done;
            return code;
        }
        if matches!(args.form, All) || !self.call.meter.emulates {
            let code = next(args.statuses);
            self.finish(code);
            return code;
        }
        let mut flag = 0;
        // SAFETY: `flag` outlives the loop.
        let flag = unsafe { OutInt::new(&raw mut flag as usize) };
        let poll = |statuses| {
            // SAFETY: `statuses` is the Wait's array, or a spare array of the same length.
            let (code, is_done) = unsafe { mpi.test_instead(&args, statuses) };
            flag.set(is_done.into());
            code
        };
        loop {
            if let (code, true) = self.test(Some(flag), &poll) {
                return code;
            }
        }
    }

    /// Finishes the requests that MPI has completed in a call that returned `code`.
    fn finish(&mut self, code: c_int) {
        let (mpi, args, all) = (self.call.mpi, self.args, 0..self.requests.len());
        let is_freed =
            |&index: &usize| mpi.handle(args.requests, index) == mpi.constants.request_null;
        let done: Vec<usize> = match args.form {
            // After an error only the handles can be trusted.
            _ if code != 0 => all.filter(is_freed).collect(),
            All => all.collect(),
            Any(index) => {
                Vec::from_iter(Some(index.get() as usize).filter(|index| all.contains(index)))
            }
            Several(count, indices) => {
                Vec::from_iter((0..count.get()).map(|i| indices.at(i as usize) as usize))
            }
        };
        for (position, &index) in done.iter().enumerate() {
            if let Some(pending) = self.call.take_pending(self.requests[index]) {
                self.call.finish(pending, || {
                    // SAFETY: a call that succeeds fills a status for each request that it completes.
                    (code == 0).then(|| unsafe { mpi.envelope(args.statuses, position) })?
                });
            }
        }
    }

    /// Runs a Test, and returns its code and whether it did all that a Wait would have.
    fn test(&mut self, flag: Option<OutInt>, test: NextWithStatus) -> (c_int, bool) {
        let (mpi, args) = (self.call.mpi, self.args);
        let is_held = |&index: &usize| {
            self.call.meter.emulates && !self.call.is_due(self.requests[index], EARLY_COMPLETION)
        };
        let (held, mut code) = (Vec::from_iter((0..self.requests.len()).filter(is_held)), 0);
        if held.is_empty() || !matches!(args.form, All) {
            for &index in &held {
                mpi.set_handle(args.requests, index, mpi.constants.request_null);
            }
            code = test(args.statuses);
            for &index in &held {
                mpi.set_handle(args.requests, index, self.requests[index]);
            }
        }
        let has_completed = code != 0
            || match args.form {
                All => held.is_empty() && flag.is_none_or(|flag| flag.get() != 0),
                Any(index) => index.get() != AbiConstants::UNDEFINED,
                Several(count, _) => count.get() > 0,
            };
        if has_completed {
            self.finish(code);
            return (code, true);
        }
        if !held.is_empty() {
            // MPI may have said that no request is active.
            flag.inspect(|flag| flag.set(0));
            if let Several(count, _) = args.form {
                count.set(0);
            }
            self.call.meter.idle();
            return (code, false);
        }
        let none_is_active = match args.form {
            Several(count, _) => count.get() == AbiConstants::UNDEFINED,
            _ => flag.is_some_and(|flag| flag.get() != 0),
        };
        (code, none_is_active)
    }
}
