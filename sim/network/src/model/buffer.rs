//! `netfold_frame_buffer`, with the queue in front of it: a port's stalled frames, or the folder's jobs.

use std::collections::VecDeque;

use netfold_wire::frame::BEAT;

use super::ingress::CheckedFrame;

const ENTRIES: usize = 8;
/// Cycles from the end of a port's frame until the lookup sees it.
const INGRESS_CYCLES: u64 = 2;
/// Cycles from the dispatcher's decision until the folder can start the job.
const JOB_QUEUE_CYCLES: u64 = 4;
/// Cycles from there until the lookup sees the result: some for any job, and some for each ALU on its way.
const FOLD_CYCLES: u64 = 2;
const ALU_CYCLES: u64 = 8;

struct Entry {
    frame: CheckedFrame,
    is_result: bool,
    /// The first cycle of writing it into the buffer. For a frame that has no entry yet, the earliest that could be.
    start: u64,
    /// The cycles from `start` until the dispatcher sees it, and until the next frame can start.
    latency: u64,
    length: u64,
}

#[derive(Default)]
pub struct FrameBuffer {
    /// The first [`ENTRIES`] have an entry of the buffer.
    frames: VecDeque<Entry>,
    /// When the latest [`ENTRIES`] frames left, by their number modulo that.
    left_at: [u64; ENTRIES],
    removed: usize,
    writer_free_at: u64,
    /// The earliest that the next result can be seen. A result goes through more ALUs than it needs to keep to that.
    next_seen_at: u64,
    reader_free_at: u64,
}

impl FrameBuffer {
    pub fn push_from_port(&mut self, now: u64, frame: CheckedFrame) {
        self.push(Entry {
            is_result: false,
            start: now,
            latency: frame.beats() + INGRESS_CYCLES,
            length: frame.beats(),
            frame,
        });
    }

    pub fn push_result(&mut self, decided_at: u64, frame: CheckedFrame, alus: u64) {
        self.push(Entry {
            is_result: true,
            start: decided_at + JOB_QUEUE_CYCLES,
            latency: FOLD_CYCLES + alus * ALU_CYCLES,
            length: frame.beats() + 1,
            frame,
        });
    }

    fn push(&mut self, entry: Entry) {
        self.frames.push_back(entry);
        if self.frames.len() <= ENTRIES {
            self.admit(self.frames.len() - 1);
        }
    }

    /// Gives the frame at `index` the entry of the frame that came [`ENTRIES`] before it.
    fn admit(&mut self, index: usize) {
        if let Some(entry) = self.frames.get_mut(index) {
            let has_room_at = self.left_at[(self.removed + index) % ENTRIES];
            entry.start = entry.start.max(has_room_at).max(self.writer_free_at);
            self.writer_free_at = entry.start + entry.length;
            if entry.is_result {
                let early = self
                    .next_seen_at
                    .saturating_sub(entry.start + entry.latency);
                entry.latency += early.next_multiple_of(ALU_CYCLES);
                self.next_seen_at = self.writer_free_at + entry.latency;
            }
        }
    }

    /// When the lookup can first choose the oldest frame.
    pub fn ready_at(&self) -> Option<u64> {
        let head = self.frames.front()?;
        Some((head.start + head.latency).max(self.reader_free_at))
    }

    pub fn head(&self) -> &CheckedFrame {
        &self.frames[0].frame
    }

    /// Keeps the oldest frame, which can be chosen again from the cycle `until`.
    pub fn retain(&mut self, until: u64) {
        self.reader_free_at = until;
    }

    /// Removes the oldest frame, whose entry is free from the cycle `until`.
    pub fn remove(&mut self, until: u64) -> CheckedFrame {
        let head = self.frames.pop_front().expect("the dispatcher chose it");
        (self.left_at[self.removed % ENTRIES], self.reader_free_at) = (until, until);
        self.removed += 1;
        self.admit(ENTRIES - 1);
        head.frame
    }

    /// How many frames have not started before `now`.
    pub fn queued(&self, now: u64) -> usize {
        let admitted = self.frames.iter().take(ENTRIES);
        self.frames.len() - admitted.filter(|entry| entry.start < now).count()
    }

    /// The bytes that have not been written before `now`.
    pub fn backlog(&self, now: u64) -> usize {
        let unwritten = |(index, entry): (usize, &Entry)| {
            let beats = now.saturating_sub(entry.start) as usize * usize::from(index < ENTRIES);
            entry.frame.bytes.len().saturating_sub(beats * BEAT)
        };
        self.frames.iter().enumerate().map(unwritten).sum()
    }
}
