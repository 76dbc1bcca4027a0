//! Hides the exported functions that the MPI library lacks, since programs look for a function before they call it.
//!
//! The linker skips a symbol that is marked local, so a function is hidden by that mark in this library's symbol
//! table. References that the linker has bound already are bound again.

use std::ffi::CStr;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use rustc_hash::FxHashMap;

use crate::elf::{self, Object};
use crate::symbols::{self, Library};

/// The values of a function's `st_info`.
const LOCAL: u8 = 0x02;
const GLOBAL: u8 = 0x12;

static HAS_WRAPPER_BEHIND: AtomicBool = AtomicBool::new(true);

/// Whether a call that is handed on may come back as `PMPI_X`, from another wrapper or from the library's own `MPI_X`.
#[inline]
pub fn has_wrapper_behind() -> bool {
    HAS_WRAPPER_BEHIND.load(Ordering::Relaxed)
}

/// Whether a function stays hidden until the library is known: all that may be newer than MPI 3, except the one with which a
/// program may start.
fn is_optional(name: &str) -> bool {
    let parts = [
        "MPIX_",
        "_init",
        "Session_",
        "from_group",
        "idup_with",
        "get_status_",
        "Isendrecv",
    ];
    !name.ends_with("Session_init")
        && (name.ends_with("_c") || parts.iter().any(|part| name.contains(part)))
}

/// Exports just the functions that `library` has.
pub(crate) fn match_library(library: Option<&Library>) {
    if let Err(cause) = try_to_match(library) {
        crate::warn(format!(
            "cannot hide the functions that this MPI lacks: {cause}"
        ));
    }
}

fn try_to_match(library: Option<&Library>) -> io::Result<()> {
    let objects = elf::objects();
    let Some(own) = objects.iter().find(|object| object.is_own()) else {
        return Ok(());
    };
    let address = |found: Option<std::ptr::NonNull<_>>| found.map_or(0, |at| at.as_ptr() as usize);
    let (mut changes, mut has_wrapper) = (Changes::default(), library.is_none());
    for place in own.exports().into_iter().flatten() {
        // SAFETY: the symbol is in this library's table.
        let symbol = unsafe { *place };
        let name = own.name(&symbol).unwrap_or_default();
        let text = name.to_str().unwrap_or_default();
        if !text.trim_start_matches('P').starts_with("MPI") {
            continue;
        }
        let real = address(library.and_then(|library| library.function(name)));
        let next = symbols::global(name).map_or(real, |at| at.as_ptr() as usize);
        if let Some(library) = library.filter(|_| real != 0 && text.starts_with('P')) {
            has_wrapper |= address(library.function(&name[1..])) != real;
        }
        has_wrapper |= real != 0 && next != real;
        let is_wanted = library.map_or(!is_optional(text), |_| real != 0);
        if is_wanted == (symbol.st_info == LOCAL) {
            // SAFETY: the mark changes only what the linker finds.
            unsafe {
                own.patch(
                    &raw const (*place).st_info,
                    if is_wanted { GLOBAL } else { LOCAL },
                )
            }?;
            let ours = own.base + symbol.st_value as usize;
            let (old, new) = if is_wanted {
                (next, ours)
            } else {
                (ours, next)
            };
            changes.entry(old).or_default().push((name, new));
        }
    }
    HAS_WRAPPER_BEHIND.store(has_wrapper, Ordering::Relaxed);
    let mut others = objects
        .iter()
        .filter(|object| !changes.is_empty() && !object.is_own());
    others.try_for_each(|object| rebind(object, &changes))
}

/// For an address that functions had, their names and new addresses.
type Changes = FxHashMap<usize, Vec<(&'static CStr, usize)>>;

fn rebind(object: &Object, changes: &Changes) -> io::Result<()> {
    for (place, symbol) in object.imports().filter(|import| import.0.is_aligned()) {
        // SAFETY: the linker has written this word.
        let candidates = changes.get(&unsafe { *place }).into_iter().flatten();
        for &(_, address) in candidates.filter(|change| Some(change.0) == object.name(symbol)) {
            // SAFETY: the address is what the linker would now bind this reference to.
            unsafe { object.patch(place, address) }?;
        }
    }
    Ok(())
}
