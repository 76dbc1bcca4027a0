//! The functions that take the place of MPI's, each as `MPI_X` and as `PMPI_X`.

#![allow(non_snake_case)]

use std::ffi::c_int;

use crate::requests::Pending;
use crate::visit::Visit;

/// Exports both names of a function. The body calls `$next` with the arguments to hand the call on.
macro_rules! export {
    ($name:expr, ($($argument:ident: $type:ty),*), |$next:ident| $body:expr) => {
        export!(@one "MPI_", $name, ($($argument: $type),*), |$next| $body);
        export!(@one "PMPI_", $name, ($($argument: $type),*), |$next| $body);
    };
    (@one $prefix:literal, $name:expr, ($($argument:ident: $type:ty),*), |$next:ident| $body:expr) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, $name))]
            unsafe extern "C" fn entry($($argument: $type),*) -> std::ffi::c_int {
                let $next = |$($argument: $type),*| {
                    netfold_abi::next!(concat!($prefix, $name), ($($argument: $type),*) -> std::ffi::c_int)
                };
                $body
            }
        };
    };
}

/// Exports a function whose body runs as a [`Visit`].
macro_rules! meter {
    ($name:expr, ($($argument:ident: $type:ty),*), |$visit:ident, $next:ident| $body:expr) => {
        export!($name, ($($argument: $type),*), |$next| match crate::visit::Visit::begin($name) {
            Some(mut visit) => {
                let $visit = &mut visit;
                let code = $body;
                visit.end();
                code
            }
            None => $next($($argument),*),
        });
    };
}

mod collectives;
mod completion;
mod lifetime;
mod messages;

/// Ties what a nonblocking call has started to its request, and passes its code on.
///
/// # Safety
///
/// `place` is where the call has put its request.
unsafe fn keep(visit: &Visit, pending: Pending, code: c_int, place: usize) -> c_int {
    if code == 0 {
        // SAFETY: the caller vouches for it.
        let request = unsafe { visit.mpi.handle(place, 0) };
        visit.meter.state().requests.add(request, pending);
    }
    code
}
