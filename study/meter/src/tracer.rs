//! Writes a rank's trace.

use std::io;
use std::path::Path;

use netfold_trace::{Clock, Event, Header, Nanos, Record, Writer};
use rustc_hash::FxHashMap;

use crate::clock::{cpu_time, is_timed_run, now};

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

    pub fn later_by(self, time: Nanos) -> Self {
        Self {
            wall: self.wall + time,
            work: self.work + time,
        }
    }
}

/// The polls that have found nothing since the last call that was written.
#[derive(Default)]
struct EmptyPolls {
    work: Nanos,
    /// The polls and the short gaps between them, on the wall clock and on the clock that times work.
    waited: Nanos,
    spun: Nanos,
}

pub struct Tracer {
    writer: Writer,
    clock: Clock,
    functions: FxHashMap<&'static str, u16>,
    last_return: Timestamp,
    polled: Option<EmptyPolls>,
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

    /// Records a call. `records` is `None` for a poll that found nothing, whose times are added to the next call.
    /// They were a wait if that call is a probe, or a Test that `awaits_peer`, and otherwise part of the work. The work before a call
    /// from a callback ends where the outermost call began.
    pub fn write(
        &mut self,
        name: &'static str,
        [work_ended, entered]: [Timestamp; 2],
        records: Option<&[Record]>,
        awaits_peer: bool,
    ) -> io::Result<()> {
        let gap = work_ended.work.saturating_sub(self.last_return.work);
        let is_waiting = self.polled.is_some() && gap < MAX_POLL_GAP;
        let mut polls = self.polled.take().unwrap_or_default();
        match is_waiting {
            true => (polls.waited, polls.spun) = (polls.waited + gap, polls.spun + gap),
            false => polls.work += gap,
        }
        self.last_return = Timestamp::now(self.clock);
        let took = self.last_return.wall.saturating_sub(entered.wall);
        let Some(records) = records else {
            polls.waited += took;
            polls.spun += self.last_return.work.saturating_sub(entered.work);
            self.polled = Some(polls);
            return Ok(());
        };
        // Where ranks share cores, a poll's time is mostly that of giving the core to another rank.
        let shares_core = self.clock == Clock::Cpu && !is_timed_run();
        let ends_wait =
            matches!(name, "Iprobe" | "Improbe") || (awaits_peer && name.starts_with("Test"));
        let (work, took) = match ends_wait || shares_core {
            true => (polls.work, polls.waited + took),
            false => (polls.work + polls.spun, took),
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
        records
            .iter()
            .try_for_each(|record| self.writer.write_record(record))
    }
}
