//! Keeps thread checkers from reporting netfold's code, whose locks they cannot see.

use std::ffi::{c_char, c_int};
use std::sync::OnceLock;

use crate::symbols::{self, Address};

type Annotation = unsafe extern "C" fn(*const c_char, c_int);

/// ThreadSanitizer's functions that stop and resume its checks of a thread. Calls of them nest.
static SANITIZER: OnceLock<[Annotation; 2]> = OnceLock::new();

pub(crate) fn find_sanitizer() {
    let names = [
        c"__tsan_init",
        c"AnnotateIgnoreWritesBegin",
        c"AnnotateIgnoreWritesEnd",
    ];
    if let [Some(_), Some(stop), Some(resume)] = names.map(symbols::first_global) {
        // SAFETY: both functions take a file's name and a line.
        let functions =
            unsafe { std::mem::transmute::<[Address; 2], [Annotation; 2]>([stop, resume]) };
        SANITIZER.get_or_init(|| functions);
    }
}

#[inline]
fn between<R>([first, last]: [usize; 2], body: impl FnOnce() -> R) -> R {
    let sanitizer = SANITIZER.get();
    // SAFETY: the name is a C string.
    let annotate =
        |which: usize| sanitizer.map(|functions| unsafe { functions[which](c"".as_ptr(), 0) });
    annotate(first);
    let result = body();
    annotate(last);
    result
}

/// Runs netfold's own code, unchecked by ThreadSanitizer.
#[inline]
pub fn unchecked<R>(body: impl FnOnce() -> R) -> R {
    between([0, 1], body)
}

/// Runs the MPI library's code from within [`unchecked`], checked as it would be without netfold.
#[inline]
pub(crate) fn checked<R>(body: impl FnOnce() -> R) -> R {
    between([1, 0], body)
}

/// Tells Helgrind and DRD that this thread now follows every thread that has called this before. Call it on both sides
/// when a buffer of the program's passes to another thread.
pub fn order_threads() {
    static mut LOCK: libc::pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;
    // SAFETY: the mutex is initialised, and is used only here.
    unsafe {
        libc::pthread_mutex_lock(&raw mut LOCK);
        libc::pthread_mutex_unlock(&raw mut LOCK);
    }
}
