//! The library that `netfold profile` and `netfold emulate` preload. One build serves every
//! ABI, and it shares no process state with the offload plugin.
//!
//! `interceptor` wraps each of the program's MPI calls in an `InterceptedCall`, which works out what the call sent and
//! received. The `tracer` records the result, and the `emulator` says when the call may return.

mod call;
#[allow(unsafe_code)]
mod clock;
mod communicators;
mod emulator;
#[allow(unsafe_code)]
mod interceptor;
mod meter;
mod requests;
mod tracer;
