//! Writes a rank's trace.

use std::io;
use std::path::Path;

use netfold_trace::{Clock, Event, Header, Nanos, Writer};
use rustc_hash::FxHashMap;

use crate::clock::{cpu_time, now};

/// A rank that polls again sooner than this is waiting, not working.
const POLLING: Nanos = 2000;

/// A moment, by the wall clock and by the one that times work.
#[derive(Clone, Copy)]
pub struct Moment {
    pub wall: Nanos,
    work: Nanos,
}

impl Moment {
    pub fn now(clock: Clock) -> Self {
        let wall = now();
        Self {
            wall,
            work: if clock == Clock::Cpu {
                cpu_time()
            } else {
                wall
            },
        }
    }
}

pub struct Tracer {
    writer: Writer,
    clock: Clock,
    functions: FxHashMap<&'static str, u16>,
    left: Moment,
    /// The work and the wait in the fruitless polls since the last call that was written.
    polled: Option<(Nanos, Nanos)>,
}

impl Tracer {
    pub fn create(folder: &Path, header: Header) -> io::Result<Self> {
        let (writer, clock) = (Writer::create(folder, header)?, header.clock);
        let left = Moment::now(clock);
        Ok(Self {
            writer,
            clock,
            functions: FxHashMap::default(),
            left,
            polled: None,
        })
    }

    /// The first call's work counts from here.
    pub fn start(&mut self) {
        self.left = Moment::now(self.clock);
    }

    /// `events` is `None` for a fruitless poll.
    pub fn write(
        &mut self,
        name: &'static str,
        entered: Moment,
        events: Option<&[Event]>,
    ) -> io::Result<()> {
        let gap = entered.work.saturating_sub(self.left.work);
        let (work, waited) = match self.polled.take() {
            Some((work, waited)) if gap < POLLING => (work, waited + gap),
            Some((work, waited)) => (work + gap, waited),
            None => (gap, 0),
        };
        self.left = Moment::now(self.clock);
        let took = waited + self.left.wall - entered.wall;
        if let Some(events) = events {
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
            events
                .iter()
                .try_for_each(|event| self.writer.write(event))?;
        } else {
            self.polled = Some((work, took));
        }
        Ok(())
    }
}
