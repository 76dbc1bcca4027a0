//! A queue in shared memory, by which senders tell a rank when their messages will reach it, and when they entered a
//! collective. So the emulator sends nothing through MPI that could cross the program's own messages.
//!
//! A notice is queued before its message is sent, so the notice is there by the time the message arrives.

use std::io;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use netfold_abi::map_shared;
use netfold_trace::Nanos;

use crate::clock::now;

const CAPACITY: u64 = 1 << 18;
/// The words of an entry: its sequence number, from 1, and the notice's four fields.
const ENTRY_WORDS: usize = 5;
/// The word offsets of the two counters, each in its own cache line, and of the first entry.
const PUT_COUNT: usize = 0;
const TAKE_COUNT: usize = 8;
const FIRST_ENTRY: usize = 16;
/// How long a sender waits for a full inbox to drain.
const FULL_TIMEOUT: Nanos = 10_000_000_000;

/// In place of `busy`, this makes a notice say when a rank's data for a collective begins to leave.
pub const COLLECTIVE: Nanos = Nanos::MAX;

pub struct ArrivalNotice {
    pub from: u32,
    pub channel: u64,
    /// When the message's first bit can arrive.
    pub start: Nanos,
    pub busy: Nanos,
}

#[derive(Clone, Copy)]
pub struct Inbox(&'static [AtomicU64]);

impl Inbox {
    pub fn open(folder: &Path, rank: u32) -> io::Result<Self> {
        let path = folder.join(format!("inbox-{rank}"));
        map_shared(&path, FIRST_ENTRY + ENTRY_WORDS * CAPACITY as usize).map(Self)
    }

    fn entry(self, number: u64) -> &'static [AtomicU64] {
        &self.0[FIRST_ENTRY + ENTRY_WORDS * (number % CAPACITY) as usize..][..ENTRY_WORDS]
    }

    pub fn put(self, notice: ArrivalNotice) -> io::Result<()> {
        let (number, mut since) = (self.0[PUT_COUNT].fetch_add(1, Relaxed), None);
        while number - self.0[TAKE_COUNT].load(Acquire) >= CAPACITY {
            if *since.get_or_insert_with(now) + FULL_TIMEOUT < now() {
                return Err(io::Error::other(format!(
                    "more than {CAPACITY} messages were sent to it while it began and ended no MPI call"
                )));
            }
            std::thread::yield_now();
        }
        let entry = self.entry(number);
        let fields = [
            notice.from.into(),
            notice.channel,
            notice.start,
            notice.busy,
        ];
        for (word, field) in entry[1..].iter().zip(fields) {
            word.store(field, Relaxed);
        }
        entry[0].store(number + 1, Release);
        Ok(())
    }

    /// Removes the oldest notice. Only the rank that owns the inbox may call this.
    pub fn take(self) -> Option<ArrivalNotice> {
        let number = self.0[TAKE_COUNT].load(Relaxed);
        (self.0[PUT_COUNT].load(Acquire) > number).then_some(())?;
        let entry = self.entry(number);
        // A sender is still writing this entry. Wait, because the notice that the caller needs may be behind it.
        while entry[0].load(Acquire) != number + 1 {
            std::thread::yield_now();
        }
        let [from, channel, start, busy] =
            std::array::from_fn(|field| entry[1 + field].load(Relaxed));
        self.0[TAKE_COUNT].store(number + 1, Release);
        Some(ArrivalNotice {
            from: from as u32,
            channel,
            start,
            busy,
        })
    }
}
