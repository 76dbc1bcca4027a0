//! Finds the fastest algorithms and compositions for one call that all ranks enter together.
//!
//! There are too many to simulate all. A candidate is skipped if a lower bound on its time shows that
//! it cannot win. The rest are tried in order of estimated time, until a budget of messages is spent.

use std::collections::HashMap;
use std::rc::Rc;

use netfold_planning::conditions::{Conditions, Picos};

use super::switch::{self, Finish, Load};
use super::{Algorithm, Composition};
use crate::Collective::{self, Bcast, Scatter};

/// The messages that may be simulated for one list of candidates.
const BUDGET: usize = 300_000;

/// Counts simulated messages against [`BUDGET`].
#[derive(Default)]
pub struct Budget {
    pub spent: usize,
}

impl Budget {
    fn is_spent(&self) -> bool {
        self.spent >= BUDGET
    }

    pub fn allows(&self, candidate: &Candidate) -> bool {
        candidate.is_shipped || !self.is_spent()
    }
}

#[derive(Clone)]
pub struct Timing {
    pub composition: Composition,
    pub finish: Finish,
}

pub struct Candidate {
    pub composition: Composition,
    /// A lower bound on a call's time, even in a loop.
    pub bound: Picos,
    /// An MPI library ships the algorithm, so it is tried whatever the budget.
    pub is_shipped: bool,
}

/// A limit, and the plain algorithms that take less, fastest first.
type CacheEntry = (Picos, Rc<[Timing]>);

pub struct Search<'a> {
    conditions: &'a Conditions,
    ranks: usize,
    tick: &'a mut dyn FnMut(),
    /// Results of [`Self::plain_within`], by collective and bytes.
    cache: HashMap<(Collective, usize), CacheEntry>,
}

impl<'a> Search<'a> {
    pub fn new(conditions: &'a Conditions, ranks: usize, tick: &'a mut dyn FnMut()) -> Self {
        Self {
            conditions,
            ranks,
            tick,
            cache: HashMap::new(),
        }
    }

    /// Every plain algorithm at every radix whose bound is under `limit`, the likeliest winner first.
    /// Here and below, `bytes` is as in [`super::Phase`].
    pub fn candidates(&self, collective: Collective, bytes: usize, limit: Picos) -> Vec<Candidate> {
        let shipped = Algorithm::shipped(collective, self.ranks, bytes);
        let others = Algorithm::at_every_radix(collective, self.ranks, bytes);
        let others = others.iter().filter(|other| !shipped.contains(other));
        let mut candidates = Vec::new();
        for (index, &algorithm) in shipped.iter().chain(others).enumerate() {
            let composition = Composition::plain(collective, algorithm, bytes);
            let load = Load::of(self.conditions, composition.steps(self.ranks, 0), limit);
            let Some(load) = load else { continue };
            let candidate = Candidate {
                composition,
                bound: load.bound(),
                is_shipped: index < shipped.len(),
            };
            candidates.push((load.estimate(self.conditions), candidate));
        }
        candidates.sort_by_key(|&(estimate, _)| estimate);
        candidates.into_iter().map(|pair| pair.1).collect()
    }

    pub fn fastest_plain(&mut self, collective: Collective, bytes: usize) -> Timing {
        // A binomial tree or a doubling is quick to simulate, and bounds the rest.
        let algorithm = Algorithm::fallback(collective);
        let composition = Composition::plain(collective, algorithm, bytes);
        let mut best = (self.time(composition, Picos::MAX, &mut Budget::default()))
            .expect("there is no limit");
        let mut budget = Budget::default();
        for candidate in self.candidates(collective, bytes, best.finish.last) {
            let limit = best.finish.last;
            if candidate.bound < limit && budget.allows(&candidate) {
                best = (self.time(candidate.composition, limit, &mut budget)).unwrap_or(best);
            }
        }
        best
    }

    /// The fastest composition of each recipe, if it takes less than `limit`.
    /// If `nested`, a part may be a composition itself, where that beats the part's plain algorithms.
    pub fn compositions(
        &mut self,
        collective: Collective,
        bytes: usize,
        limit: Picos,
        nested: bool,
    ) -> Vec<Timing> {
        let mut found = Vec::new();
        for recipe in Composition::recipes(collective, self.ranks, bytes) {
            let mut parts = Vec::new();
            for (part, bytes) in recipe {
                let mut options = self.plain_within(part, bytes, limit).to_vec();
                options.retain(|option| option.finish.last < limit);
                if nested {
                    let least = options.first().map_or(limit, |option| option.finish.last);
                    options.splice(0..0, self.compositions(part, bytes, least, false));
                }
                parts.push(options);
            }
            let best = match &parts[..] {
                [firsts, seconds] => self.fastest_pair(firsts, seconds, limit),
                _ => parts
                    .concat()
                    .into_iter()
                    .min_by_key(|option| option.finish.last),
            };
            found.extend(best);
        }
        for timed in &mut found {
            timed.composition.collective = collective;
        }
        found
    }

    /// The plain algorithms that take less than `limit`, fastest first. A cached list may hold slower ones too.
    fn plain_within(&mut self, collective: Collective, bytes: usize, limit: Picos) -> Rc<[Timing]> {
        if let Some((searched, options)) = self.cache.get(&(collective, bytes))
            && *searched >= limit
        {
            return Rc::clone(options);
        }
        let (mut options, mut budget) = (Vec::new(), Budget::default());
        for candidate in self.candidates(collective, bytes, limit) {
            if budget.allows(&candidate) {
                options.extend(self.time(candidate.composition, limit, &mut budget));
            }
        }
        options.sort_by_key(|option| option.finish.last);
        let options = Rc::from(options);
        self.cache
            .insert((collective, bytes), (limit, Rc::clone(&options)));
        options
    }

    /// Ranks go on to the second part one by one, so a pair can take less than the sum of its parts.
    fn fastest_pair(
        &mut self,
        firsts: &[Timing],
        seconds: &[Timing],
        mut limit: Picos,
    ) -> Option<Timing> {
        let pairs = firsts
            .iter()
            .flat_map(|first| seconds.iter().map(move |second| (first, second)));
        let mut pairs = Vec::from_iter(pairs);
        pairs.sort_by_key(|(first, second)| first.finish.last + second.finish.last);
        let (mut best, mut budget) = (None, Budget::default());
        for (first, second) in pairs {
            if budget.is_spent() {
                break;
            }
            if self.may_beat(first, second, limit) {
                let composition = Composition {
                    collective: first.composition.collective,
                    phases: [&first.composition.phases[..], &second.composition.phases].concat(),
                };
                if let Some(timed) = self.time(composition, limit, &mut budget) {
                    limit = timed.finish.last;
                    best = Some(timed);
                }
            }
        }
        best
    }

    fn may_beat(&self, first: &Timing, second: &Timing, limit: Picos) -> bool {
        let start = match second.composition.collective {
            Bcast | Scatter => first.finish.root,
            _ => first.finish.first,
        };
        // A rank that comes late takes more messages in one receive call, and so may gain a little.
        let least = second.finish.last - second.finish.last / 10;
        // The last rank to finish the first part still has all its steps of the second part to take.
        let steps = second.composition.steps(self.ranks, first.finish.last_rank);
        let left = limit.saturating_sub(first.finish.last);
        start + least < limit
            && Load::of(self.conditions, steps, limit).is_some_and(|load| load.own_work() < left)
    }

    fn time(
        &mut self,
        composition: Composition,
        limit: Picos,
        budget: &mut Budget,
    ) -> Option<Timing> {
        let scripts = (0..self.ranks).map(|rank| composition.steps(self.ranks, rank));
        let finish = switch::run(self.conditions, scripts.collect(), limit, || {
            budget.spent += 1;
            (self.tick)();
        })?;
        Some(Timing {
            composition,
            finish,
        })
    }
}
