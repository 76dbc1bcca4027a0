//! A library's state for each of the program's requests.

use std::collections::{BTreeMap, VecDeque};

use crate::Handle;

/// A handle can have several entries, oldest first: MPI gives one handle to all requests that
/// complete as they start.
pub struct RequestMap<T>(BTreeMap<Handle, VecDeque<T>>);

impl<T> Default for RequestMap<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> RequestMap<T> {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn add(&mut self, request: Handle, state: T) {
        self.0.entry(request).or_default().push_back(state);
    }

    pub fn first(&mut self, request: Handle) -> Option<&mut T> {
        self.0.get_mut(&request)?.front_mut()
    }

    pub fn last(&self, request: Handle) -> Option<&T> {
        self.0.get(&request)?.back()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Handle, &T)> {
        (self.0.iter())
            .flat_map(|(&request, queue)| queue.iter().map(move |state| (request, state)))
    }

    pub fn take(&mut self, request: Handle) -> Option<T> {
        self.remove(request, VecDeque::pop_front)
    }

    pub fn take_last(&mut self, request: Handle) -> Option<T> {
        self.remove(request, VecDeque::pop_back)
    }

    fn remove(&mut self, request: Handle, pop: fn(&mut VecDeque<T>) -> Option<T>) -> Option<T> {
        let queue = self.0.get_mut(&request)?;
        let state = pop(queue);
        if queue.is_empty() {
            self.0.remove(&request);
        }
        state
    }
}
