//! One experiment: the offload, the baseline and the floor.

use std::sync::Arc;
use std::time::Duration;

use netfold_controller::Chooser;
use netfold_driver::Tuning;
use netfold_network::timed::{
    self, Contention, Outcome, Overlap, Setup, Simulation, SimulatorOptions,
};
use netfold_network::{Faults, Recorder};
use netfold_planning::conditions::{Conditions, Picos, micros, serialize_micros};
use netfold_planning::estimate::floor;
use netfold_planning::{Allocator, Planner, Topology};
use netfold_wire::Op;
use netfold_wire::control::{OffloadTable, WindowWidth};
use serde::Serialize;

use crate::Collective;
use crate::Collective::{Bcast, Gather, Reduce, Scatter};
use crate::baseline::Baseline;
use crate::jobs::Jobs;
use crate::ranks::Ranks;
pub use crate::workload::Workload;

/// Every rank's buffer is in memory at once.
const MAX_BYTES: usize = 4 << 30;

#[derive(Debug, thiserror::Error)]
pub enum BenchError {
    /// The experiment cannot be run as it is described.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Simulation(#[from] timed::Error),
}

#[derive(Clone, Debug)]
pub struct Bench {
    pub topology: Arc<Topology>,
    /// The ranks run on the topology's first hosts, one on each.
    pub ranks: usize,
    pub planner: Planner,
    pub workload: Workload,
    pub conditions: Conditions,
    /// The faults apply to the offload, not to the baseline. Their seed is also the seed of the skew.
    pub faults: Faults,
    pub tuning: Tuning,
}

/// What simulates a [`Bench`], and what shares its fabric. The baseline has its network to itself.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RunOptions {
    pub simulator: SimulatorOptions,
    pub contention: Contention,
}

impl From<SimulatorOptions> for RunOptions {
    fn from(simulator: SimulatorOptions) -> Self {
        let contention = Contention::default();
        Self {
            simulator,
            contention,
        }
    }
}

/// Times are for one call, and count from a late rank's entry.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    pub collective: String,
    pub ranks: usize,
    pub bytes: usize,
    pub window: u16,
    #[serde(rename = "offload_us", serialize_with = "serialize_micros")]
    pub offload: Picos,
    #[serde(rename = "host_us", serialize_with = "serialize_micros")]
    pub host: Picos,
    pub host_algorithm: String,
    #[serde(rename = "floor_us", serialize_with = "serialize_micros")]
    pub floor: Picos,
    /// Every result of every rank equalled the CPU's.
    pub verified: bool,
    #[serde(rename = "breakdown_us")]
    pub breakdown: Breakdown,
    /// The folds of all calls, from the cards' registers.
    pub folds: u64,
    /// Summed over all calls: frames that hosts sent again, and that a stalled port dropped.
    pub resent: u64,
    pub overflowed: u64,
    /// For nonblocking calls: how much of their time computing hides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hidden: Option<OverlapRatio>,
}

/// The fraction of a call's time that is hidden, when the rank computes for as long as the call takes before it
/// waits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct OverlapRatio {
    /// Where the plugin's thread has a core of its own.
    pub spare_core: f64,
    pub one_core: f64,
}

/// The offload's time in microseconds, along the chain of causes that ends at the last rank.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Breakdown {
    /// System calls, the path between host and wire, time-outs, and the work of a skew.
    pub host: f64,
    pub wire: f64,
    pub mac: f64,
    pub card: f64,
}

impl Row {
    pub fn over_floor(&self) -> f64 {
        self.offload as f64 / self.floor as f64
    }

    /// Above 1 where the offload is faster than the baseline.
    pub fn speed_up(&self) -> f64 {
        self.host as f64 / self.offload as f64
    }
}

impl Bench {
    /// Under the reference conditions, with no faults.
    pub fn new(topology: Topology, workload: Workload) -> Self {
        Self {
            ranks: topology.hosts().len(),
            topology: topology.into(),
            planner: Planner::default(),
            workload,
            conditions: Conditions::default(),
            faults: Faults::default(),
            tuning: Tuning::default(),
        }
    }

    /// Whether [`Self::measure`] would accept this size.
    pub fn check(&self, bytes: usize) -> Result<(), BenchError> {
        self.check_jobs(bytes, 1)
    }

    /// As [`Self::check`], for so many jobs at once.
    pub fn check_jobs(&self, bytes: usize, jobs: usize) -> Result<(), BenchError> {
        let Workload {
            collectives,
            root,
            op,
            element,
            ..
        } = &self.workload;
        let (ranks, folds) = (self.ranks, collectives.iter().any(|c| c.folds()));
        let (size, pairs) = match op {
            Op::Minloc | Op::Maxloc => (2 * element.size(), " pairs"),
            _ => (element.size(), ""),
        };
        let copies_on = |ranks| {
            collectives
                .iter()
                .map(|c| c.vector(1, ranks) * ranks * jobs)
                .max()
                .unwrap_or(0)
        };
        let (copies, unit) = (copies_on(ranks), if folds { size } else { 1 });
        let on_bits = matches!(
            op,
            Op::Land | Op::Lor | Op::Lxor | Op::Band | Op::Bor | Op::Bxor
        );
        let problem = if self.workload.calls() == 0 {
            "there is no call to time".into()
        } else if ranks == 1 {
            "one rank has no one to talk to: give a topology of 2 hosts or more".into()
        } else if jobs > 1 && self.planner.schedule.is_some() && ranks < self.topology.hosts().len()
        {
            "a schedule serves only its own hosts: for several jobs, give it a member on every host"
                .into()
        } else if collectives.iter().any(|c| c.fold() != self.workload.fold()) {
            "a scan has a group of its own: time it alone".into()
        } else if *root >= ranks && *root != Workload::ROTATE {
            let last = ranks - 1;
            format!("there is no rank {root} to be the root: give 0 to {last}, or rotate")
        } else if bytes == 0 && collectives.iter().any(|&c| c != Collective::Barrier) {
            "a call of 0 bytes returns at once: give a size of 1 or more".into()
        } else if folds && on_bits && element.is_float() {
            let op = op.name();
            format!("{op} does not apply to floats: give an integer --datatype")
        } else if folds && !element.allows(*op) {
            let (op, name) = (op.name(), element.name());
            format!("the cards have no {op} of {name}: give --op sum, min or max")
        } else if !bytes.is_multiple_of(size) && folds {
            let name = element.name();
            format!("{bytes} bytes is no whole number of {name}{pairs}: give a multiple of {size}")
        } else if bytes > 0 && unit * copies > MAX_BYTES {
            let most = (1..ranks)
                .take_while(|&ranks| bytes.saturating_mul(copies_on(ranks)) <= MAX_BYTES)
                .count();
            format!(
                "the ranks' buffers may take 4 GiB in all, which no size fits on {ranks} ranks: this one fits on {most}"
            )
        } else if bytes.saturating_mul(copies) > MAX_BYTES {
            let most = MAX_BYTES / copies / unit * unit;
            format!("the ranks' buffers may take 4 GiB in all: give at most {most} bytes")
        } else {
            return Ok(());
        };
        Err(BenchError::Invalid(problem))
    }

    /// The table that the controller would give a program's group, by which calls are offloaded by default.
    pub fn table(&self) -> Result<OffloadTable, BenchError> {
        let (topology, fold) = (&*self.topology, self.workload.fold());
        let no_room = |cause: String| BenchError::Simulation(timed::Error::NoRoom(cause));
        let plan = self.planner.plan_alone(topology, self.ranks, fold);
        let plan = plan.map_err(|cause| no_room(cause.to_string()))?;
        let widest = plan.estimate().window(Duration::ZERO);
        let placement =
            Allocator::new(topology).allocate_up_to(&plan.schedule, 0, WindowWidth::Wide, widest);
        let placement =
            placement.map_err(|shortage| no_room(format!("too few {}", shortage.lacking)))?;
        Ok(Chooser::default().table(topology, &plan, fold, placement.window))
    }

    /// Whether `table` offloads every call of the workload at this size.
    pub fn is_chosen(&self, table: &OffloadTable, bytes: usize) -> bool {
        let mut collectives = self.workload.collectives.iter();
        let has_root = |c: &Collective| matches!(c, Bcast | Scatter | Reduce | Gather);
        let series = self.workload.calls() * usize::from(collectives.clone().all(has_root));
        collectives.all(|&c| table.offloads(c, c.vector(bytes, self.ranks), series))
    }

    /// Runs the offload alone, and says whether every result was right. `progress` is called
    /// often, with the simulated time once the run has begun.
    pub fn offload(
        &self,
        bytes: usize,
        progress: impl FnMut(Option<Picos>),
    ) -> Result<(Outcome, bool), BenchError> {
        let (options, recorder) = (RunOptions::default(), &Recorder::default());
        self.simulate(bytes, options, Overlap::default(), recorder, progress)
    }

    /// As [`Self::offload`], with every option. `overlap` applies only to a nonblocking workload.
    pub(crate) fn simulate(
        &self,
        bytes: usize,
        options: RunOptions,
        overlap: Overlap,
        recorder: &Recorder,
        mut progress: impl FnMut(Option<Picos>),
    ) -> Result<(Outcome, bool), BenchError> {
        let RunOptions {
            simulator,
            contention,
        } = options;
        self.check_jobs(bytes, contention.jobs)?;
        let (workload, mut program) = (&self.workload, Jobs::default());
        for job in 0..contention.jobs as u64 {
            let seed = self.faults.seed.wrapping_add(job << 32);
            let mut ranks = Ranks::new(workload, self.ranks, bytes, seed);
            ranks.overlap = workload.nonblocking.then_some(overlap);
            program.add(vec![ranks], self.ranks);
        }
        let setup = Setup {
            topology: &self.topology,
            members: self.ranks,
            planner: &self.planner,
            fold: workload.fold(),
            conditions: self.conditions,
            faults: self.faults,
            tuning: self.tuning,
        };
        let mut simulation =
            Simulation::with_contention(setup, simulator, contention, recorder, || progress(None))?;
        simulation.until_settled = workload.calls() > 1;
        let mut outcome = simulation.run(&mut program, |now| progress(Some(now)))?;
        outcome.time -= workload.late * workload.calls() as u64;
        Ok((outcome, program.verified()))
    }

    /// Runs the offload, and then the baseline.
    pub fn measure(
        &self,
        bytes: usize,
        progress: impl FnMut(Option<Picos>),
    ) -> Result<Row, BenchError> {
        self.measure_with(bytes, RunOptions::default(), &Recorder::default(), progress)
    }

    /// As [`Self::measure`], with every option. `recorder` gets the run that gives [`Row::offload`].
    pub fn measure_with(
        &self,
        bytes: usize,
        options: impl Into<RunOptions>,
        recorder: &Recorder,
        mut progress: impl FnMut(Option<Picos>),
    ) -> Result<Row, BenchError> {
        let options = options.into();
        let mut simulate = |overlap, recorder: &Recorder| {
            self.simulate(bytes, options, overlap, recorder, &mut progress)
        };
        let (outcome, mut verified) = simulate(Overlap::default(), recorder)?;
        let (workload, conditions) = (
            &self.workload,
            &self.topology.host_conditions(&self.conditions, self.ranks),
        );
        let (ranks, calls) = (self.ranks, workload.calls() as u64);
        let mut overlap_ratio = |spare_core| {
            let overlap = Overlap {
                compute: outcome.time / calls,
                spare_core,
            };
            let (overlapped, correct) = simulate(overlap, &Recorder::default())?;
            verified &= correct;
            let ratio = (2.0 - overlapped.time as f64 / outcome.time as f64).clamp(0.0, 1.0);
            Ok::<_, BenchError>((ratio * 1000.0).round() / 1000.0)
        };
        let hidden = match workload.nonblocking {
            true => Some(OverlapRatio {
                spare_core: overlap_ratio(true)?,
                one_core: overlap_ratio(false)?,
            }),
            false => None,
        };
        let baseline = Baseline {
            conditions,
            workload,
            ranks,
            bytes,
            seed: self.faults.seed,
        };
        let (host, algorithms) = baseline.best(|| progress(None));

        let (cards, collectives) = (self.topology.nodes_across(ranks), &workload.collectives);
        let floors = collectives
            .iter()
            .map(|c| floor(conditions, cards, c.message(bytes, ranks)));
        let timed::LatencyBreakdown { wire, mac, card } = outcome.journey;
        Ok(Row {
            collective: workload.name(),
            ranks,
            bytes,
            offload: outcome.time / calls,
            host: host / calls - workload.late,
            window: outcome.window,
            host_algorithm: Vec::from_iter(algorithms.iter().map(ToString::to_string)).join(" + "),
            floor: floors.sum::<Picos>() / collectives.len() as u64,
            verified,
            breakdown: Breakdown {
                host: micros(outcome.time.saturating_sub(wire + mac + card) / calls),
                wire: micros(wire / calls),
                mac: micros(mac / calls),
                card: micros(card / calls),
            },
            folds: outcome.folds,
            resent: outcome.resent,
            overflowed: outcome.overflowed,
            hidden,
        })
    }
}
