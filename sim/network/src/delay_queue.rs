//! A queue that holds each item until its time has come.

use std::collections::BTreeMap;

/// Items leave in order of time, and in order of insertion where their times are equal.
pub struct DelayQueue<Time, T> {
    items: BTreeMap<(Time, u64), T>,
    pushed: u64,
}

impl<Time: Copy + Ord, T> DelayQueue<Time, T> {
    pub fn new() -> Self {
        let items = BTreeMap::new();
        Self { items, pushed: 0 }
    }

    pub fn push(&mut self, due: Time, item: T) {
        self.pushed += 1;
        self.items.insert((due, self.pushed), item);
    }

    pub fn next_due(&self) -> Option<Time> {
        self.items.keys().next().map(|&(due, _)| due)
    }

    /// Removes the earliest item, if it is due by `now`.
    pub fn pop_due(&mut self, now: Time) -> Option<T> {
        let entry = self.items.first_entry()?;
        (entry.key().0 <= now).then(|| entry.remove())
    }
}
