//! A queue in shared memory, by which senders tell a rank when their messages will reach it.
//!
//! A stamp goes in before its message is sent, so it is there by the time that the message is.

use std::io;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use netfold_abi::map_shared;
use netfold_trace::Nanos;

use crate::clock::now;

const STAMPS: u64 = 1 << 18;
/// A stamp's number from 1, and its fields.
const WORDS: usize = 5;
/// The counts of stamps that were put and taken, in cache lines of their own.
const PUT: usize = 0;
const TAKEN: usize = 8;
const FIRST: usize = 16;
const PATIENCE: Nanos = 10_000_000_000;

pub struct Stamp {
    pub from: u32,
    pub channel: u64,
    /// When its first bit can arrive.
    pub start: Nanos,
    pub busy: Nanos,
}

#[derive(Clone, Copy)]
pub struct Inbox(&'static [AtomicU64]);

impl Inbox {
    pub fn open(folder: &Path, rank: u32) -> io::Result<Self> {
        map_shared(
            &folder.join(format!("inbox-{rank}")),
            FIRST + WORDS * STAMPS as usize,
        )
        .map(Self)
    }

    fn place(self, number: u64) -> &'static [AtomicU64] {
        &self.0[FIRST + WORDS * (number % STAMPS) as usize..][..WORDS]
    }

    pub fn put(self, stamp: Stamp) -> io::Result<()> {
        let (number, mut since) = (self.0[PUT].fetch_add(1, Relaxed), None);
        while number - self.0[TAKEN].load(Acquire) >= STAMPS {
            if *since.get_or_insert_with(now) + PATIENCE < now() {
                return Err(io::Error::other(format!(
                    "more than {STAMPS} messages were sent to it while it began and ended no MPI call"
                )));
            }
            std::thread::yield_now();
        }
        let (place, fields) = (
            self.place(number),
            [stamp.from.into(), stamp.channel, stamp.start, stamp.busy],
        );
        place[1..]
            .iter()
            .zip(fields)
            .for_each(|(word, field)| word.store(field, Relaxed));
        place[0].store(number + 1, Release);
        Ok(())
    }

    /// For its owner alone.
    pub fn take(self) -> Option<Stamp> {
        let number = self.0[TAKEN].load(Relaxed);
        (self.0[PUT].load(Acquire) > number).then_some(())?;
        let place = self.place(number);
        // Its sender is writing it, and the one that is wanted may be behind it.
        while place[0].load(Acquire) != number + 1 {
            std::thread::yield_now();
        }
        let [from, channel, start, busy] =
            std::array::from_fn(|field| place[1 + field].load(Relaxed));
        self.0[TAKEN].store(number + 1, Release);
        Some(Stamp {
            from: from as u32,
            channel,
            start,
            busy,
        })
    }
}
