//! `netfold_lookup`: chooses the sources in turn, and offers each one's oldest frame to the dispatcher.

use super::FOLDER;
use super::buffer::FrameBuffer;

/// Cycles from choosing a source until its frame is offered.
const OFFER_CYCLES: u64 = 3;

#[derive(Default)]
pub struct Lookup {
    /// The source that was chosen last.
    source: usize,
    /// From when its frame is on offer, if the dispatcher has yet to accept it.
    offered_at: Option<u64>,
    /// From when the next source can be chosen.
    free_at: u64,
}

impl Lookup {
    /// The cycle of the next choice. `in_service` is the source that the dispatcher is serving.
    pub fn next_choice(&self, sources: &[FrameBuffer], in_service: Option<usize>) -> Option<u64> {
        if self.offered_at.is_some() {
            return None;
        }
        let others = (0..=FOLDER).filter(|&source| Some(source) != in_service);
        let first_ready = others
            .filter_map(|source| sources[source].ready_at())
            .min()?;
        Some(first_ready.max(self.free_at))
    }

    pub fn choose(&mut self, now: u64, sources: &[FrameBuffer], in_service: Option<usize>) {
        let mut in_turn = (1..=sources.len()).map(|after| (self.source + after) % sources.len());
        let is_ready = |&source: &usize| {
            Some(source) != in_service && sources[source].ready_at().is_some_and(|at| at <= now)
        };
        self.source = in_turn.find(is_ready).expect("a choice is due");
        self.offered_at = Some(now + OFFER_CYCLES);
    }

    /// Hands the offer, if any, to a dispatcher that is free from `free_at`. Returns the source, and the cycle of that.
    pub fn accept(&mut self, free_at: u64) -> Option<(usize, u64)> {
        self.free_at = self.offered_at.take()?.max(free_at);
        Some((self.source, self.free_at))
    }

    /// A command takes its turn after the last source.
    pub fn pass_command(&mut self) {
        if self.offered_at.is_none() {
            self.source = FOLDER;
        }
    }
}
