//! The functions that take the place of MPI's.
//!
//! Each is exported as `MPI_X` and as `PMPI_X`, since Fortran bindings and profilers call the
//! second. A call that is handed on goes to the next function of the name that it came by.

#![allow(non_snake_case)]

use std::cell::Cell;
use std::ffi::{CStr, c_void};

use crate::abi::symbols;

type Address = *mut c_void;

/// Calls the next definition of a symbol: another wrapper's, or the library's.
macro_rules! next {
    ($symbol:expr, ($($argument:ident: $type:ty),*) -> $output:ty) => {{
        type Function = unsafe extern "C" fn($($type),*) -> $output;
        static NEXT: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let address = *NEXT.get_or_init(|| super::find_next(concat!($symbol, "\0")));
        // SAFETY: it is the function that the caller meant, with the caller's arguments.
        unsafe { std::mem::transmute::<usize, Function>(address)($($argument),*) }
    }};
}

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
                let next = || next!(concat!($prefix, $name), ($($argument: $type),*) -> std::ffi::c_int);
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
mod system;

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

fn find_next(name: &str) -> usize {
    let found = CStr::from_bytes_with_nul(name.as_bytes())
        .ok()
        .and_then(symbols::function);
    found
        .map(|address| address.as_ptr() as usize)
        .unwrap_or_else(|| {
            crate::warn(format!(
                "no library in this process has {}",
                name.trim_end_matches('\0')
            ));
            std::process::exit(125)
        })
}
