//! The programs of all the jobs on one network.

use netfold_driver::Call;
use netfold_network::timed::{Overlap, Program};
use netfold_planning::conditions::Picos;

use crate::ranks::Ranks;

/// A rank's job, its member number in the job, and its current phase.
struct JobRank {
    job: usize,
    member: usize,
    phase: usize,
}

/// Runs several jobs as one [`Program`]. Ranks have the network's numbering.
#[derive(Default)]
pub struct Jobs {
    /// Each job's phases.
    jobs: Vec<Vec<Ranks>>,
    ranks: Vec<JobRank>,
    /// The first job, member and phase with a wrong result.
    pub wrong: Option<[usize; 3]>,
}

impl Jobs {
    pub fn add(&mut self, phases: Vec<Ranks>, members: usize) {
        let (job, phase) = (self.jobs.len(), 0);
        self.ranks
            .extend((0..members).map(|member| JobRank { job, member, phase }));
        self.jobs.push(phases);
    }

    pub fn count(&self) -> usize {
        self.jobs.len()
    }

    /// Whether every rank of every job has finished every call, with the right result.
    pub fn verified(&self) -> bool {
        self.jobs.iter().flatten().all(Ranks::verified)
    }

    /// The number of calls from which every rank of their job has returned.
    pub fn finished(&self) -> usize {
        self.jobs.iter().flatten().map(Ranks::finished).sum()
    }
}

impl Program for Jobs {
    fn prepare(&mut self, rank: usize) -> Option<Picos> {
        let state = &mut self.ranks[rank];
        loop {
            let phase = self.jobs[state.job].get_mut(state.phase)?;
            if let Some(work) = phase.prepare(state.member) {
                return Some(work);
            }
            state.phase += 1;
        }
    }

    fn call(&mut self, rank: usize) -> Call<'_> {
        let JobRank { job, member, phase } = self.ranks[rank];
        self.jobs[job][phase].call(member)
    }

    fn finish(&mut self, rank: usize) {
        let JobRank { job, member, phase } = self.ranks[rank];
        self.jobs[job][phase].finish(member);
        if self.jobs[job][phase].has_wrong_result() {
            self.wrong.get_or_insert([job, member, phase]);
        }
    }

    fn overlap(&self) -> Option<Overlap> {
        self.jobs.first()?.first()?.overlap
    }
}
