//! `netfold_egress`, with its tap of the crossbar, its two queues and their scheduler: when a port sends the frames that
//! it is granted. The model's ports never stall.

use std::collections::VecDeque;

use netfold_wire::frame::{BEAT, MAX_FRAME};
use netfold_wire::registers::UNPACED;

use super::FOLDER;

/// `netfold_queue`'s `LIMIT`, for netfold's queue and for that of other traffic.
const LIMITS: [u64; 2] = [800, 448];
const FULL_FRAME: u64 = MAX_FRAME.div_ceil(BEAT) as u64;
/// Cycles from the dispatcher's decision until the first beat enters a queue, and from there until it can leave.
const CROSSBAR_CYCLES: u64 = 5;
const QUEUE_CYCLES: u64 = 3;
/// Preamble, FCS and gap.
const OVERHEAD_BYTES: u64 = 24;

/// The first cycles in which a frame enters its queue and leaves it.
struct Queued {
    source: usize,
    enters: u64,
    /// `u64::MAX` until the frame is scheduled.
    leaves: u64,
    beats: u64,
}

#[derive(Default)]
struct Queue {
    frames: VecDeque<Queued>,
    /// The bytes of the last of those frames, which have yet to be scheduled.
    unscheduled: VecDeque<Vec<u8>>,
}

impl Queue {
    /// From when the oldest unscheduled frame waits at the queue's output.
    fn waiting_from(&self) -> Option<u64> {
        let next = self
            .frames
            .get(self.frames.len() - self.unscheduled.len())?;
        Some(next.enters + QUEUE_CYCLES)
    }
}

#[derive(Default)]
pub struct Egress {
    pub tap_free_at: u64,
    /// netfold's queue, and that of other traffic.
    queues: [Queue; 2],
    /// When the next frame may start.
    link_free_at: u64,
    /// By how much the pacing's debt is below -1 then, in 1/256 bytes.
    credit: u64,
    /// The cycles in which the latest frame left, and whether it was other traffic.
    latest: (std::ops::Range<u64>, bool),
    /// The scheduler's `lead_q` when that frame began.
    lead: i64,
}

impl Egress {
    pub fn has_room(&self, now: u64, source: usize, is_other: bool) -> bool {
        let (mut level, mut own) = (0, 0);
        for frame in &self.queues[usize::from(is_other)].frames {
            // The answer is a cycle old.
            let beats_since = |start| (now - 1).saturating_sub(start).min(frame.beats);
            let inside = beats_since(frame.enters) - beats_since(frame.leaves);
            level += inside;
            own += inside * u64::from(frame.source == source);
        }
        match source {
            FOLDER => level < 2 * FULL_FRAME || own < FULL_FRAME,
            _ => level + own / 2 < LIMITS[usize::from(is_other)],
        }
    }

    /// Queues a frame that the dispatcher grants in the cycle `now`.
    pub fn queue(&mut self, now: u64, source: usize, is_other: bool, frame: Vec<u8>) {
        let queue = &mut self.queues[usize::from(is_other)];
        (queue.frames).retain(|frame| frame.leaves.saturating_add(frame.beats) >= now);
        let (enters, beats) = (now + CROSSBAR_CYCLES, frame.len().div_ceil(BEAT) as u64);
        queue.frames.push_back(Queued {
            source,
            enters,
            leaves: u64::MAX,
            beats,
        });
        queue.unscheduled.push_back(frame);
        self.tap_free_at = enters + beats - 1;
    }

    /// The first cycle in which each queue could start a frame. The scheduler takes a cycle to turn to other traffic.
    fn starts(&self) -> [Option<u64>; 2] {
        [0, 1].map(|queue| {
            Some((self.queues[queue].waiting_from()? + queue as u64).max(self.link_free_at))
        })
    }

    /// From when the next frame is certain, as no frame that is granted later could come before it.
    pub fn next_certain(&self) -> Option<u64> {
        let start = self.starts().into_iter().flatten().min()?;
        Some(start - CROSSBAR_CYCLES - QUEUE_CYCLES)
    }

    /// Schedules the next frame, and returns the cycle of its first beat out.
    pub fn send(&mut self, pace: u32) -> (u64, Vec<u8>) {
        let starts = self.starts().map(|start| start.unwrap_or(u64::MAX));
        let leaves = starts[0].min(starts[1]);
        let waiting_from =
            [0, 1].map(|queue| self.queues[queue].waiting_from().unwrap_or(u64::MAX));
        let (cycles, was_other) = &self.latest;
        let passed = cycles
            .end
            .saturating_sub(waiting_from[usize::from(!was_other)].max(cycles.start))
            as i64;
        let lead = self.lead + if *was_other { -passed } else { passed };
        self.lead = lead * i64::from(waiting_from[usize::from(lead > 0)] <= cycles.end);
        let is_other = starts[1] == leaves && (waiting_from[0] >= leaves || self.lead > 0);

        let queue = &mut self.queues[usize::from(is_other)];
        let index = queue.frames.len() - queue.unscheduled.len();
        let frame = queue.unscheduled.pop_front().expect("a frame is due");
        queue.frames[index].leaves = leaves;
        let end = leaves + queue.frames[index].beats;
        (self.latest, self.link_free_at) = ((leaves..end, is_other), end + 1);
        if pace != UNPACED {
            let cost = 256 * (frame.len() as u64 + OVERHEAD_BYTES);
            let (debt, pace) = (cost.saturating_sub(self.credit), u64::from(pace.max(1)));
            self.link_free_at = self.link_free_at.max(leaves + debt.div_ceil(pace));
            self.credit = debt.next_multiple_of(pace) - debt;
        }
        (leaves, frame)
    }
}
