//! The baseline's best algorithm for each collective that falls back.

use netfold_planning::conditions::{Conditions, Picos};
use rustc_hash::FxHashMap;

use crate::Collective;
use crate::baseline::{Baseline, Composition};
use crate::bench::Workload;

/// Sizes are searched in this many steps to the octave, and no larger size than this is.
const STEPS_PER_OCTAVE: f64 = 4.0;
const MAX_SEARCHED: usize = 4 << 20;
/// How many calls stand for a tight loop in the search.
const LOOP_CALLS: usize = 32;

/// What a call follows. The best algorithm for a loop is often not that for one call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Rhythm {
    Alone,
    Loop,
    LoopOfChangingRoots,
}

/// The size that was searched, and the best way to do a call of that size with its time.
type Best = (usize, Composition, Picos);

/// Searches are slow, so one serves all calls of about its size. The conditions must not change.
#[derive(Default)]
pub struct AlgorithmCache(FxHashMap<(Collective, usize, u32, Rhythm), Best>);

impl AlgorithmCache {
    /// The algorithm for `bytes`, as from [`Collective::message`], and roughly its time.
    pub(super) fn best(
        &mut self,
        conditions: &Conditions,
        collective: Collective,
        [ranks, bytes]: [usize; 2],
        rhythm: Rhythm,
    ) -> (Composition, Picos) {
        let blocks = collective.message(1, ranks).max(1);
        let size = bytes.min(MAX_SEARCHED).div_ceil(blocks);
        let step = (STEPS_PER_OCTAVE * (size as f64).log2()) as u32;
        let search = || {
            let workload = &Workload {
                repeats: if rhythm == Rhythm::Alone {
                    1
                } else {
                    LOOP_CALLS
                },
                root: Workload::ROTATE * usize::from(rhythm == Rhythm::LoopOfChangingRoots),
                ..Workload::once(collective)
            };
            let baseline = Baseline {
                conditions,
                workload,
                ranks,
                bytes: size,
                seed: 0,
            };
            let (time, mut compositions) = baseline.best(|| {});
            (size * blocks, compositions.remove(0), time)
        };
        let known = self.0.entry((collective, ranks, step, rhythm));
        let (searched, mut composition, time) = known.or_insert_with(search).clone();
        // A phase has the call's bytes, or as many for each rank.
        for phase in &mut composition.phases {
            phase.bytes = phase.bytes / searched.max(1) * bytes;
        }
        (composition, time)
    }
}
