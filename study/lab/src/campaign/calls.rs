//! Holds each rank back before each call, until the scenario lets it go on or stops it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use netfold_driver::Call;
use netfold_network::timed::{Overlap, Program};
use netfold_planning::conditions::Picos;

use crate::jobs::Jobs;

/// Where a rank of the network belongs. A job's rank gets a new number in the network with each of its groups.
#[derive(Clone, Copy)]
pub struct RankId {
    pub job: usize,
    pub member: usize,
    /// The rank's number in [`Calls::programs`].
    pub program: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    Waiting,
    Calling,
    /// The rank makes no more calls in this group.
    Stopped,
}

#[derive(Default)]
pub struct Calls {
    pub programs: Jobs,
    /// By the network's numbers.
    pub ranks: Vec<(RankId, Gate)>,
    /// The ranks that have returned from a call since the scenario last looked.
    pub returned: Vec<usize>,
    /// When each rank that is computing comes to its next call.
    pub due: BinaryHeap<Reverse<(Picos, usize)>>,
}

impl Program for Calls {
    fn is_waiting(&self, rank: usize) -> bool {
        self.ranks[rank].1 == Gate::Waiting
    }

    fn prepare(&mut self, rank: usize) -> Option<Picos> {
        (self.ranks[rank].1 == Gate::Calling).then_some(0)
    }

    fn call(&mut self, rank: usize) -> Call<'_> {
        self.programs.call(self.ranks[rank].0.program)
    }

    fn finish(&mut self, rank: usize) {
        self.programs.finish(self.ranks[rank].0.program);
        self.ranks[rank].1 = Gate::Waiting;
        self.returned.push(rank);
    }

    fn overlap(&self) -> Option<Overlap> {
        None
    }
}
