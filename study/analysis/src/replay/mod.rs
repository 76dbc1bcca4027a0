//! Runs a program's events on a virtual parallel machine.
//!
//! Each rank has a clock, and runs until it needs a message or a collective that another has yet to
//! start. A send never waits for its receive, so the order in which ranks run changes no time.

mod rank;
mod world;

use netfold_trace::Nanos;

use self::rank::{Rank, StopReason};
use self::world::World;
use crate::{Network, Program, Report, StudyError};

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// The time until the last rank ends.
    pub time: Nanos,
    /// The time in computing, in messages and in collectives, each as a mean over the ranks.
    pub work: Nanos,
    pub messages: Nanos,
    pub collectives: Nanos,
    /// All calls and the offloaded calls, each summed over the ranks.
    pub calls: u64,
    pub offloaded: u64,
    /// The ranks whose traces are cut short.
    pub cut: Vec<u32>,
    /// The most messages and collectives that were in flight, and so in memory, at once.
    pub most_kept: usize,
    has_synchronous_sends: bool,
}

impl Outcome {
    pub fn note_synchronous_sends(&mut self) {
        self.has_synchronous_sends = true;
    }

    pub fn warn(&self, program: &Program, report: &mut Report) {
        report.warn(program.truncation_warning(&self.cut));
        report.warn(self.has_synchronous_sends.then(|| {
            "the program has synchronous sends, which a replay does not hold until their receives are posted: it may run for longer".into()
        }));
    }
}

pub fn replay(
    program: &Program,
    network: &mut dyn Network,
    seed: u64,
) -> Result<Outcome, StudyError> {
    let mut world = World::new(network, program.ranks, seed)?;
    let events = (0..program.ranks).map(|number| program.events(number, seed));
    let mut events = events.collect::<Result<Vec<_>, _>>()?;
    let mut ranks = Vec::from_iter((0..program.ranks).map(Rank::new));
    let mut outcome = Outcome::default();
    while let Some(number) = world.next_rank() {
        let index = number as usize;
        match ranks[index].run(&mut events[index], &mut world)? {
            StopReason::Ahead => world.pause(number),
            StopReason::Truncated => outcome.cut.push(number),
            StopReason::Blocked | StopReason::Ended => {}
        }
    }
    outcome.cut.sort_unstable();
    if outcome.cut.is_empty()
        && let Some(stuck) = ranks.iter().find_map(Rank::blocked_on)
    {
        let cause =
            "its ranks may have threads that call MPI at once, or use calls that are not traced";
        let message = format!("{stuck}, which never comes: {cause}");
        return Err(StudyError::at(&program.path, message));
    }
    let mean = |part: fn(&Rank) -> Nanos| {
        (ranks.iter().map(|rank| part(rank) as f64).sum::<f64>() / ranks.len() as f64) as Nanos
    };
    Ok(Outcome {
        time: ranks.iter().map(|rank| rank.now).max().unwrap_or(0),
        work: mean(|rank| rank.work),
        messages: mean(|rank| rank.now - rank.work - rank.in_collectives),
        collectives: mean(|rank| rank.in_collectives),
        calls: ranks.iter().map(|rank| rank.calls).sum(),
        offloaded: ranks.iter().map(|rank| rank.offloaded).sum(),
        most_kept: world.max_in_flight,
        has_synchronous_sends: ranks.iter().any(|rank| rank.has_synchronous_sends),
        ..outcome
    })
}
