//! Turns the rows of the table in `table.rs` into exported functions.
//!
//! Each function is exported as `MPI_X` and as `PMPI_X`, since Fortran bindings and profilers call the
//! second. A call that is handed on goes to the next definition of the name by which it was called.

use std::cell::Cell;
pub use std::ffi::c_int;

pub use netfold_wire::calls::Call;
pub use netfold_wire::control::FoldScope::{Exclusive, Inclusive};

pub use crate::CollectiveData::*;
pub use crate::CommOrigin::*;
pub use crate::CompletionForm::*;
pub use crate::Handle;
pub use crate::arguments::*;
pub use crate::checkers::unchecked;
pub use crate::interceptor::*;
pub use crate::mpi::free_op;
use crate::symbols::{self, Library};
pub use crate::visibility::has_wrapper_behind;
use crate::{Mpi, checkers, launch, visibility};

thread_local! {
    /// The `MPI_` function that this thread is handing on.
    static HANDED_ON: Cell<Name> = const { Cell::new("") };
    /// The code with which MPI has refused the communicator of this thread's call, when netfold looked it up. The error
    /// handler has run, so the call is not handed on.
    pub(crate) static REFUSED: Cell<Option<c_int>> = const { Cell::new(None) };
}

/// Runs when the library is loaded, before the program's `main`.
pub extern "C" fn on_load() {
    checkers::find_sanitizer();
    let library = symbols::global(c"MPI_Comm_rank").and_then(|_| Library::get());
    visibility::match_library(library);
    if library.is_none() {
        launch::check_linkage();
    }
}

#[inline]
pub fn hand_on(name: Name, next: impl FnOnce() -> c_int) -> c_int {
    if let Some(code) = REFUSED.take() {
        return code;
    }
    let outer = HANDED_ON.replace(name);
    let code = checkers::checked(next);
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

/// Puts `MPI_COMM_NULL` where a call returns a communicator. MPICH 5 reports success, and writes nothing there, once a
/// handler of the program's has returned.
pub fn no_comm_yet(place: Handles) -> Handles {
    Mpi::get().inspect(|mpi| mpi.set_handle(place, 0, mpi.constants.comm_null));
    place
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
                let is_profiled = matches!($prefix.as_bytes(), [b'P', ..]);
                if is_profiled && has_come_back($name) {
                    return next($($status)?);
                }
                let handed_on = if !is_profiled && has_wrapper_behind() { $name } else { "" };
                let $next = &|$($status)?| hand_on(handed_on, || next($($status)?));
                // SAFETY: the row wraps the arguments of the call in progress, as the MPI standard describes them.
                #[allow(unused_unsafe)]
                unchecked(|| unsafe { $body })
            }
        };
    };
    // Open MPI 4 has MPI 4's persistent collectives as an extension.
    (@with_extension $name:expr, $arguments:tt, $($call:tt)+) => {
        $crate::export!($name, $arguments, $($call)+);
        $crate::export!(@one "MPIX_", $name, $arguments, $($call)+);
        $crate::export!(@one "PMPIX_", $name, $arguments, $($call)+);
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
    // Each row has a blocking, a nonblocking and a persistent function. It leaves out the communicator, the info and the request.
    (collectives, $library:ty, $suffix:literal; $($call:ident $name:literal $icall:ident $iname:literal $init:ident ($($argument:ident: $type:ty),*) => $data:expr;)+) => {$(
        $crate::export!(concat!($name, $suffix), ($($argument: $type,)* comm: Handle), |next| {
            <$library>::collective($name, CollectiveArgs { call: Call::$call, comm, request: None, is_persistent: false, data: $data }, next)
        });
        $crate::export!(concat!($iname, $suffix), ($($argument: $type,)* comm: Handle, request: usize), |next| {
            let request = Some(Handles::new(request, 1));
            <$library>::collective($iname, CollectiveArgs { call: Call::$icall, comm, request, is_persistent: false, data: $data }, next)
        });
        $crate::export!(@with_extension concat!($name, "_init", $suffix), ($($argument: $type,)* comm: Handle, info: usize, request: usize), |next| {
            let request = Some(Handles::new(request, 1));
            <$library>::collective(concat!($name, "_init"), CollectiveArgs { call: Call::$init, comm, request, is_persistent: true, data: $data }, next)
        });
    )+};
    (neighborhoods, $library:ty, $suffix:literal; $($call:ident $name:literal $icall:ident $iname:literal $init:ident ($($argument:ident)*);)+) => {$(
        $crate::export!(concat!($name, $suffix), ($($argument: usize,)* comm: Handle), |next| {
            <$library>::neighborhood($name, Call::$call, None, next)
        });
        $crate::export!(concat!($iname, $suffix), ($($argument: usize,)* comm: Handle, request: usize), |next| {
            <$library>::neighborhood($iname, Call::$icall, None, next)
        });
        $crate::export!(@with_extension concat!($name, "_init", $suffix), ($($argument: usize,)* comm: Handle, info: usize, request: usize), |next| {
            <$library>::neighborhood(concat!($name, "_init"), Call::$init, Some(Handles::new(request, 1)), next)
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
            <$library>::create_comm($name, $origin(parent), no_comm_yet(Handles::new(created, 1)), next)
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
