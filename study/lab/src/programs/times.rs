//! Where a program's time went.

use std::collections::BTreeMap;

use netfold_planning::conditions::Picos;

use super::rank::Rank;

/// All times but `total` are means over the ranks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Times {
    /// From the start of `MPI_Init` until the last rank enters `MPI_Finalize`.
    pub total: Picos,
    pub work: Picos,
    /// By name, without `MPI_`.
    pub functions: BTreeMap<String, FunctionTime>,
    /// The part of the functions' time that went to collectives, and the part that went to the controller.
    pub collectives: Picos,
    pub set_up: Picos,
    /// Summed over the ranks.
    pub offloaded: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FunctionTime {
    /// Summed over the ranks.
    pub calls: u64,
    pub time: Picos,
}

/// The sums over the ranks, so far.
#[derive(Default)]
pub struct Ledger {
    /// Each function's name, its calls and their time.
    functions: Vec<(String, u64, u128)>,
    pub work: u128,
    pub set_up: u128,
    pub offloaded: u64,
    collectives: u128,
}

impl Ledger {
    /// The function's index.
    pub fn function(&mut self, name: String) -> usize {
        let known = self.functions.iter().position(|known| known.0 == name);
        known.unwrap_or_else(|| {
            self.functions.push((name, 0, 0));
            self.functions.len() - 1
        })
    }

    pub fn name(&self, function: usize) -> &str {
        &self.functions[function].0
    }

    pub fn count_calls(&mut self, name: String, calls: u64) {
        let function = self.function(name);
        self.functions[function].1 += calls;
    }

    pub fn add_call(&mut self, function: usize, time: Picos, is_collective: bool) {
        let (_, calls, sum) = &mut self.functions[function];
        (*calls, *sum) = (*calls + 1, *sum + u128::from(time));
        self.collectives += u128::from(time) * u128::from(is_collective);
    }

    pub fn finish(&self, ranks: &[Rank]) -> Times {
        let mean = |sum: u128| (sum / ranks.len() as u128) as Picos;
        let entry = |(name, calls, sum): &(String, u64, u128)| {
            let (calls, time) = (*calls, mean(*sum));
            (name.clone(), FunctionTime { calls, time })
        };
        Times {
            total: ranks.iter().map(|rank| rank.clock).max().unwrap_or(0),
            work: mean(self.work),
            functions: self.functions.iter().map(entry).collect(),
            collectives: mean(self.collectives),
            set_up: mean(self.set_up),
            offloaded: self.offloaded,
        }
    }
}
