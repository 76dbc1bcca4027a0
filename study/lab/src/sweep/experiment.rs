//! One row of a sweep, before it is measured.

use netfold_network::{Recorder, timed};
use netfold_planning::conditions::{Picos, micros};
use netfold_planning::estimate::frames;
use netfold_study::sweep::Row;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::BenchError;
use crate::bench::{Bench, RunOptions, Workload};

pub struct Experiment {
    pub bench: Bench,
    pub options: RunOptions,
    pub bytes: usize,
    /// The topology's name or path.
    pub topology: String,
    /// An algorithm's name or a schedule's path.
    pub algorithm: String,
    /// See [`RowStore::fingerprint`](netfold_study::sweep::RowStore::fingerprint).
    pub fingerprint: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// A [`crate::Row`], and under `chosen` what a program would get by default: `offload` or `host`.
    Measured(Row),
    /// The groups do not fit the cards, for this reason.
    Unfit(String),
}

fn object(value: Value) -> Row {
    match value {
        Value::Object(fields) => fields,
        _ => unreachable!("it was made as an object"),
    }
}

impl Experiment {
    pub fn conditions(&self) -> Row {
        let mut conditions = object(json!(self.bench.conditions));
        let driver_cost = micros(self.options.simulator.driver_cost);
        conditions.insert("driver_cost_us".into(), driver_cost.into());
        conditions
    }

    pub fn faults(&self) -> Row {
        let faults = &self.bench.faults;
        object(json!({
            "loss": faults.loss, "duplicate": faults.duplicate, "reorder": faults.reorder, "corrupt": faults.corrupt,
        }))
    }

    /// Each of [`SETTINGS`](netfold_study::sweep::SETTINGS), and under `auto` whether the planner chose the algorithm.
    pub fn settings(&self) -> Row {
        let Bench {
            workload,
            planner,
            tuning,
            ..
        } = &self.bench;
        let root = match workload.root {
            Workload::ROTATE => json!("rotate"),
            rank => json!(rank),
        };
        let mut settings = object(json!({
            "collective": workload.name(), "bytes": self.bytes, "ranks": self.bench.ranks, "topology": self.topology,
            "algorithm": self.algorithm, "auto": planner.algorithm.is_none() && planner.schedule.is_none(),
            "multicast": planner.multicast, "engine": self.options.simulator.engine.name(),
            "traffic": self.options.contention.traffic, "jobs": self.options.contention.jobs,
            "loop": workload.repeats, "skew_us": micros(workload.skew), "late_us": micros(workload.late), "root": root,
            "op": workload.op.name(), "datatype": workload.element.name(),
            "join_ahead": tuning.join_ahead, "payload": tuning.payload, "seed": self.bench.faults.seed,
        }));
        settings.extend(self.conditions().into_iter().chain(self.faults()));
        settings
    }

    /// Roughly proportional to the time that measuring takes.
    pub fn weight(&self) -> f64 {
        /// What setting a host's card up and timing the baseline take, in frames.
        const SET_UP: f64 = 20.0;
        let Bench {
            workload, ranks, ..
        } = &self.bench;
        let rounds = workload
            .collectives
            .iter()
            .map(|c| frames(c.vector(self.bytes, *ranks)));
        let rounds =
            (rounds.sum::<usize>() * workload.repeats * self.options.contention.jobs) as f64;
        *ranks as f64 * (SET_UP + rounds)
    }

    pub(super) fn measure(
        &self,
        recorder: &Recorder,
        progress: impl FnMut(Option<Picos>),
    ) -> Result<Outcome, BenchError> {
        let (bench, bytes) = (&self.bench, self.bytes);
        let mut row = match bench.measure_with(bytes, self.options, recorder, progress) {
            Err(BenchError::Simulation(timed::Error::NoRoom(cause))) => {
                return Ok(Outcome::Unfit(cause));
            }
            other => object(json!(other?)),
        };
        let is_offloaded = bench.is_chosen(&bench.table()?, bytes);
        row.insert(
            "chosen".into(),
            (if is_offloaded { "offload" } else { "host" }).into(),
        );
        Ok(Outcome::Measured(row))
    }
}
