//! Writes a rank's file through a mapping, so that a crash loses no event.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{Ordering, compiler_fence};

use memmap2::{MmapMut, MmapOptions};

use crate::file::{MAGIC, MAX_EVENT_BYTES};
use crate::{Event, Header, VERSION, rank_file};

const WINDOW: usize = 1 << 18;

/// Writes one rank's trace. Dropping the writer truncates the file's unused zeros.
pub struct Writer {
    file: File,
    /// The mapped window's offset in the file, and how many of its bytes are written.
    start: u64,
    used: usize,
    window: MmapMut,
}

/// Maps a window from `start` on. Zeros are written first, so that a full disk is an error and not a signal.
fn map(file: &File, start: u64) -> io::Result<MmapMut> {
    file.write_all_at(&vec![0; WINDOW], start)?;
    // SAFETY: the file covers the window, and no one else has a reason to change the file.
    unsafe { MmapOptions::new().offset(start).len(WINDOW).map_mut(file) }
}

impl Writer {
    pub fn create(folder: &Path, header: Header) -> io::Result<Self> {
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(true)
            .open(rank_file(folder, header.rank))?;
        let head = postcard::to_extend(&header, format!("{MAGIC}{VERSION}\n").into_bytes())
            .map_err(io::Error::other)?;
        file.write_all(&head)?;
        let start = head.len() as u64;
        Ok(Self {
            window: map(&file, start)?,
            file,
            start,
            used: 0,
        })
    }

    pub fn write(&mut self, event: &Event) -> io::Result<()> {
        if self.used + MAX_EVENT_BYTES > WINDOW {
            self.window = map(&self.file, self.start + self.used as u64)?;
            (self.start, self.used) = (self.start + self.used as u64, 0);
        }
        let (is_some, rest) = self.window[self.used..][..MAX_EVENT_BYTES].split_at_mut(1);
        self.used += 1 + postcard::to_slice(event, rest)
            .map_err(io::Error::other)?
            .len();
        // The `Some` tag is written last, so that a crash leaves an event whole or absent.
        compiler_fence(Ordering::Release);
        is_some[0] = 1;
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.file.set_len(self.start + self.used as u64).ok();
    }
}
