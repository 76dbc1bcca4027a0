//! Streams of bytes between processes of one host, through shared memory.

use std::cell::UnsafeCell;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use memmap2::MmapRaw;
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::{CallError, WaitPolicy, WaitStatus};

const CAPACITY: usize = 64 << 10;

/// A count of bytes, modulo 2^32, on which the other end may sleep.
#[repr(C, align(64))]
struct Cursor {
    bytes: AtomicU32,
    sleepers: AtomicU32,
}

/// A ring buffer with one writer and one reader. All zeros is an empty pipe.
#[repr(C)]
pub struct Pipe {
    written: Cursor,
    read: Cursor,
    ring: UnsafeCell<[u8; CAPACITY]>,
}

/// Pipes in a file that has no name, and so cannot be left behind.
pub struct Pipes {
    file: File,
    mapping: MmapRaw,
}

fn name(key: u64) -> String {
    format!("netfold-{:04x}", key as u16)
}

impl Pipes {
    pub fn create(key: u64, count: usize) -> io::Result<Self> {
        let file = File::from(memfd_create(name(key).as_str(), MFdFlags::MFD_CLOEXEC)?);
        file.set_len((count * size_of::<Pipe>()) as u64)?;
        Self::map(file)
    }

    /// This process's id and the file's descriptor, for another process to pass to [`Self::open`].
    pub fn address(&self) -> u64 {
        u64::from(std::process::id()) << 32 | self.file.as_raw_fd() as u64
    }

    pub fn open(key: u64, address: u64) -> io::Result<Self> {
        let path = format!("/proc/{}/fd/{}", address >> 32, address as u32);
        // In another container, the same process id belongs to a different process.
        if !fs::read_link(&path)?.to_string_lossy().contains(&name(key)) {
            return Err(io::ErrorKind::NotFound.into());
        }
        Self::map(File::options().read(true).write(true).open(path)?)
    }

    fn map(file: File) -> io::Result<Self> {
        let mapping = MmapRaw::map_raw(&file)?;
        Ok(Self { file, mapping })
    }

    pub fn get(&self, index: usize) -> &Pipe {
        assert!(index < self.mapping.len() / size_of::<Pipe>());
        // SAFETY: the pipe lies in the mapping, which is page-aligned, and any bits are a valid pipe.
        unsafe { &*self.mapping.as_ptr().cast::<Pipe>().add(index) }
    }
}

impl Pipe {
    pub fn write(&self, mut bytes: &[u8], policy: &mut WaitPolicy) -> Result<(), CallError> {
        while !bytes.is_empty() {
            let written = self.written.bytes.load(SeqCst);
            let full_at = written.wrapping_sub(CAPACITY as u32);
            let free = self.read.wait_past(full_at, policy)?.wrapping_sub(full_at);
            let (start, length) = self.contiguous(written, bytes.len().min(free as usize));
            // SAFETY: this part of the ring is free, so the reader leaves it alone.
            unsafe { start.copy_from(bytes.as_ptr(), length) };
            self.written.add(length);
            bytes = &bytes[length..];
        }
        Ok(())
    }

    pub fn read(&self, mut bytes: &mut [u8], policy: &mut WaitPolicy) -> Result<(), CallError> {
        while !bytes.is_empty() {
            let read = self.read.bytes.load(SeqCst);
            let unread = self.written.wait_past(read, policy)?.wrapping_sub(read);
            let (start, length) = self.contiguous(read, bytes.len().min(unread as usize));
            // SAFETY: this part of the ring is unread, so the writer leaves it alone.
            unsafe { start.copy_to(bytes.as_mut_ptr(), length) };
            self.read.add(length);
            bytes = &mut bytes[length..];
        }
        Ok(())
    }

    /// The address of byte `position` of the stream, and how many of `length` bytes lie before the ring wraps.
    fn contiguous(&self, position: u32, length: usize) -> (*mut u8, usize) {
        let (ring, at) = (self.ring.get().cast::<u8>(), position as usize % CAPACITY);
        (ring.wrapping_add(at), length.min(CAPACITY - at))
    }
}

impl Cursor {
    fn add(&self, bytes: usize) {
        self.bytes.fetch_add(bytes as u32, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            self.futex(libc::FUTEX_WAKE, 1);
        }
    }

    /// Waits until the count differs from `old`, and returns the new count.
    fn wait_past(&self, old: u32, policy: &mut WaitPolicy) -> Result<u32, CallError> {
        let (mut since, mut slept) = (None, false);
        loop {
            let bytes = self.bytes.load(SeqCst);
            if bytes != old {
                return Ok(bytes);
            }
            let time = since.get_or_insert_with(Instant::now).elapsed();
            if slept {
                policy.on_idle(WaitStatus { time, round: None })?;
            }
            if time >= policy.spin {
                self.sleepers.fetch_add(1, SeqCst);
                self.futex(libc::FUTEX_WAIT, old);
                self.sleepers.fetch_sub(1, SeqCst);
                slept = true;
            }
        }
    }

    /// A wait ends after a millisecond. However it ends, the caller looks at the count again.
    fn futex(&self, operation: libc::c_int, value: u32) {
        let limit = libc::timespec {
            tv_sec: 0,
            tv_nsec: 1_000_000,
        };
        let word = self.bytes.as_ptr();
        // SAFETY: both pointers are live, and the kernel only reads through them.
        unsafe { libc::syscall(libc::SYS_futex, word, operation, value, &limit) };
    }
}
