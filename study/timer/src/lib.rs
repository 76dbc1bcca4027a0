//! The library that `netfold run --timed` preloads. One build serves every ABI.
//!
//! It tells the simulator what each MPI call does, and returns when the simulator says. The data goes through the
//! simulator too, so a waiting rank sleeps, where in MPI it would spin. The MPI library only handles datatypes and ops,
//! and makes communicators. A call with a bad argument is handed to it, so that the program gets MPI's own error.

#[allow(unsafe_code)]
mod clock;
mod communicators;
mod connection;
mod fallback;
#[allow(unsafe_code)]
mod interceptor;
mod messages;
mod offload;
#[allow(unsafe_code)]
mod requests;
#[allow(unsafe_code)]
mod sleep;
mod timer;
