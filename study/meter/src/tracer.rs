//! Writes a rank's trace.

use std::io;
use std::path::Path;

use netfold_trace::{Clock, Event, Header, Nanos, Record, Writer};
use rustc_hash::FxHashMap;

use crate::clock::{cpu_time, now};

/// A rank that polls again sooner than this is waiting, not working.
const MAX_POLL_GAP: Nanos = 2000;

/// A point in time, on the wall clock and on the clock that times work.
#[derive(Clone, Copy)]
pub struct Timestamp {
    pub wall: Nanos,
    work: Nanos,
}

impl Timestamp {
    pub fn now(clock: Clock) -> Self {
        let wall = now();
        let work = match clock {
            Clock::Cpu => cpu_time(),
            Clock::Wall => wall,
        };
        Self { wall, work }
    }
}

pub struct Tracer {
    writer: Writer,
    clock: Clock,
    functions: FxHashMap<&'static str, u16>,
    last_return: Timestamp,
    /// The work and the wait of the empty polls since the last call that was written.
    polled: Option<(Nanos, Nanos)>,
}

impl Tracer {
    pub fn create(folder: &Path, header: Header) -> io::Result<Self> {
        Ok(Self {
            writer: Writer::create(folder, header)?,
            clock: header.clock,
            functions: FxHashMap::default(),
            last_return: Timestamp::now(header.clock),
            polled: None,
        })
    }

    /// Starts timing the work before the first call.
    pub fn start(&mut self) {
        self.last_return = Timestamp::now(self.clock);
    }

    /// Adds a record to the call that was written last.
    pub fn add(&mut self, record: &Record) -> io::Result<()> {
        self.writer.write_record(record)
    }

    /// Records a call. `events` is `None` for a poll that found nothing, whose times are added to the next call.
    pub fn write(
        &mut self,
        name: &'static str,
        entered: Timestamp,
        events: Option<&[Event]>,
    ) -> io::Result<()> {
        let gap = entered.work.saturating_sub(self.last_return.work);
        let (work, waited) = match self.polled.take() {
            Some((work, waited)) if gap < MAX_POLL_GAP => (work, waited + gap),
            Some((work, waited)) => (work + gap, waited),
            None => (gap, 0),
        };
        self.last_return = Timestamp::now(self.clock);
        let took = waited + self.last_return.wall - entered.wall;
        let Some(events) = events else {
            self.polled = Some((work, took));
            return Ok(());
        };
        let next = self.functions.len() as u16;
        let function = *self.functions.entry(name).or_insert(next);
        if function == next {
            self.writer.write(&Event::Function(name.into()))?;
        }
        self.writer.write(&Event::Call {
            function,
            work,
            took,
        })?;
        events.iter().try_for_each(|event| self.writer.write(event))
    }
}
