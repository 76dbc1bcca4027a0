//! The programs of all the jobs on one network.

use netfold_driver::Call;
use netfold_network::timed::{Overlap, Program};
use netfold_planning::conditions::Picos;

use crate::ranks::Ranks;

/// Where a rank is.
struct Place {
    job: usize,
    member: usize,
    phase: usize,
}

/// Ranks are numbered as the network numbers them.
#[derive(Default)]
pub struct Jobs {
    /// Each job's phases.
    jobs: Vec<Vec<Ranks>>,
    ranks: Vec<Place>,
    /// The first job, member and phase with a wrong result.
    pub wrong: Option<[usize; 3]>,
}

impl Jobs {
    pub fn add(&mut self, phases: Vec<Ranks>, members: usize) {
        let (job, phase) = (self.jobs.len(), 0);
        self.ranks
            .extend((0..members).map(|member| Place { job, member, phase }));
        self.jobs.push(phases);
    }

    pub fn count(&self) -> usize {
        self.jobs.len()
    }

    /// The calls from which every rank of their job has returned.
    pub fn finished(&self) -> usize {
        self.jobs.iter().flatten().map(Ranks::finished).sum()
    }
}

impl Program for Jobs {
    fn prepare(&mut self, rank: usize) -> Option<Picos> {
        let place = &mut self.ranks[rank];
        loop {
            if let Some(work) = self.jobs[place.job]
                .get_mut(place.phase)?
                .prepare(place.member)
            {
                return Some(work);
            }
            place.phase += 1;
        }
    }

    fn call(&mut self, rank: usize) -> Call<'_> {
        let Place { job, member, phase } = self.ranks[rank];
        self.jobs[job][phase].call(member)
    }

    fn finish(&mut self, rank: usize) {
        let Place { job, member, phase } = self.ranks[rank];
        self.jobs[job][phase].finish(member);
        if self.jobs[job][phase].has_erred() {
            self.wrong.get_or_insert([job, member, phase]);
        }
    }

    fn overlap(&self) -> Option<Overlap> {
        None
    }
}
