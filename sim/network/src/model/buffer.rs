//! `netfold_frame_buffer`, with the queue in front of it: a port's stalled frames, or the folder's jobs.

use std::collections::VecDeque;

use netfold_wire::frame::BEAT;

use super::ingress::CheckedFrame;

const ENTRIES: usize = 8;
/// Cycles from the end of a port's frame until the dispatcher sees it.
const INGRESS_CYCLES: u64 = 2;
/// Cycles from the dispatcher's decision until the folder can start the job, and from there until the dispatcher sees
/// the result.
const JOB_QUEUE_CYCLES: u64 = 3;
const FOLD_CYCLES: u64 = 20;

struct Entry {
    frame: CheckedFrame,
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
    reader_free_at: u64,
}

impl FrameBuffer {
    pub fn push_from_port(&mut self, now: u64, frame: CheckedFrame) {
        let beats = frame.beats();
        self.push(frame, now, beats + INGRESS_CYCLES, beats);
    }

    pub fn push_result(&mut self, decided_at: u64, frame: CheckedFrame) {
        let length = frame.beats() + 1;
        self.push(frame, decided_at + JOB_QUEUE_CYCLES, FOLD_CYCLES, length);
    }

    fn push(&mut self, frame: CheckedFrame, start: u64, latency: u64, length: u64) {
        self.frames.push_back(Entry {
            frame,
            start,
            latency,
            length,
        });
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
        }
    }

    /// When the dispatcher can first choose the oldest frame.
    pub fn ready_at(&self) -> Option<u64> {
        let head = self.frames.front()?;
        Some((head.start + head.latency).max(self.reader_free_at))
    }

    pub fn head(&self) -> &CheckedFrame {
        &self.frames[0].frame
    }

    /// Keeps the oldest frame for its next rule, which can be applied from the cycle `until`.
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
