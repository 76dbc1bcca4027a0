//! The start and end of MPI, and of communicators.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use netfold_abi::Handle;
use netfold_trace::Event;
use netfold_wire::Collective;

use crate::meter::Meter;
use crate::visit::{Gathering, Visit};

export!("Init", (argc: usize, argv: usize), |next| start(|| next(argc, argv)));
export!("Init_thread", (argc: usize, argv: usize, level: c_int, got: usize), |next| start(|| next(argc, argv, level, got)));

/// Another wrapper may call `PMPI_Init` meanwhile, and has yet to do its own set-up then.
fn start(call: impl FnOnce() -> c_int) -> c_int {
    static ENTERED: AtomicBool = AtomicBool::new(false);
    let is_outer = !ENTERED.swap(true, Ordering::Relaxed);
    let code = call();
    if code == 0 && is_outer {
        Meter::start();
    }
    code
}

export!("Finalize", (), |next| {
    if let Some(mut visit) = Visit::begin("Finalize") {
        let meter = visit.meter;
        visit.events.push(Event::End);
        visit.end();
        meter.end();
    }
    next()
});

/// # Safety
///
/// If the code is 0, MPI has written a communicator's handle to `place`.
unsafe fn made(
    visit: &Visit,
    code: c_int,
    place: usize,
    parent: Option<Handle>,
    like: Option<Handle>,
) -> c_int {
    if code == 0 {
        // SAFETY: the caller vouches for it.
        let (comm, known) = (
            unsafe { visit.mpi.handle(place, 0) },
            &mut visit.meter.state().communicators,
        );
        let birth = parent
            .and_then(|parent| known.get(visit.mpi, parent))
            .map(|parent| parent.next_child());
        known.add(visit.mpi, comm, like.unwrap_or(comm), birth);
    }
    code
}

/// The calls that make a communicator, which is their last argument. Those that all of the old
/// one's ranks make count as a Barrier on it.
macro_rules! making {
    ($($name:literal $by_all:literal ($($argument:ident)*);)+) => {$(
        meter!($name, (comm: Handle, $($argument: usize,)* place: usize), |visit, next| {
            let barrier = Gathering { collective: Collective::Barrier, root: 0, bytes: 0, offloadable: false };
            let pending = if $by_all { visit.gather(comm, true, |_| barrier) } else { Default::default() };
            let code = next(comm, $($argument,)* place);
            visit.finish(pending, || None);
            // SAFETY: it is the call's place for the communicator.
            unsafe { made(visit, code, place, $by_all.then_some(comm), None) }
        });
    )+};
}

making! {
    "Cart_create" true (a b c d);
    "Cart_sub" true (a);
    "Comm_create" true (a);
    "Comm_create_group" false (a b);
    "Comm_dup" true ();
    "Comm_dup_with_info" true (a);
    "Comm_split" true (a b);
    "Comm_split_type" true (a b c);
    "Dist_graph_create" true (a b c d e f g);
    "Dist_graph_create_adjacent" true (a b c d e f g h);
    "Graph_create" true (a b c d);
    "Intercomm_merge" false (a);
}

meter!("Comm_idup", (comm: Handle, place: usize, request: usize), |visit, next| {
    let code = next(comm, place, request);
    // SAFETY: both MPIs write the handle at once.
    unsafe { made(visit, code, place, Some(comm), Some(comm)) }
});

macro_rules! freeing {
    ($($name:literal)+) => {$(
        export!($name, (place: usize), |next| {
            // Within another call too, as an attribute's callback is, since MPI will use the handle again.
            if let Some(meter) = Meter::get() {
                // SAFETY: the program passes the address of a handle.
                meter.state().communicators.remove(unsafe { meter.mpi.handle(place, 0) });
            }
            let (visit, code) = (Visit::begin($name), next(place));
            visit.into_iter().for_each(Visit::end);
            code
        });
    )+};
}

freeing!("Comm_free" "Comm_disconnect");
