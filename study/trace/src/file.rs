//! One rank's file: a line that gives the version, and then a header and records in postcard's encoding.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::event::Stored;
use crate::{Event, Record};

pub const VERSION: u32 = 2;
pub(crate) const MAGIC: &str = "netfold trace ";
/// The largest encoded size of an event, in bytes.
pub(crate) const MAX_EVENT_BYTES: usize = 128;

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct TraceError {
    path: PathBuf,
    cause: String,
}

impl TraceError {
    pub fn new(path: &Path, cause: impl ToString) -> Self {
        Self {
            path: path.into(),
            cause: cause.to_string(),
        }
    }
}

/// The clock that timed the work between calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Clock {
    Wall,
    /// CPU time, for ranks that share cores, where the wall clock would count other ranks' work too.
    Cpu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub rank: u32,
    pub ranks: u32,
    pub clock: Clock,
}

pub fn rank_file(folder: &Path, rank: u32) -> PathBuf {
    folder.join(format!("rank-{rank}"))
}

/// Yields events up to [`Event::End`], or up to where the file is cut short.
pub struct Reader {
    pub header: Header,
    path: PathBuf,
    input: BufReader<File>,
    has_ended: bool,
}

impl Reader {
    pub fn open(folder: &Path, rank: u32) -> Result<Self, TraceError> {
        let path = rank_file(folder, rank);
        let fail = |cause: String| TraceError::new(&path, cause);
        let unreadable = |cause| fail(format!("cannot read it: {cause}"));
        let mut input = BufReader::new(File::open(&path).map_err(unreadable)?);
        let mut line = Vec::new();
        (&mut input)
            .take(32)
            .read_until(b'\n', &mut line)
            .map_err(unreadable)?;
        check_version(&String::from_utf8_lossy(&line)).map_err(fail)?;
        let header = decode(&mut input)
            .ok()
            .filter(|h: &Header| h.rank == rank && rank < h.ranks);
        let header =
            header.ok_or_else(|| fail(format!("it does not begin as rank {rank}'s trace does")))?;
        Ok(Self {
            header,
            path,
            input,
            has_ended: false,
        })
    }

    fn is_valid(&self, event: &Event) -> bool {
        let ranks = self.header.ranks;
        match event {
            Event::Send { message, .. } | Event::Receive(message) => message.peer < ranks,
            Event::Collective { meeting: call, .. } => {
                call.root < ranks && (1..=ranks).contains(&call.ranks)
            }
            _ => true,
        }
    }
}

/// Checks the first line of a rank's file.
fn check_version(line: &str) -> Result<(), String> {
    let version = line.strip_prefix(MAGIC);
    match version.and_then(|rest| rest.strip_suffix('\n')?.parse().ok()) {
        Some(1..=VERSION) => Ok(()),
        Some(other) => Err(format!(
            "it has version {other}, and this netfold reads versions 1 to {VERSION}"
        )),
        None if MAGIC.starts_with(line.trim_end_matches('\0')) => {
            Err("it is cut short before its first call: trace the program again".into())
        }
        None => Err("it is not a trace that `netfold profile` wrote".into()),
    }
}

fn decode<T: DeserializeOwned>(input: &mut BufReader<File>) -> postcard::Result<T> {
    if let Ok((value, rest)) = postcard::take_from_bytes(input.buffer()) {
        input.consume(input.buffer().len() - rest.len());
        return Ok(value);
    }
    postcard::from_io((input, &mut [0; MAX_EVENT_BYTES])).map(|(value, _)| value)
}

impl Iterator for Reader {
    type Item = Result<Event, TraceError>;

    fn next(&mut self) -> Option<Self::Item> {
        std::iter::from_fn(|| self.next_record()).find_map(|record| match record {
            Ok(Record::Event(event)) => Some(Ok(event)),
            other => other.err().map(Err),
        })
    }
}

impl Reader {
    /// As [`Iterator::next`], with the records that are not events.
    pub fn next_record(&mut self) -> Option<Result<Record, TraceError>> {
        if self.has_ended {
            return None;
        }
        match decode(&mut self.input) {
            Ok(Stored::End) => {
                self.has_ended = true;
                None
            }
            Ok(Stored::Event(event)) if self.is_valid(&event) => {
                self.has_ended = event == Event::End;
                Some(Ok(Record::Event(event)))
            }
            Ok(Stored::Created(comm, rank, blocks)) => {
                Some(Ok(Record::Created { comm, rank, blocks }))
            }
            Ok(Stored::Shape(shape)) => Some(Ok(Record::Shape(shape))),
            Ok(Stored::Freed(comm)) => Some(Ok(Record::Freed(comm))),
            _ => {
                self.has_ended = true;
                let cause = match self.input.fill_buf() {
                    Ok([]) => return None,
                    Ok(_) => "it is damaged: trace the program again".into(),
                    Err(cause) => format!("cannot read it: {cause}"),
                };
                Some(Err(TraceError::new(&self.path, cause)))
            }
        }
    }
}
