//! Finds the symbols of the libraries that this one is preloaded in front of.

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

/// The address of a variable. The program's own copy is preferred, since MPI uses that copy.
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

/// As [`function`], but exits if there is no definition, since the program is calling it. `name` ends with a
/// NUL.
pub fn next(name: &str) -> usize {
    let symbol = CStr::from_bytes_with_nul(name.as_bytes()).ok();
    let Some(address) = symbol.and_then(function) else {
        let name = name.trim_end_matches('\0');
        crate::warn(format!("no library in this process has {name}"));
        std::process::exit(125)
    };
    address.as_ptr() as usize
}
