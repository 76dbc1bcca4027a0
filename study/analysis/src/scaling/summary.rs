//! What a mean rank of one trace does.

use std::collections::BTreeMap;

use netfold_trace::Event;
use netfold_wire::frame::MAX_PAYLOAD;

use crate::{Program, StudyError};

/// The ranks' work is compared between this many collectives at most.
const MAX_INTERVALS: usize = 1 << 20;

/// Calls or messages of one kind, for a mean rank.
#[derive(Clone, Copy, Default)]
pub struct Volume {
    pub count: f64,
    pub bytes: f64,
}

impl Volume {
    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.bytes += other.bytes;
    }

    pub fn mean_size(self) -> f64 {
        self.bytes / self.count
    }
}

#[derive(Default)]
pub struct Summary {
    pub ranks: u32,
    /// In nanoseconds.
    pub work: f64,
    pub messages: Volume,
    /// The runs of sends with no receive between them. Each takes a latency, however many messages it has.
    pub exchanges: f64,
    /// By the collective's name, and whether the call is larger than a frame.
    pub collectives: BTreeMap<(&'static str, bool), Volume>,
    /// The collective calls that are not on all ranks, or that the cards cannot do.
    pub unlike_the_model: f64,
    /// For each interval between two collectives of all ranks, the mean of the ranks' work and of its square.
    intervals: Vec<[f64; 2]>,
}

impl Summary {
    pub fn new(program: &Program) -> Result<Self, StudyError> {
        let mut summary = Self {
            ranks: program.ranks,
            ..Self::default()
        };
        for rank in 0..program.ranks {
            summary.add_rank(program, rank)?;
        }
        Ok(summary)
    }

    fn add_rank(&mut self, program: &Program, rank: u32) -> Result<(), StudyError> {
        let share = 1.0 / f64::from(self.ranks);
        let one = |bytes: u64| Volume {
            count: share,
            bytes: share * bytes as f64,
        };
        let (mut is_sending, mut interval, mut since, mut has_ended) = (false, 0, 0.0, false);
        for event in program.events(rank, 0)? {
            match event? {
                Event::Call { work, .. } => {
                    self.work += share * work as f64;
                    since += work as f64;
                }
                Event::Send { message, .. } if message.peer != rank => {
                    self.messages.add(one(message.bytes));
                    self.exchanges += if is_sending { 0.0 } else { share };
                    is_sending = true;
                }
                Event::Receive(_) => is_sending = false,
                Event::Collective { meeting: call, .. } if call.ranks > 1 => {
                    let kind = (call.collective.name(), call.bytes > MAX_PAYLOAD as u64);
                    self.collectives
                        .entry(kind)
                        .or_default()
                        .add(one(call.bytes));
                    if call.ranks < self.ranks || !call.offloadable {
                        self.unlike_the_model += share;
                    }
                    if call.ranks == self.ranks && interval < MAX_INTERVALS {
                        self.intervals
                            .resize(self.intervals.len().max(interval + 1), [0.0; 2]);
                        let [mean, square] = &mut self.intervals[interval];
                        (*mean, *square) = (*mean + share * since, *square + share * since * since);
                        (interval, since) = (interval + 1, 0.0);
                    }
                }
                Event::End => has_ended = true,
                _ => {}
            }
        }
        match has_ended {
            true => Ok(()),
            false => Err(StudyError::at(
                &program.path,
                format!("it is cut short on rank {rank}: give traces of whole runs"),
            )),
        }
    }

    /// The spread of each of `steps` equal steps of work that makes ranks differ as much at collectives as they do here.
    pub fn spread(&self, steps: f64) -> f64 {
        let deviations = self
            .intervals
            .iter()
            .map(|[mean, square]| (square - mean * mean).max(0.0).sqrt());
        let work: f64 = self.intervals.iter().map(|interval| interval[0]).sum();
        match work > 0.0 {
            true => {
                deviations.sum::<f64>() / work
                    * (steps / self.intervals.len() as f64).max(1.0).sqrt()
            }
            false => 0.0,
        }
    }
}
