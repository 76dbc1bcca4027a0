//! Times each collective on a testbed, through the cards and through the site's MPI library. Every rank runs this.

#[allow(unsafe_code)]
mod library;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use netfold_abi::Handle;
use netfold_launch::failure::{say, usage_error};
use netfold_planning::estimate::Measurement;
use netfold_study::stats::Sample;
use netfold_wire::Collective;
use netfold_wire::calls::{self, Call, Reason};

pub use self::library::Mpi;
use self::library::Side;

const WORD: usize = size_of::<u64>();
/// A size is given fewer calls than were asked for once they have taken this long.
const MAX_TIME_PER_SIZE: Duration = Duration::from_secs(2);
/// The untimed calls before each size, in which the plugin may set a group up or widen it.
const WARM_UP: usize = 2;

pub struct Tuner<'a> {
    pub mpi: &'a Mpi,
    /// The longest vector to try.
    pub max_bytes: usize,
    pub iterations: usize,
    /// The file in which the plugin counts this rank's calls.
    pub tally: &'a Path,
}

impl Tuner<'_> {
    /// Measures on all ranks, on the first half of them, on the first quarter and so on. `host` is this rank's number in
    /// the topology. Only rank 0 gets all rows.
    pub fn run(&self, host: u32) -> Result<Vec<Measurement>> {
        let (mpi, began) = (self.mpi, Instant::now());
        let (rank, ranks) = mpi.rank_and_size(mpi.world())?;
        let mut hosts = mpi.allgather(mpi.world(), host.into())?;
        hosts.sort_unstable();
        hosts.dedup();
        if hosts.len() < ranks.max(2) {
            return Err(usage_error(format!(
                "start one rank on each of two hosts or more: this job has {ranks} on {}",
                hosts.len()
            )));
        }
        let counts = Vec::from_iter(std::iter::successors(Some(ranks), |&n| {
            (n > 2).then_some(n.div_ceil(2))
        }));
        let (mut rows, steps) = (Vec::new(), counts.len() * Collective::ALL.len());
        for (index, &hosts) in counts.iter().enumerate() {
            let comm = mpi.split(rank < hosts)?;
            for (&collective, done) in Collective::ALL.iter().zip(index * Collective::ALL.len()..) {
                if rank == 0 {
                    let left = began.elapsed().as_secs_f64() * (steps - done) as f64 / done as f64;
                    let left = (done > 0).then(|| format!(", about {left:.0} s left"));
                    let (name, left) = (collective.name(), left.unwrap_or_default());
                    say(format!(
                        "{} of {steps}: {name} on {hosts} hosts{left}",
                        done + 1
                    ));
                }
                if rank < hosts {
                    rows.extend(self.curve(comm, hosts, collective)?);
                }
            }
            mpi.free(comm)?;
        }
        Ok(rows)
    }

    /// Sizes from 8 bytes up, each four times the last, and the largest. It ends early if the cards have no room for the group.
    fn curve(
        &self,
        comm: Handle,
        hosts: usize,
        collective: Collective,
    ) -> Result<Vec<Measurement>> {
        let sizes = match collective {
            Collective::Barrier => vec![0],
            _ => {
                let largest = self.max_bytes / collective.vector(WORD, hosts) * WORD;
                let next = |&bytes: &usize| (bytes < largest).then(|| largest.min(4 * bytes));
                std::iter::successors((largest > 0).then_some(WORD), next).collect()
            }
        };
        let mut rows = Vec::new();
        for bytes in sizes {
            let before = self.fallbacks()?;
            let [offload_us, host_us] = self.times(comm, hosts, collective, bytes)?;
            let mut counts = Reason::ALL.iter().zip(before).zip(self.fallbacks()?);
            match counts.find(|((_, before), after)| after > before) {
                Some(((Reason::NoRoom, _), _)) if collective.fold() != Default::default() => break,
                Some(((reason, _), _)) => {
                    bail!(
                        "a {} was not offloaded: {}",
                        collective.name(),
                        reason.explanation()
                    )
                }
                None => {}
            }
            rows.push(Measurement {
                hosts,
                collective,
                bytes,
                offload_us,
                host_us,
            });
        }
        Ok(rows)
    }

    /// The median time of a call on each [`Side`], in µs. The sides take turns. A call starts after a Barrier, and takes as
    /// long as it does on its slowest rank.
    fn times(
        &self,
        comm: Handle,
        hosts: usize,
        collective: Collective,
        bytes: usize,
    ) -> Result<[f64; 2]> {
        let (mpi, count) = (self.mpi, bytes / WORD);
        let mut buffers = [(); 2].map(|()| vec![1; collective.message(count, hosts)]);
        let (mut times, mut total) = ([Vec::new(), Vec::new()], Duration::ZERO);
        for iteration in 0..WARM_UP + self.iterations {
            for side in [Side::Plugin, Side::Library] {
                // The offloaded Barrier also ends any run of calls, so that each is timed alone.
                mpi.collective(Side::Plugin, Collective::Barrier, comm, 0, &mut buffers)?;
                let began = Instant::now();
                mpi.collective(side, collective, comm, count, &mut buffers)?;
                let all = mpi.allgather(comm, began.elapsed().as_nanos() as u64)?;
                let slowest = all.into_iter().fold(1, u64::max);
                if iteration >= WARM_UP {
                    times[side as usize].push(slowest as f64);
                    total += Duration::from_nanos(slowest);
                }
            }
            if total > MAX_TIME_PER_SIZE {
                break;
            }
        }
        Ok(times.map(|times| Sample::new(times).median().round() / 1e3))
    }

    /// How many of this rank's calls the plugin has left to the library, for each of [`Reason::ALL`].
    fn fallbacks(&self) -> Result<Vec<u64>> {
        // The plugin makes the file at its first call.
        let bytes = if self.tally.exists() {
            std::fs::read(self.tally)?
        } else {
            Vec::new()
        };
        let counts = bytes.as_chunks::<WORD>().0;
        let count = |call, reason| {
            counts
                .get(calls::index(call, Err(reason)))
                .map_or(0, |&n| u64::from_ne_bytes(n))
        };
        let total = |&reason: &Reason| Call::ALL.iter().map(|&call| count(call, reason)).sum();
        Ok(Reason::ALL.iter().map(total).collect())
    }
}
