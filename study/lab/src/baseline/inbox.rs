//! When the messages arrived that a rank has yet to take.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::hash::Hash;

use netfold_planning::conditions::Picos;
use rustc_hash::FxHashMap;

/// By sender: its oldest message, and the later ones. Mostly there are none, and then nothing is allocated.
pub struct Inbox<Sender>(FxHashMap<Sender, (Picos, VecDeque<Picos>)>);

impl<Sender> Default for Inbox<Sender> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<Sender: Eq + Hash> Inbox<Sender> {
    pub fn push(&mut self, from: Sender, arrival: Picos) {
        let entry = self.0.entry(from);
        (entry.and_modify(|(_, later)| later.push_back(arrival)))
            .or_insert((arrival, VecDeque::new()));
    }

    pub fn pop(&mut self, from: Sender) -> Option<Picos> {
        let Entry::Occupied(mut entry) = self.0.entry(from) else {
            return None;
        };
        Some(match entry.get_mut().1.pop_front() {
            Some(next) => std::mem::replace(&mut entry.get_mut().0, next),
            None => entry.remove().0,
        })
    }
}
