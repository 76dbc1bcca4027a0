//! Every form of Wait and Test. MPI does not get to see a request that the emulated network holds.

use std::ffi::c_int;

use netfold_abi::Handle;
use netfold_trace::{Event, Nanos};

use crate::mpi::{Status, UNDEFINED};
use crate::requests::Receive;
use crate::visit::Visit;

/// A Test completes a request this early and then waits, so that its own work hides within the latency.
const HEAD_START: Nanos = 1000;

/// Where a call says which requests it has completed.
#[derive(Clone, Copy)]
enum Form {
    All,
    Any {
        index: *mut c_int,
    },
    Some {
        count: *mut c_int,
        indices: *mut c_int,
    },
}

/// The arguments of the call in progress, whose pointers are the program's.
struct Completion<'a> {
    visit: &'a mut Visit,
    array: usize,
    /// As they were before the call.
    requests: Vec<Handle>,
    form: Form,
    statuses: usize,
    _spare: Vec<Status>,
}

impl<'a> Completion<'a> {
    /// # Safety
    ///
    /// They are such arguments.
    unsafe fn new(
        visit: &'a mut Visit,
        count: c_int,
        array: usize,
        form: Form,
        statuses: usize,
    ) -> Self {
        let count = if array == 0 { 0 } else { count.max(0) as usize };
        // SAFETY: the caller vouches for it.
        let requests =
            Vec::from_iter((0..count).map(|index| unsafe { visit.mpi.handle(array, index) }));
        let mut spare = vec![Status::default(); count.max(1)];
        let statuses = visit.mpi.statuses(statuses, &mut spare);
        Self {
            visit,
            array,
            requests,
            form,
            statuses,
            _spare: spare,
        }
    }

    /// Finishes the requests that a call with this code has completed.
    fn finish(&mut self, code: c_int) {
        let (mpi, all) = (self.visit.mpi, 0..self.requests.len() as c_int);
        // SAFETY: see `new`. After an error, only the handles are read.
        let done: Vec<c_int> = unsafe {
            match self.form {
                _ if code != 0 => all
                    .filter(|&i| mpi.handle(self.array, i as usize) == mpi.constants.request_null)
                    .collect(),
                Form::All => all.collect(),
                Form::Any { index } => {
                    Vec::from_iter(Some(*index).filter(|index| all.contains(index)))
                }
                Form::Some { count, indices } => (0..(*count).max(0) as usize)
                    .map(|i| *indices.add(i))
                    .collect(),
            }
        };
        for (place, &index) in done.iter().enumerate() {
            let pending = self
                .visit
                .meter
                .state()
                .requests
                .take(self.requests[index as usize]);
            if let Some(pending) = pending {
                self.visit.finish(pending, || {
                    // SAFETY: a call that succeeds fills a status for each request that it completes.
                    (code == 0).then(|| unsafe { mpi.envelope(self.statuses, place) })?
                });
            }
        }
    }

    /// Runs a Test, and returns its code and whether it did all that a Wait would have.
    fn test(
        &mut self,
        flag: Option<*mut c_int>,
        call: impl FnOnce(usize) -> c_int,
    ) -> (c_int, bool) {
        let (mpi, mut held) = (self.visit.mpi, Vec::new());
        if self.visit.meter.emulates {
            held.extend(
                self.requests
                    .iter()
                    .copied()
                    .enumerate()
                    .filter(|&(_, request)| !self.visit.is_due(request, HEAD_START)),
            );
        }
        // SAFETY: see `new`. MPI has written the outputs that are read.
        unsafe {
            let mut code = 0;
            if held.is_empty() || !matches!(self.form, Form::All) {
                held.iter().for_each(|&(index, _)| {
                    mpi.set_handle(self.array, index, mpi.constants.request_null)
                });
                code = call(self.statuses);
                held.iter()
                    .for_each(|&(index, request)| mpi.set_handle(self.array, index, request));
            }
            let has_some = code != 0
                || match self.form {
                    Form::All => held.is_empty() && flag.is_none_or(|flag| *flag != 0),
                    Form::Any { index } => *index != UNDEFINED,
                    Form::Some { count, .. } => *count > 0,
                };
            if has_some {
                self.finish(code);
                return (code, true);
            }
            if !held.is_empty() {
                // MPI may have said that no request is active.
                flag.inspect(|flag| flag.write(0));
                if let Form::Some { count, .. } = self.form {
                    count.write(0);
                }
                self.visit.meter.idle();
            }
            let none_is_active = match self.form {
                Form::Some { count, .. } => *count == UNDEFINED,
                _ => flag.is_some_and(|flag| *flag != 0),
            };
            (code, none_is_active)
        }
    }

    fn poll(mut self, flag: Option<*mut c_int>, call: impl FnOnce(usize) -> c_int) -> c_int {
        let (code, is_done) = self.test(flag, call);
        self.visit.is_fruitless = !is_done;
        code
    }

    fn wait(mut self, call: impl FnOnce(usize) -> c_int) -> c_int {
        let (mpi, count, array) = (self.visit.mpi, self.requests.len() as c_int, self.array);
        let mut flag = 0;
        let flag = &raw mut flag;
        loop {
            let (code, is_done) = match self.form {
                Form::Any { index } if self.visit.meter.emulates => {
                    // SAFETY: see `new`.
                    self.test(Some(flag), |status| unsafe {
                        mpi.test_any(count, array, index, flag, status)
                    })
                }
                Form::Some {
                    count: done,
                    indices,
                } if self.visit.meter.emulates => {
                    // SAFETY: likewise.
                    self.test(None, |statuses| unsafe {
                        mpi.test_some(count, array, done, indices, statuses)
                    })
                }
                _ => break,
            };
            if is_done {
                return code;
            }
        }
        let code = call(self.statuses);
        self.finish(code);
        code
    }
}

macro_rules! completion {
    ($visit:ident, $count:expr, $array:expr, $form:expr, $statuses:expr) => {
        // SAFETY: these are the arguments of the call in progress.
        unsafe { Completion::new($visit, $count, $array, $form, $statuses) }
    };
}

meter!("Wait", (request: usize, status: usize), |visit, next| {
    completion!(visit, 1, request, Form::All, status).wait(|status| next(request, status))
});
meter!("Waitall", (size: c_int, array: usize, statuses: usize), |visit, next| {
    completion!(visit, size, array, Form::All, statuses).wait(|statuses| next(size, array, statuses))
});
meter!("Waitany", (size: c_int, array: usize, index: *mut c_int, status: usize), |visit, next| {
    completion!(visit, size, array, Form::Any { index }, status).wait(|status| next(size, array, index, status))
});
meter!("Waitsome", (size: c_int, array: usize, count: *mut c_int, indices: *mut c_int, statuses: usize), |visit, next| {
    completion!(visit, size, array, Form::Some { count, indices }, statuses).wait(|statuses| next(size, array, count, indices, statuses))
});
meter!("Test", (request: usize, flag: *mut c_int, status: usize), |visit, next| {
    completion!(visit, 1, request, Form::All, status).poll(Some(flag), |status| next(request, flag, status))
});
meter!("Testall", (size: c_int, array: usize, flag: *mut c_int, statuses: usize), |visit, next| {
    completion!(visit, size, array, Form::All, statuses).poll(Some(flag), |statuses| next(size, array, flag, statuses))
});
meter!("Testany", (size: c_int, array: usize, index: *mut c_int, flag: *mut c_int, status: usize), |visit, next| {
    completion!(visit, size, array, Form::Any { index }, status).poll(Some(flag), |status| next(size, array, index, flag, status))
});
meter!("Testsome", (size: c_int, array: usize, count: *mut c_int, indices: *mut c_int, statuses: usize), |visit, next| {
    completion!(visit, size, array, Form::Some { count, indices }, statuses).poll(None, |statuses| next(size, array, count, indices, statuses))
});

// It completes nothing, so in a trace it is one more poll.
meter!("Request_get_status", (request: Handle, flag: *mut c_int, status: usize), |visit, next| {
    visit.is_fruitless = true;
    if flag.is_null() || visit.is_due(visit.mpi.plain(request), 0) {
        next(request, flag, status)
    } else {
        // SAFETY: it is the program's flag.
        unsafe { flag.write(0) };
        visit.meter.idle();
        0
    }
});

meter!("Request_free", (place: usize), |visit, next| {
    // SAFETY: the program passes the address of a handle.
    let (request, mut state) = (unsafe { visit.mpi.handle(place, 0) }, visit.meter.state());
    state.requests.persistent.remove(&request);
    if let Some(mut pending) = state.requests.take(request) {
        visit.events.extend(pending.traced.map(Event::Forget));
        if let Some(Receive { address: Some(address), number, .. }) = pending.receive {
            state.requests.overtaken(address, number);
        }
        if let Some(emulator) = &mut state.emulator {
            pending.time_receive(emulator, None);
        }
    }
    drop(state);
    next(place)
});
