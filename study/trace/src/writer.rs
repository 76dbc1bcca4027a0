//! Writes a rank's file through a mapping, so that a crash loses no event.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{Ordering, compiler_fence};

use memmap2::{MmapMut, MmapOptions};

use crate::event::Stored;
use crate::file::{MAGIC, MAX_EVENT_BYTES};
use crate::{Event, Header, Record, VERSION, rank_file};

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
        self.store(&Stored::Event(event))
    }

    pub fn write_record(&mut self, record: &Record) -> io::Result<()> {
        self.store(&match *record {
            Record::Event(ref event) => Stored::Event(event),
            Record::Created { comm, rank, blocks } => Stored::Created(comm, rank, blocks),
            Record::Shape(shape) => Stored::Shape(shape),
            Record::Freed(comm) => Stored::Freed(comm),
        })
    }

    fn store(&mut self, record: &Stored<&Event>) -> io::Result<()> {
        if self.used + MAX_EVENT_BYTES > WINDOW {
            self.window = map(&self.file, self.start + self.used as u64)?;
            (self.start, self.used) = (self.start + self.used as u64, 0);
        }
        let mut buffer = [0; MAX_EVENT_BYTES];
        let bytes = postcard::to_slice(record, &mut buffer).map_err(io::Error::other)?;
        let place = &mut self.window[self.used..][..bytes.len()];
        place[1..].copy_from_slice(&bytes[1..]);
        // The variant's tag is written last, so that a crash leaves a record whole or absent.
        compiler_fence(Ordering::Release);
        place[0] = bytes[0];
        self.used += bytes.len();
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.file.set_len(self.start + self.used as u64).ok();
    }
}
