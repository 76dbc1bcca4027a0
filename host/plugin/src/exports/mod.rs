//! The functions that take the place of MPI's.
//!
//! Each is exported as `MPI_X` and as `PMPI_X`, since Fortran bindings and profilers call the
//! second. A call that is handed on goes to the next function of the name that it came by.

#![allow(non_snake_case)]

use std::cell::Cell;
use std::ffi::c_void;

type Address = *mut c_void;

/// Exports both names of a function. The body may call `$next` to hand the call on.
macro_rules! export {
    ($name:expr, ($($argument:ident: $type:ty),*), |$next:ident| $body:expr) => {
        export!(@one "MPI_", $name, ($($argument: $type),*), |$next| $body);
        export!(@one "PMPI_", $name, ($($argument: $type),*), |$next| $body);
    };
    (@one $prefix:literal, $name:expr, ($($argument:ident: $type:ty),*), |$next:ident| $body:expr) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, $name))]
            unsafe extern "C" fn entry($($argument: $type),*) -> std::ffi::c_int {
                let next = || netfold_abi::next!(concat!($prefix, $name), ($($argument: $type),*) -> std::ffi::c_int);
                if $prefix == "PMPI_" && super::has_come_back($name) {
                    return next();
                }
                let $next = || super::hand_on($name, next);
                $body
            }
        };
    };
}

mod collectives;
mod lifetime;
mod requests;

thread_local! {
    /// The function that this thread is handing on.
    static HANDED_ON: Cell<&'static str> = const { Cell::new("") };
}

fn hand_on<R>(name: &'static str, next: impl FnOnce() -> R) -> R {
    let outer = HANDED_ON.replace(name);
    let result = next();
    HANDED_ON.set(outer);
    result
}

/// A wrapper that is preloaded after the plugin gets `MPI_X` from it and calls `PMPI_X`, which is
/// the plugin's again. That call has been dealt with.
fn has_come_back(name: &str) -> bool {
    let back = HANDED_ON.get() == name;
    if back {
        HANDED_ON.set("");
    }
    back
}
