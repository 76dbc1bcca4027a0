//! The interception layer, for libraries that are preloaded in front of an MPI library: the plugin,
//! the meter and the timer. It needs no MPI header.
//!
//! A library implements [`Interceptor`], and [`export_mpi!`] exports MPI's functions with it. [`Mpi`]
//! makes the library's own MPI calls. [`CommMap`] and [`RequestMap`] keep its state for each of the
//! program's communicators and requests.

#![allow(unsafe_code)]
// The arguments of `call!` are part of the unsafe call that it stands for.
#![allow(clippy::macro_metavars_in_unsafe)]

mod arguments;
pub mod checkers;
mod comm_map;
mod constants;
mod deprecated;
mod elf;
#[doc(hidden)]
pub mod export;
mod float_mode;
mod gpu;
mod interceptor;
pub mod launch;
mod mpi;
mod process;
mod request_map;
pub mod symbols;
mod table;
mod visibility;

pub use arguments::{Blocks, Buffer, Counts, Handles, OutInt};
pub use comm_map::CommMap;
pub use constants::{Abi, AbiConstants, Kind};
#[allow(deprecated)]
pub use deprecated::{Constants, check_world};
pub use float_mode::with_default_floats;
pub use interceptor::*;
pub use mpi::{Envelope, Held, Mpi, PersistentRequest, Progress, Status};
pub use process::{exit, map_shared, warn};
pub use request_map::RequestMap;
pub use visibility::has_wrapper_behind;

/// A communicator, datatype, op or request: 32 bits in MPICH's ABI, and a pointer in the others.
pub type Handle = usize;

/// Calls the next definition of a symbol: another wrapper's, or the library's.
#[macro_export]
macro_rules! next {
    ($symbol:expr, ($($argument:ident: $type:ty),*) -> $output:ty) => {{
        type Function = unsafe extern "C" fn($($type),*) -> $output;
        static NEXT: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let address = *NEXT.get_or_init(|| $crate::symbols::next(concat!($symbol, "\0")));
        // SAFETY: the address is the next definition of the caller's symbol, and gets the caller's arguments.
        unsafe { std::mem::transmute::<usize, Function>(address)($($argument),*) }
    }};
}

/// Declares `Functions`, with MPI's functions by their `PMPI_` names, so that no profiler counts them.
#[macro_export]
macro_rules! functions {
    ($($name:ident($($argument:ty),*);)+) => {
        #[allow(non_snake_case)]
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> std::ffi::c_int,)+
        }

        impl Functions {
            fn find() -> Option<Self> {
                Self::find_by($crate::symbols::function)
            }

            fn find_by(lookup: impl Fn(&std::ffi::CStr) -> Option<std::ptr::NonNull<std::ffi::c_void>>) -> Option<Self> {
                use std::ffi::{CStr, c_int, c_void};
                Some(Self {$($name: {
                    let name = concat!("PMPI_", stringify!($name), "\0").as_bytes();
                    let address = lookup(CStr::from_bytes_with_nul(name).ok()?)?;
                    type Function = unsafe extern "C" fn($($argument),*) -> c_int;
                    // SAFETY: the MPI standard gives the function this signature.
                    unsafe { std::mem::transmute::<*mut c_void, Function>(address.as_ptr()) }
                },)+})
            }
        }
    };
}

/// Calls one of a value's `functions`, and turns MPI's code into a `Result`.
#[macro_export]
macro_rules! call {
    ($mpi:ident.$name:ident($($argument:expr),*)) => {
        // SAFETY: each pointer passed is live, and as long as the count beside it says.
        match unsafe { ($mpi.functions.$name)($($argument),*) } {
            0 => Ok(()),
            code => Err(code),
        }
    };
}
