//! Every form of Wait and Test. Each completes the plugin's requests, and then hands the call on.

use std::ffi::c_int;

use crate::abi::{Handle, Requests};
use crate::requests::Ours;

macro_rules! ours {
    ($address:expr, $count:expr) => {
        // SAFETY: these are the arguments of the call in progress.
        Ours::among(unsafe { Requests::new($address, $count) })
    };
}

macro_rules! before {
    ($($name:literal ($($argument:ident: $type:ty),+) $step:ident($address:expr, $count:expr);)+) => {$(
        export!($name, ($($argument: $type),+), |next| {
            if let Some(ours) = ours!($address, $count) {
                ours.$step();
            }
            next()
        });
    )+};
}

before! {
    "Wait" (request: usize, a: usize) wait_for_all(request, 1);
    "Waitall" (count: c_int, array: usize, a: usize) wait_for_all(array, count);
    "Test" (request: usize, a: usize, b: usize) test(request, 1);
    "Testall" (count: c_int, array: usize, a: usize, b: usize) test(array, count);
    "Testany" (count: c_int, array: usize, a: usize, b: usize, c: usize) test(array, count);
    "Testsome" (count: c_int, array: usize, a: usize, b: usize, c: usize) test(array, count);
    "Request_get_status" (request: Handle, a: usize, b: usize) test(&raw const request as usize, 1);
    "Request_get_status_all" (count: c_int, array: usize, a: usize, b: usize) test(array, count);
    "Request_get_status_any" (count: c_int, array: usize, a: usize, b: usize, c: usize) test(array, count);
    "Request_get_status_some" (count: c_int, array: usize, a: usize, b: usize, c: usize) test(array, count);
}

export!("Waitany", (count: c_int, array: usize, index: usize, status: usize), |next| {
    // SAFETY: these are the arguments of the call in progress.
    let other = |mpi: &crate::abi::Mpi| unsafe { mpi.test_any(Requests::new(array, count), index, status) };
    ours!(array, count).and_then(|mut ours| ours.wait_for_one(other)).unwrap_or_else(next)
});

export!("Waitsome", (count: c_int, array: usize, done: *mut c_int, indices: usize, statuses: usize), |next| {
    // SAFETY: these are the arguments of the call in progress.
    let other = |mpi: &crate::abi::Mpi| unsafe { mpi.test_some(Requests::new(array, count), done, indices, statuses) };
    ours!(array, count).and_then(|mut ours| ours.wait_for_one(other)).unwrap_or_else(next)
});
