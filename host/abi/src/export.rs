//! Turns the rows of the table in `table.rs` into exported functions.
//!
//! Each function is exported as `MPI_X` and as `PMPI_X`, since Fortran bindings and profilers call the
//! second. A call that is handed on goes to the next definition of the name by which it was called.

use std::cell::Cell;
pub use std::ffi::c_int;

pub use netfold_wire::control::FoldScope::{Exclusive, Inclusive};
pub use netfold_wire::tally::Call;

pub use crate::CollectiveData::*;
pub use crate::CommOrigin::*;
pub use crate::CompletionForm::*;
pub use crate::Handle;
use crate::Mpi;
pub use crate::arguments::*;
pub use crate::interceptor::*;

thread_local! {
    /// The `MPI_` function that this thread is handing on.
    static HANDED_ON: Cell<Name> = const { Cell::new("") };
}

#[inline]
pub fn hand_on(name: Name, next: impl FnOnce() -> c_int) -> c_int {
    let outer = HANDED_ON.replace(name);
    let code = next();
    HANDED_ON.set(outer);
    code
}

/// Whether a `PMPI_X` call has been intercepted already, as `MPI_X`. This happens when a wrapper that is
/// preloaded after this library is handed `MPI_X`, and calls `PMPI_X`, which this library also exports.
#[inline]
pub fn has_come_back(name: Name) -> bool {
    let back = HANDED_ON.get() == name;
    if back {
        HANDED_ON.set("");
    }
    back
}

pub fn outgoing(
    buffer: Buffer,
    peer: c_int,
    tag: c_int,
    comm: Handle,
    synchronous: bool,
) -> Transfer {
    let bytes = Mpi::get().map_or(0, |mpi| mpi.bytes(&buffer));
    Transfer {
        direction: Direction::Send { bytes, synchronous },
        ..incoming(buffer, peer, tag, comm)
    }
}

pub fn incoming(buffer: Buffer, peer: c_int, tag: c_int, comm: Handle) -> Transfer {
    Transfer {
        buffer,
        comm,
        peer,
        tag,
        direction: Direction::Receive,
    }
}

/// Exports one function under both names. `$status` is the argument that `$next` lets the body replace.
#[doc(hidden)]
#[macro_export]
macro_rules! export {
    (@one $prefix:literal, $name:expr, ($($argument:ident: $type:ty),*), $(with $status:ident,)? |$next:ident| $body:expr) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, $name))]
            unsafe extern "C" fn entry($($argument: $type),*) -> c_int {
                let next = |$($status: usize)?| $crate::next!(concat!($prefix, $name), ($($argument: $type),*) -> c_int);
                if $prefix == "PMPI_" && has_come_back($name) {
                    return next($($status)?);
                }
                let handed_on = if $prefix == "MPI_" { $name } else { "" };
                let $next = &|$($status)?| hand_on(handed_on, || next($($status)?));
                // SAFETY: the row wraps the arguments of the call in progress, as the MPI standard describes them.
                #[allow(unused_unsafe)]
                unsafe { $body }
            }
        };
    };
    ($name:expr, $arguments:tt, $($call:tt)+) => {
        $crate::export!(@one "MPI_", $name, $arguments, $($call)+);
        $crate::export!(@one "PMPI_", $name, $arguments, $($call)+);
    };
}

/// Exports the rows of one family, in the library `$library`. `$suffix` is `_c` for 64-bit counts.
#[doc(hidden)]
#[macro_export]
macro_rules! export_rows {
    // Each row names a blocking and a nonblocking function, and leaves out the communicator and the request.
    (collectives, $library:ty, $suffix:literal; $($call:ident $name:literal $icall:ident $iname:literal ($($argument:ident: $type:ty),*) => $data:expr;)+) => {$(
        $crate::export!(concat!($name, $suffix), ($($argument: $type,)* comm: Handle), |next| {
            <$library>::collective($name, CollectiveArgs { call: Call::$call, comm, request: None, data: $data }, next)
        });
        $crate::export!(concat!($iname, $suffix), ($($argument: $type,)* comm: Handle, request: usize), |next| {
            let request = Some(Handles::new(request, 1));
            <$library>::collective($iname, CollectiveArgs { call: Call::$icall, comm, request, data: $data }, next)
        });
    )+};
    (completions, $library:ty; $($name:literal $arguments:tt with $status:ident => $is_wait:literal, $requests:expr, $form:expr, $flag:expr;)+) => {$(
        $crate::export!($name, $arguments, with $status, |next| {
            let (flag, statuses) = (Option::map($flag, |flag| OutInt::new(flag)), $status);
            <$library>::complete($name, CompletionArgs { requests: $requests, form: $form, is_wait: $is_wait, flag, statuses }, next)
        });
    )+};
    // Each row leaves out the old communicator, which is first, and the new one, which is last.
    (constructors, $library:ty; $($name:literal ($($argument:ident)*) => $origin:expr;)+) => {$(
        $crate::export!($name, (parent: Handle, $($argument: usize,)* created: usize), |next| {
            <$library>::create_comm($name, $origin(parent), Handles::new(created, 1), next)
        });
    )+};
    // Each row names a blocking, a nonblocking and a persistent function.
    (sends, $library:ty, $suffix:literal; $($name:literal $iname:literal $init:literal => $synchronous:literal;)+) => {$(
        $crate::export_rows! { hooks, $library, $suffix;
            $name (data: usize, count: Count, datatype: Handle, peer: c_int, tag: c_int, comm: Handle)
                => send(outgoing(Buffer::new(data, count, datatype), peer, tag, comm, $synchronous));
            $iname (data: usize, count: Count, datatype: Handle, peer: c_int, tag: c_int, comm: Handle, request: usize)
                => start_nonblocking(outgoing(Buffer::new(data, count, datatype), peer, tag, comm, $synchronous), Handles::new(request, 1));
            $init (data: usize, count: Count, datatype: Handle, peer: c_int, tag: c_int, comm: Handle, request: usize)
                => create_persistent(outgoing(Buffer::new(data, count, datatype), peer, tag, comm, $synchronous), Handles::new(request, 1));
        }
    )+};
    // These functions are never handed on, so their arguments do not matter.
    (others, $library:ty, $suffix:literal; $($name:literal)+) => {$(
        $crate::export!(concat!($name, $suffix), (), |_next| <$library>::refuse($name));
    )+};
    (hooks, $library:ty, $suffix:literal; $($name:literal $arguments:tt $(with $status:ident)? => $hook:ident($($value:expr),*);)+) => {$(
        $crate::export!(concat!($name, $suffix), $arguments, $(with $status,)? |next| <$library>::$hook($name, $($value,)* $($status,)? next));
    )+};
}
