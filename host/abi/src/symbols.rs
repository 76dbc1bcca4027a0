//! Finds what this library stands in front of.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

/// Libraries that a program may have opened privately, as Python does, beyond `RTLD_NEXT`'s reach.
const LIBRARIES: [&CStr; 4] = [
    c"libmpi.so.40",
    c"libmpich.so.12",
    c"libmpi.so.12",
    c"libucp.so.0",
];

/// The next definition of a function after this library's.
pub fn function(name: &CStr) -> Option<NonNull<c_void>> {
    find(libc::RTLD_NEXT, name)
}

/// A variable. The program's own copy comes first, since that is the one that MPI uses.
pub fn variable(name: &CStr) -> Option<NonNull<c_void>> {
    find(libc::RTLD_DEFAULT, name)
}

fn find(first: *mut c_void, name: &CStr) -> Option<NonNull<c_void>> {
    let opened = LIBRARIES.iter().filter_map(|library| {
        // SAFETY: the name is a C string, and RTLD_NOLOAD runs no new code.
        NonNull::new(unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) })
    });
    (std::iter::once(first).chain(opened.map(NonNull::as_ptr)))
        // SAFETY: each is a pseudo-handle or an open library, and the name is a C string.
        .find_map(|library| NonNull::new(unsafe { libc::dlsym(library, name.as_ptr()) }))
}

/// As [`function`], for one that the program is calling. `name` ends with a NUL.
pub fn next(name: &str) -> usize {
    let found = CStr::from_bytes_with_nul(name.as_bytes())
        .ok()
        .and_then(function);
    found
        .map(|address| address.as_ptr() as usize)
        .unwrap_or_else(|| {
            crate::warn(format!(
                "no library in this process has {}",
                name.trim_end_matches('\0')
            ));
            std::process::exit(125)
        })
}
