//! The start and end of MPI, and of communicators.

use std::ffi::c_int;
use std::sync::atomic::Ordering;

use super::Address;
use crate::abi::{Handle, Mpi};
use crate::communicator::Communicator;
use crate::{launch, states, tally};

export!("Init", (argc: Address, argv: Address), |next| started(next()));

export!("Init_thread", (argc: Address, argv: Address, level: c_int, got: Address), |next| started(next()));

fn started(code: c_int) -> c_int {
    if code == 0
        && let Some(mpi) = Mpi::start()
    {
        netfold_abi::check_world(mpi.rank_and_size(mpi.world()).1);
        mpi.private();
        tally::ONE_THREAD.store(!mpi.is_multithreaded(), Ordering::Relaxed);
        Communicator::made(mpi, mpi.world());
    }
    code
}

export!("Finalize", (), |next| {
    Mpi::get().inspect(|mpi| launch::sum_counts(mpi));
    let code = next();
    Mpi::end();
    code
});

/// The blocking calls that make a communicator, which is their last argument. Each of the others
/// fills one register or one word of the stack, whatever its type.
macro_rules! making {
    ($($name:literal ($($argument:ident)+);)+) => {$(
        export!($name, ($($argument: usize,)+ comm: *mut Handle), |next| {
            let code = next();
            if let Some(mpi) = Mpi::get().filter(|_| code == 0) {
                // SAFETY: MPI has just written a handle there.
                Communicator::made(mpi, unsafe { mpi.read_handle(comm) });
            }
            code
        });
    )+};
}

making! {
    "Cart_create" (a b c d e);
    "Cart_sub" (a b);
    "Comm_create" (a b);
    "Comm_create_group" (a b c);
    "Comm_dup" (a);
    "Comm_dup_with_info" (a b);
    "Comm_split" (a b c);
    "Comm_split_type" (a b c d);
    "Dist_graph_create" (a b c d e f g h);
    "Dist_graph_create_adjacent" (a b c d e f g h i);
    "Graph_create" (a b c d e);
    "Intercomm_merge" (a b);
}

macro_rules! freeing {
    ($name:literal) => {
        export!($name, (comm: *mut Handle), |next| match Mpi::get() {
            // SAFETY: the program passes the address of a handle.
            Some(mpi) => states::freeing(mpi, unsafe { mpi.read_handle(comm) }, next),
            None => next(),
        });
    };
}

freeing!("Comm_free");
freeing!("Comm_disconnect");
