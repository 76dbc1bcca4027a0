//! Gives each simulated rank its data, and checks each result against the CPU's.

use std::collections::HashMap;

use netfold_driver::{Call, Data};
use netfold_network::timed::{Picos, Program};
use netfold_wire::{Element, Op};

use crate::{Collective, Workload};

struct Rank {
    work: Box<dyn Iterator<Item = Picos>>,
    call: usize,
    buffer: Vec<u8>,
}

pub struct Ranks<'a> {
    workload: &'a Workload,
    bytes: usize,
    ranks: Vec<Rank>,
    /// The result of each call under way, and how many ranks have yet to finish it.
    expected: HashMap<usize, (Vec<u8>, usize)>,
    right: usize,
}

impl<'a> Ranks<'a> {
    pub fn new(workload: &'a Workload, ranks: usize, bytes: usize, seed: u64) -> Self {
        let rank = |rank| Rank {
            work: Box::new(workload.work(seed, rank)),
            call: 0,
            buffer: Vec::new(),
        };
        Self {
            workload,
            bytes,
            ranks: (0..ranks).map(rank).collect(),
            expected: HashMap::new(),
            right: 0,
        }
    }

    /// Whether every rank has finished every call, with the right result.
    pub fn verified(&self) -> bool {
        self.right == self.ranks.len() * self.workload.calls()
    }

    /// The fold of what `ranks` give to a call. One rank's input is its own fold.
    fn fold(&self, call: usize, ranks: std::ops::Range<usize>) -> Vec<u8> {
        let Workload { op, element, .. } = *self.workload;
        let bytes = self.workload.collective(call).bytes(self.bytes);
        let mut out = Vec::with_capacity(bytes + 8);
        for index in 0..bytes.div_ceil(element.size()) {
            let numbers = ranks.clone().map(|rank| number(element, call, rank, index));
            let result = match op {
                Op::Min => numbers.min(),
                Op::Max => numbers.max(),
                Op::Sum | Op::Copy => Some(numbers.sum()),
            };
            out.extend(&encode(element, result.unwrap_or(0)).to_le_bytes()[..element.size()]);
        }
        out.truncate(bytes);
        out
    }
}

/// Integers fill their type. Floats are whole and small, so that no order of adding rounds them.
fn number(element: Element, call: usize, rank: usize, index: usize) -> i128 {
    let seed = ((call as u64) << 44 ^ (rank as u64) << 30 ^ index as u64).wrapping_add(1);
    let bits = (0..2).fold(seed, |x, _| {
        (x ^ x >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    });
    match element {
        Element::I32 => (bits as i64 >> 32).into(),
        Element::U32 => (bits >> 32).into(),
        Element::I64 => (bits as i64).into(),
        Element::U64 => bits.into(),
        Element::F32 => (bits as i64 >> 54).into(),
        Element::F64 => (bits as i64 >> 26).into(),
    }
}

fn encode(element: Element, number: i128) -> u64 {
    match element {
        Element::F32 => (number as i64 as f32).to_bits().into(),
        Element::F64 => (number as i64 as f64).to_bits(),
        _ => number as u64,
    }
}

impl Program for Ranks<'_> {
    fn prepare(&mut self, rank: usize) -> Option<Picos> {
        let work = self.ranks[rank].work.next()?;
        self.ranks[rank].buffer = self.fold(self.ranks[rank].call, rank..rank + 1);
        Some(work)
    }

    fn call(&mut self, rank: usize) -> Call<'_> {
        let Workload {
            root, op, element, ..
        } = *self.workload;
        let Rank { call, buffer, .. } = &mut self.ranks[rank];
        match (self.workload.collective(*call), rank == root) {
            (Collective::Barrier, _) => Call::barrier(),
            (Collective::Bcast, true) => Call::bcast(root, Data::Send(buffer)),
            (Collective::Bcast, false) => Call::bcast(root, Data::Receive(buffer)),
            (Collective::Reduce, false) => Call::reduce(op, element, Data::Send(buffer)),
            _ => Call::reduce(op, element, Data::InPlace(buffer)),
        }
    }

    fn finish(&mut self, rank: usize) {
        let (call, root, all) = (self.ranks[rank].call, self.workload.root, self.ranks.len());
        let collective = self.workload.collective(call);
        let (expected, waiting) = self.expected.remove(&call).unwrap_or_else(|| {
            let givers = if collective.folds() {
                0..all
            } else {
                root..root + 1
            };
            (self.fold(call, givers), all)
        });
        let gets_nothing = collective == Collective::Reduce && rank != root;
        self.right += usize::from(gets_nothing || self.ranks[rank].buffer == expected);
        self.ranks[rank].call += 1;
        if waiting > 1 {
            self.expected.insert(call, (expected, waiting - 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_moved_nothing_is_not_verified() {
        for collective in [Collective::Bcast, Collective::Reduce, Collective::Allreduce] {
            let workload = Workload::once(collective);
            let mut ranks = Ranks::new(&workload, 2, 8, 0);
            for rank in 0..2 {
                ranks.prepare(rank);
                ranks.finish(rank);
            }
            assert!(!ranks.verified());
        }
    }
}
