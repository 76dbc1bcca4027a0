//! The start and end of MPI, and of communicators.

use std::ffi::c_int;

use super::Address;
use crate::abi::{Handle, Mpi};
use crate::{launch, states};

export!("Init", (argc: Address, argv: Address), |next| started(next()));

export!("Init_thread", (argc: Address, argv: Address, level: c_int, got: Address), |next| started(next()));

fn started(code: c_int) -> c_int {
    if let Some(mpi) = Mpi::get() {
        launch::check_world(mpi);
        mpi.private();
    }
    code
}

export!("Finalize", (), |next| {
    Mpi::get().inspect(|mpi| launch::sum_counts(mpi));
    next()
});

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
