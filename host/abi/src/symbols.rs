//! Finds the symbols of the libraries that this one is preloaded in front of.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::NonNull;
use std::sync::OnceLock;

use crate::elf::{self, Object};

pub type Address = NonNull<c_void>;

/// The MPI library itself, behind any wrapper.
pub struct Library {
    handle: usize,
    pub path: CString,
}

impl Library {
    /// `None` until the program has loaded one.
    pub fn get() -> Option<&'static Self> {
        static LIBRARY: OnceLock<Library> = OnceLock::new();
        LIBRARY.get().or_else(|| {
            // No wrapper has the first function. A stub of an MPI may lack it too.
            let address = anywhere(c"PMPI_Comm_rank").or_else(|| anywhere(c"MPI_Init"))?;
            let has_it = |object: &Object| object.contains(address.as_ptr() as usize);
            let object = elf::objects().into_iter().find(has_it)?;
            let (handle, path) = (open(&object)?.as_ptr() as usize, object.path);
            Some(LIBRARY.get_or_init(|| Self { handle, path }))
        })
    }

    pub fn function(&self, name: &CStr) -> Option<Address> {
        find(self.handle as _, name)
    }

    /// The library's name and version, from the start of its description of itself. Empty if it has none.
    pub fn version(&self) -> String {
        let mut text = vec![0u8; 1 << 14];
        // SAFETY: no library's description has that many bytes.
        unsafe { self.ask(c"MPI_Get_library_version", text.as_mut_ptr()) };
        let text = String::from_utf8_lossy(&text);
        let start = text.split(['\0', '\n', ',']).next().unwrap_or_default();
        Vec::from_iter(start.split_whitespace()).join(" ")
    }

    /// The major version of the standard ABI, or less than 1 if the library has another ABI.
    pub(crate) fn abi_version(&self) -> c_int {
        let mut major = 0;
        // SAFETY: the first result is an `int`.
        unsafe { self.ask(c"MPI_Abi_get_version", &raw mut major) };
        major
    }

    /// Calls a function, if the library has it, that may be called at any time and fills `first` and an `int`.
    unsafe fn ask<T>(&self, name: &CStr, first: *mut T) {
        type Query = unsafe extern "C" fn(*mut c_void, &mut c_int) -> c_int;
        if let Some(address) = self.function(name) {
            // SAFETY: the caller vouches for the function, and for the room at `first`.
            unsafe { std::mem::transmute::<Address, Query>(address)(first.cast(), &mut 0) };
        }
    }
}

/// The next definition of an MPI function after this library's.
pub fn function(name: &CStr) -> Option<Address> {
    global(name).or_else(|| Library::get()?.function(name))
}

/// The next definition of a function, among the libraries that are not private.
pub(crate) fn global(name: &CStr) -> Option<Address> {
    find(libc::RTLD_NEXT, name)
}

/// The address of a variable. The program's own copy is preferred, since MPI uses that copy.
pub fn variable(name: &CStr) -> Option<Address> {
    first_global(name).or_else(|| Library::get()?.function(name))
}

/// The first definition of a symbol, among the program and the libraries that are not private.
pub(crate) fn first_global(name: &CStr) -> Option<Address> {
    find(libc::RTLD_DEFAULT, name)
}

/// The next definition of a function, even in a library that the program has opened privately, as Python does.
pub(crate) fn anywhere(name: &CStr) -> Option<Address> {
    let in_object = |object| {
        let handle = open(&object)?.as_ptr();
        let address = find(handle, name);
        if address.is_none() {
            // SAFETY: the handle is not used again, and the program still has its own.
            unsafe { libc::dlclose(handle) };
        }
        address
    };
    let objects = || elf::objects().into_iter();
    global(name).or_else(|| {
        objects()
            .skip_while(|object| !object.is_own())
            .skip(1)
            .find_map(in_object)
    })
}

fn open(object: &Object) -> Option<Address> {
    // SAFETY: the path is a C string, and RTLD_NOLOAD runs no new code.
    checked(unsafe { libc::dlopen(object.path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) })
}

fn find(library: *mut c_void, name: &CStr) -> Option<Address> {
    // SAFETY: the library is a pseudo-handle or is open, and the name is a C string.
    checked(unsafe { libc::dlsym(library, name.as_ptr()) })
}

/// Clears the linker's error, which the program would take for one of its own.
fn checked(result: *mut c_void) -> Option<Address> {
    // SAFETY: `dlerror` takes no pointer.
    unsafe { libc::dlerror() };
    NonNull::new(result)
}

/// As [`function`], for any function. Exits if there is no definition, since the program is calling it. `name` ends with a
/// NUL.
pub fn next(name: &str) -> usize {
    let symbol = CStr::from_bytes_with_nul(name.as_bytes()).ok();
    let Some(address) = symbol.and_then(|name| function(name).or_else(|| anywhere(name))) else {
        let name = name.trim_end_matches('\0');
        crate::warn(format!("no library in this process has {name}"));
        std::process::exit(125)
    };
    address.as_ptr() as usize
}
