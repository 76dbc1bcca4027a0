//! A queue that holds each item until its time has come.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Items leave in order of time, and in order of insertion where their times are equal.
pub struct DelayQueue<Time, T> {
    /// Each item's time, its serial number, and its index in `items`.
    order: BinaryHeap<Reverse<(Time, u64, usize)>>,
    items: slab::Slab<T>,
    pushed: u64,
}

impl<Time: Copy + Ord, T> Default for DelayQueue<Time, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Time: Copy + Ord, T> DelayQueue<Time, T> {
    pub fn new() -> Self {
        Self {
            order: BinaryHeap::new(),
            items: slab::Slab::new(),
            pushed: 0,
        }
    }

    pub fn push(&mut self, due: Time, item: T) {
        self.pushed += 1;
        (self.order).push(Reverse((due, self.pushed, self.items.insert(item))));
    }

    pub fn next_due(&self) -> Option<Time> {
        self.order.peek().map(|Reverse((due, ..))| *due)
    }

    /// Removes the earliest item, if it is due by `now`.
    pub fn pop_due(&mut self, now: Time) -> Option<T> {
        self.next_due().filter(|&due| due <= now)?;
        let Reverse((.., index)) = self.order.pop()?;
        Some(self.items.remove(index))
    }
}
