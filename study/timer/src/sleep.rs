//! Notes how long the program asks to sleep between its MPI calls, and then sleeps as it asks.
//!
//! Without that, a rank that sleeps between polls would need thousands of real sleeps for a short virtual wait.

use std::cell::Cell;
use std::ffi::{c_int, c_uint};
use std::sync::OnceLock;

use netfold_trace::Nanos;
use nix::libc::{TIMER_ABSTIME, clockid_t, timespec};

/// What a sleep until a time of a real clock counts as. Its real length would differ from run to run.
const UNTIL_DEADLINE: Nanos = 100_000;

thread_local! {
    static SLEPT: Cell<Nanos> = const { Cell::new(0) };
}

/// How long the calling thread has asked to sleep since it last called this.
pub fn take() -> Nanos {
    SLEPT.take()
}

/// # Safety
///
/// `time` is null or points to a `timespec`.
unsafe fn nanos(time: *const timespec) -> Nanos {
    // SAFETY: the caller's promise.
    unsafe { time.as_ref() }.map_or(0, |time| {
        (time.tv_sec.clamp(0, 1 << 20) * 1_000_000_000 + time.tv_nsec.clamp(0, 1 << 30)) as Nanos
    })
}

macro_rules! export {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $length:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            static NEXT: OnceLock<usize> = OnceLock::new();
            let next = *NEXT.get_or_init(|| netfold_abi::symbols::next(concat!(stringify!($name), "\0")));
            // SAFETY: the C library's function has this signature, and the arguments are the program's.
            unsafe {
                SLEPT.set(SLEPT.get().saturating_add($length));
                std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(next)($($argument),*)
            }
        }
    )*};
}

export! {
    sleep(seconds: c_uint) -> c_uint = Nanos::from(seconds) * 1_000_000_000;
    usleep(micros: c_uint) -> c_int = Nanos::from(micros) * 1000;
    nanosleep(time: *const timespec, left: *mut timespec) -> c_int = nanos(time);
    clock_nanosleep(clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec) -> c_int =
        if flags & TIMER_ABSTIME == 0 { nanos(time) } else { UNTIL_DEADLINE };
}
