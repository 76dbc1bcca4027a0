//! One collective done as a sequence of other collectives, such as an Allreduce as a Reduce_scatter and an Allgather.

use std::fmt;

use super::{Algorithm, RankPosition, Step};
use crate::Collective::{self, *};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Phase {
    pub collective: Collective,
    pub algorithm: Algorithm,
    /// The most that one rank gives or takes: all blocks, in a collective of blocks.
    pub bytes: usize,
}

/// A way to do one call. A plain algorithm is a composition of one phase.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Composition {
    pub collective: Collective,
    pub phases: Vec<Phase>,
}

impl Composition {
    /// `bytes` is as in [`Phase`].
    pub fn plain(collective: Collective, algorithm: Algorithm, bytes: usize) -> Self {
        let phases = vec![Phase {
            collective,
            algorithm,
            bytes,
        }];
        Self { collective, phases }
    }

    /// The collectives that do the job of `collective` when called in turn, each with its bytes.
    /// Arithmetic is free, so a rank that has gathered all inputs has any fold of them too.
    pub fn recipes(
        collective: Collective,
        ranks: usize,
        bytes: usize,
    ) -> Vec<Vec<(Collective, usize)>> {
        let all = bytes.saturating_mul(ranks);
        let pair = |first, second| vec![(first, bytes), (second, bytes)];
        let mut recipes = match collective {
            Barrier => vec![pair(Reduce, Bcast)],
            Bcast => vec![pair(Scatter, Allgather)],
            Reduce => vec![pair(ReduceScatter, Gather), vec![(Gather, all)]],
            Allreduce => vec![
                pair(ReduceScatter, Allgather),
                pair(Reduce, Bcast),
                vec![(Allgather, all)],
            ],
            // A Gather is also a Reduce of vectors that are padded with zeros.
            Gather => vec![vec![(Allgather, bytes)], vec![(Reduce, bytes)]],
            Scatter => vec![vec![(Bcast, bytes)]],
            Allgather => vec![pair(Gather, Bcast)],
            ReduceScatter => vec![
                pair(Reduce, Scatter),
                vec![(Alltoall, bytes)],
                vec![(Allreduce, bytes)],
            ],
            Alltoall | Scan | Exscan => {
                vec![vec![(Gather, all), (Scatter, all)], vec![(Allgather, all)]]
            }
        };
        // As in the libraries, a message is not cut into blocks that would be empty.
        recipes.retain(|parts| {
            parts
                .iter()
                .all(|&(part, bytes)| !part.has_blocks() || bytes >= ranks)
        });
        recipes
    }

    /// The steps of `rank`, which is counted from the root.
    pub fn steps(&self, ranks: usize, rank: usize) -> impl Iterator<Item = Step> {
        self.phases.iter().flat_map(move |phase| {
            let bytes = phase.bytes;
            phase
                .algorithm
                .steps(phase.collective, RankPosition { ranks, rank, bytes })
        })
    }
}

impl fmt::Display for Composition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = |phase: &Phase| match phase.collective == self.collective {
            true => phase.algorithm.to_string(),
            false => format!("{} by {}", phase.collective.name(), phase.algorithm),
        };
        f.write_str(&Vec::from_iter(self.phases.iter().map(name)).join(", then "))
    }
}
