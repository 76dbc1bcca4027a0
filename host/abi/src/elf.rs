//! The shared objects of this process, as the dynamic linker has mapped them.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::slice;

use libc::{Elf64_Phdr, Elf64_Rela, Elf64_Sym, dl_phdr_info};

const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
/// The relocations that store a symbol's address: `R_X86_64_64`, `GLOB_DAT` and `JUMP_SLOT`.
const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];
const PAGE: usize = 4096;

/// An object's memory is read in place, so the program must not unload it meanwhile.
pub struct Object {
    pub base: usize,
    /// Empty for the program itself.
    pub path: CString,
    headers: &'static [Elf64_Phdr],
}

/// Calls `visit` for each object in the order of loading, while it returns true.
fn visit_objects(mut visit: &mut dyn FnMut(&dl_phdr_info) -> bool) {
    unsafe extern "C" fn call(info: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the linker passes a live description, and `visit` is the closure below.
        let goes_on = unsafe { (*visit.cast::<&mut dyn FnMut(&dl_phdr_info) -> bool>())(&*info) };
        (!goes_on).into()
    }
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

/// The program is first.
pub fn objects() -> Vec<Object> {
    let mut objects = Vec::new();
    visit_objects(&mut |info| {
        // SAFETY: the name is a C string, and the headers stay mapped as long as the object.
        objects.push(unsafe {
            Object {
                base: info.dlpi_addr as usize,
                path: CStr::from_ptr(info.dlpi_name).into(),
                headers: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            }
        });
        true
    });
    objects
}

/// How many objects the process has ever loaded.
pub fn load_count() -> u64 {
    let mut count = 0;
    visit_objects(&mut |info| {
        count = info.dlpi_adds;
        false
    });
    count
}

impl Object {
    fn segment(&self, kind: u32, address: usize) -> Option<&Elf64_Phdr> {
        let offset = address.wrapping_sub(self.base) as u64;
        let has_it = |header: &Elf64_Phdr| offset.wrapping_sub(header.p_vaddr) < header.p_memsz;
        (self.headers.iter()).find(|header| header.p_type == kind && has_it(header))
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segment(libc::PT_LOAD, address).is_some()
    }

    /// Whether this object has the code that is running.
    pub fn is_own(&self) -> bool {
        self.contains(objects as *const () as usize)
    }

    fn dynamic(&self, tag: usize) -> Option<usize> {
        let header = (self.headers.iter()).find(|header| header.p_type == libc::PT_DYNAMIC)?;
        let (start, count) = (self.base + header.p_vaddr as usize, header.p_memsz / 16);
        // SAFETY: the dynamic segment is a mapped array of tags and values.
        let entries = unsafe { slice::from_raw_parts(start as *const [usize; 2], count as usize) };
        let mut entries = entries.iter().take_while(|entry| entry[0] != 0);
        Some(entries.find(|entry| entry[0] == tag)?[1])
    }

    /// The linker adds the base to a table's address, unless the dynamic segment is read-only.
    fn table<T>(&self, tag: usize) -> Option<*const T> {
        let address = self.dynamic(tag)?;
        Some((address + if address < self.base { self.base } else { 0 }) as _)
    }

    /// The symbols that the linker can find in this object.
    pub fn exports(&self) -> Option<impl Iterator<Item = *const Elf64_Sym>> {
        let (hash, symbols) = (
            self.table::<u32>(DT_GNU_HASH)?,
            self.table::<Elf64_Sym>(DT_SYMTAB)?,
        );
        // SAFETY: a GNU hash table is a header, a Bloom filter, the buckets, and a word for each symbol. The lowest
        // bit of that word ends a bucket's chain.
        let (first, last) = unsafe {
            let [buckets, first, filter] = [0, 1, 2].map(|word| *hash.add(word) as usize);
            let buckets = slice::from_raw_parts(hash.add(4 + 2 * filter), buckets);
            let (last_chain, chains) =
                (*buckets.iter().max()? as usize, buckets.as_ptr_range().end);
            let ends_chain = |index: &usize| *chains.add(index - first) & 1 == 1;
            (first, (last_chain.max(first)..usize::MAX).find(ends_chain)?)
        };
        Some((first..=last).map(move |index| symbols.wrapping_add(index)))
    }

    pub fn name(&self, symbol: &Elf64_Sym) -> Option<&'static CStr> {
        let names = self.table::<c_char>(DT_STRTAB)?;
        // SAFETY: a symbol's name is a C string in its object's table.
        Some(unsafe { CStr::from_ptr(names.add(symbol.st_name as usize)) })
    }

    /// The words in which the linker has stored the address of a symbol, each with that symbol.
    pub fn imports(&self) -> impl Iterator<Item = (*const usize, &'static Elf64_Sym)> {
        let relocations = |(start, size)| {
            let count = self.dynamic(size)? / size_of::<Elf64_Rela>();
            // SAFETY: the table is mapped, and has this size.
            Some(unsafe { slice::from_raw_parts(self.table::<Elf64_Rela>(start)?, count) })
        };
        let (tables, symbols) = (
            [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)],
            self.table::<Elf64_Sym>(DT_SYMTAB),
        );
        (tables.into_iter().filter_map(relocations).flatten())
            .filter(|relocation| ADDRESS_RELOCATIONS.contains(&(relocation.r_info as u32)))
            .filter_map(move |relocation| {
                // SAFETY: the high half of `r_info` is the index of a symbol.
                let symbol = unsafe { &*symbols?.add((relocation.r_info >> 32) as usize) };
                Some(((self.base + relocation.r_offset as usize) as _, symbol))
            })
    }

    /// Writes to the object's memory, even where that is read-only.
    ///
    /// # Safety
    ///
    /// `place` is an aligned place in this object, and the process must go on working with `value` there.
    pub unsafe fn patch<T>(&self, place: *const T, value: T) -> std::io::Result<()> {
        let page = place as usize & !(PAGE - 1);
        let flags =
            (self.segment(libc::PT_LOAD, place as usize)).map_or(0, |header| header.p_flags);
        // The linker protects those pages of the RELRO segment that end within it.
        let is_writable =
            flags & libc::PF_W != 0 && self.segment(libc::PT_GNU_RELRO, page + PAGE - 1).is_none();
        let usual = libc::PROT_READ
            | if flags & libc::PF_X == 0 {
                0
            } else {
                libc::PROT_EXEC
            };
        // SAFETY: the page is this object's, and ends with the protection that it had.
        let protect =
            |mode| match is_writable || unsafe { libc::mprotect(page as _, PAGE, mode) } == 0 {
                true => Ok(()),
                false => Err(std::io::Error::last_os_error()),
            };
        protect(usual | libc::PROT_WRITE)?;
        // SAFETY: the place is now writable, and the caller vouches for the value.
        unsafe { place.cast_mut().write_volatile(value) };
        protect(usual)
    }
}
