//! Scores how much a program's run time changes as its network gets worse.

use netfold_trace::{LinkParams, Nanos};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::Report;
use crate::report::{Plot, Table};
use crate::stats::{Sample, bootstrap};

/// One axis varies at a time, and the others stay as in `base`.
pub struct Sweep {
    pub base: LinkParams,
    pub latencies: Vec<Nanos>,
    pub bandwidths: Vec<u64>,
    pub traffic: Vec<f64>,
    pub repeats: u64,
    pub seed: u64,
}

struct Axis {
    name: &'static str,
    heading: &'static str,
    levels: Vec<LinkParams>,
    value: fn(&LinkParams) -> f64,
}

/// The sensitivity score, where `samples[0]` is the undisturbed run. The score is 0 if nothing changes, and 1 if the
/// sum of the mean and the standard deviation doubles, on average over the levels.
fn score(samples: &[Sample]) -> f64 {
    let upper = |sample: &Sample| sample.mean() + sample.deviation();
    let changes = samples[1..]
        .iter()
        .map(|sample| upper(sample) - upper(&samples[0]));
    Sample::new(changes).mean() / upper(&samples[0]).max(1e-9)
}

impl Sweep {
    fn axes(&self) -> Vec<Axis> {
        let base = self.base;
        let latency = |&latency| LinkParams { latency, ..base };
        let bandwidth = |&rate| LinkParams {
            bandwidth: Some(rate),
            ..base
        };
        let traffic = |&traffic| LinkParams { traffic, ..base };
        let mut axes = vec![
            Axis {
                name: "latency",
                heading: "Latency, µs",
                levels: self.latencies.iter().map(latency).collect(),
                value: |links| links.latency as f64 / 1e3,
            },
            Axis {
                name: "bandwidth",
                heading: "Bandwidth, Gb/s",
                levels: self.bandwidths.iter().map(bandwidth).collect(),
                value: |links| links.bandwidth.unwrap_or(0) as f64 / 1e9,
            },
            Axis {
                name: "traffic",
                heading: "Other traffic, %",
                levels: self.traffic.iter().map(traffic).collect(),
                value: |links| 100.0 * links.traffic,
            },
        ];
        axes.retain(|axis| !axis.levels.is_empty());
        axes
    }

    pub fn runs(&self) -> u64 {
        self.repeats
            * (1 + self.latencies.len() + self.bandwidths.len() + self.traffic.len()) as u64
    }

    /// Runs the sweep. `time` runs the program on a network with a seed. Each pass takes the networks in a new order,
    /// so that a change in the machine's load affects all networks alike.
    pub fn run<E>(
        &self,
        title: String,
        mut time: impl FnMut(LinkParams, u64) -> Result<Nanos, E>,
    ) -> Result<Report, E> {
        let (axes, mut rng) = (self.axes(), ChaCha8Rng::seed_from_u64(self.seed));
        let mut networks = vec![&self.base];
        networks.extend(axes.iter().flat_map(|axis| &axis.levels));
        let mut times = vec![Vec::new(); networks.len()];
        let mut order = Vec::from_iter(0..networks.len());
        for pass in 0..self.repeats {
            order.shuffle(&mut rng);
            for &index in &order {
                times[index]
                    .push(time(*networks[index], self.seed.wrapping_add(pass))? as f64 / 1e9);
            }
        }

        let mut samples = times.into_iter().map(Sample::new);
        let (undisturbed, mut report) = (samples.next(), Report::new(title));
        let mut scores = Table::new(
            "scores",
            "Sensitivity, with its 95% interval",
            &[
                ("axis", "Axis"),
                ("score", "Score"),
                ("low", "From"),
                ("high", "To"),
            ],
        );
        for axis in &axes {
            let (name, levels) = (axis.name, &axis.levels);
            let disturbed = samples.by_ref().take(levels.len());
            let samples = Vec::from_iter(undisturbed.iter().cloned().chain(disturbed));
            let [score, low, high] = bootstrap(&samples, score);
            scores.push(json!({ "axis": name, "score": score, "low": low, "high": high }));
            let mut curve = Table::new(
                name,
                &format!("Seconds by {name}. The first row is undisturbed"),
                &[
                    ("level", axis.heading),
                    ("mean", "Mean, s"),
                    ("deviation", "Deviation"),
                    ("least", "Least"),
                    ("most", "Most"),
                    ("slowdown", "Slowdown"),
                ],
            );
            for (links, sample) in std::iter::once(&self.base).chain(levels).zip(&samples) {
                curve.push(json!({
                    "level": (axis.value)(links), "mean": sample.mean(), "deviation": sample.deviation(),
                    "least": sample.quantile(0.0), "most": sample.quantile(1.0), "slowdown": sample.mean() / samples[0].mean().max(1e-9),
                }));
            }
            let plot = Plot::lines("level", "mean").with_interval("least", "most");
            curve.plots.push(plot);
            report.tables.push(curve);
        }
        let plot = Plot::bars("axis", "score").with_interval("low", "high");
        scores.plots.push(plot);
        report.tables.insert(0, scores);
        Ok(report)
    }
}
