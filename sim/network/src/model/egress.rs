//! `netfold_egress`, with its tap of the crossbar: when a port sends the frames that it is granted.

use std::collections::VecDeque;

use netfold_wire::frame::BEAT;
use netfold_wire::registers::UNPACED;

/// The queue's levels, in beats, below which it takes any frame and a result.
const ROOM: u64 = 448;
const ALMOST_EMPTY: u64 = 96;
/// Cycles from the dispatcher's decision until the first beat enters the queue, and from there until it can leave.
const CROSSBAR_CYCLES: u64 = 4;
const QUEUE_CYCLES: u64 = 2;
/// Preamble, FCS and gap.
const OVERHEAD_BYTES: u64 = 24;

/// The first cycles in which a frame enters the queue and leaves it.
struct Queued {
    enters: u64,
    leaves: u64,
    beats: u64,
}

#[derive(Default)]
pub struct Egress {
    pub tap_free_at: u64,
    queue: VecDeque<Queued>,
    /// When the next frame may start.
    link_free_at: u64,
    /// By how much the pacing's debt is below -1 then, in 1/256 bytes.
    credit: u64,
}

impl Egress {
    pub fn has_room(&self, now: u64) -> bool {
        self.level(now) < ROOM
    }

    pub fn is_almost_empty(&self, now: u64) -> bool {
        self.level(now) < ALMOST_EMPTY
    }

    /// The queue's level leaves out the beat that waits at its output.
    fn level(&self, now: u64) -> u64 {
        let inside = |frame: &Queued| {
            let beats_since = |start| now.saturating_sub(start).min(frame.beats);
            beats_since(frame.enters) - beats_since(frame.leaves)
        };
        self.queue.iter().map(inside).sum::<u64>().saturating_sub(1)
    }

    /// Queues a frame that the dispatcher grants in the cycle `now`, and returns the cycle of its first beat out.
    pub fn send(&mut self, now: u64, bytes: usize, pace: u32) -> u64 {
        self.queue.retain(|frame| frame.leaves + frame.beats > now);
        let (enters, beats) = (now + CROSSBAR_CYCLES, bytes.div_ceil(BEAT) as u64);
        let leaves = self.link_free_at.max(enters + QUEUE_CYCLES);
        self.queue.push_back(Queued {
            enters,
            leaves,
            beats,
        });
        self.tap_free_at = enters + beats - 1;
        self.link_free_at = leaves + beats;
        if pace != UNPACED {
            let cost = 256 * (bytes as u64 + OVERHEAD_BYTES);
            let (debt, pace) = (cost.saturating_sub(self.credit), u64::from(pace.max(1)));
            self.link_free_at = leaves + debt.div_ceil(pace).max(beats);
            self.credit = debt.next_multiple_of(pace) - debt;
        }
        leaves
    }
}
