//! Gives each simulated rank its data, and checks each result against the CPU's.

use std::collections::HashMap;

use netfold_driver::{Call, CallData, CallSpec};
use netfold_network::timed::{Overlap, Program};
use netfold_planning::conditions::Picos;
use netfold_wire::control::FoldScope;

use crate::bench::Workload;
use crate::test_data::TestData;

struct Rank {
    work: Box<dyn Iterator<Item = Picos>>,
    call: usize,
    /// The whole vector.
    buffer: Vec<u8>,
}

pub struct Ranks {
    workload: Workload,
    bytes: usize,
    pub overlap: Option<Overlap>,
    ranks: Vec<Rank>,
    /// The result of each call under way, and how many ranks have yet to finish it.
    expected: HashMap<usize, (Vec<u8>, usize)>,
    /// How many calls returned the expected result, summed over the ranks.
    correct: usize,
    has_wrong_result: bool,
}

impl Ranks {
    pub fn new(workload: &Workload, ranks: usize, bytes: usize, seed: u64) -> Self {
        let rank = |rank| Rank {
            work: Box::new(workload.work(seed, rank, ranks)),
            call: 0,
            buffer: Vec::new(),
        };
        Self {
            workload: workload.clone(),
            bytes,
            overlap: workload.nonblocking.then(Overlap::default),
            ranks: (0..ranks).map(rank).collect(),
            expected: HashMap::new(),
            correct: 0,
            has_wrong_result: false,
        }
    }

    /// Whether every rank has finished every call, with the right result.
    pub fn verified(&self) -> bool {
        self.correct == self.ranks.len() * self.workload.calls()
    }

    /// The number of calls that every rank has finished.
    pub fn finished(&self) -> usize {
        self.ranks.iter().map(|rank| rank.call).min().unwrap_or(0)
    }

    /// Whether a rank has returned from a call with a wrong result.
    pub fn has_wrong_result(&self) -> bool {
        self.has_wrong_result
    }

    fn spec(&self, call: usize, rank: usize) -> CallSpec {
        self.workload.spec(call, self.bytes, rank, self.ranks.len())
    }

    /// A call's vector from the inputs of `ranks` alone, with zeros where none of these ranks contributes.
    fn vector(&self, call: usize, ranks: std::ops::Range<usize>) -> Vec<u8> {
        let CallSpec {
            op, element, bytes, ..
        } = self.spec(call, 0);
        let (data, mut vector) = (TestData { op, element, call }, vec![0; bytes]);
        if self.workload.collective(call).folds() {
            data.fold(ranks, &mut vector);
        } else {
            ranks
                .for_each(|rank| data.random_bytes(rank, &mut vector[self.spec(call, rank).gives]));
        }
        vector
    }
}

impl Program for Ranks {
    fn prepare(&mut self, rank: usize) -> Option<Picos> {
        let work = self.ranks[rank].work.next()?;
        self.ranks[rank].buffer = self.vector(self.ranks[rank].call, rank..rank + 1);
        Some(work)
    }

    fn call(&mut self, rank: usize) -> Call<'_> {
        let spec = self.spec(self.ranks[rank].call, rank);
        Call::new(spec, CallData::InPlace(&mut self.ranks[rank].buffer))
    }

    fn finish(&mut self, rank: usize) {
        let (call, all) = (self.ranks[rank].call, self.ranks.len());
        // Only where all ranks fold the same inputs do they share one expected result.
        let (inputs, users) = match self.workload.fold() {
            FoldScope::All => (all, all),
            FoldScope::Inclusive => (rank + 1, 1),
            FoldScope::Exclusive => (rank, 1),
        };
        let known = self.expected.remove(&call);
        let (expected, waiting) = known.unwrap_or_else(|| (self.vector(call, 0..inputs), users));
        let takes = self.spec(call, rank).takes;
        let is_right = self.ranks[rank].buffer[takes.clone()] == expected[takes];
        self.correct += usize::from(is_right);
        self.has_wrong_result |= !is_right;
        self.ranks[rank].call += 1;
        if waiting > 1 {
            self.expected.insert(call, (expected, waiting - 1));
        }
    }

    fn overlap(&self) -> Option<Overlap> {
        self.overlap
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Collective;

    #[test]
    fn a_call_that_moved_nothing_is_not_verified() {
        for &collective in &Collective::ALL[1..] {
            let workload = Workload::once(collective);
            let mut ranks = Ranks::new(&workload, 2, 8, 0);
            for rank in 0..2 {
                ranks.prepare(rank);
                ranks.finish(rank);
            }
            assert!(!ranks.verified() && ranks.has_wrong_result());
        }
    }
}
