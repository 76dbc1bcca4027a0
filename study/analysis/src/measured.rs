//! A network model made of the distributions that `netfold-mpibench` measured.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use netfold_trace::{CollectiveCall, LinkParams, Nanos};
use serde::Deserialize;

use crate::stats::{Distribution, interpolate};
use crate::{CollectiveCost, MessageCost, Network, Report, StudyError};

const LATENCY_CALL: &str = "latency";

#[derive(Deserialize)]
struct Row {
    call: String,
    ranks: u32,
    bytes: u64,
    quantiles_us: Distribution,
}

/// The distribution of times at each message size.
type Curve = BTreeMap<u64, Distribution>;

/// The time at quantile `level`, interpolated linearly between sizes and extrapolated past the largest.
fn time(curve: &Curve, bytes: u64, level: f64) -> Nanos {
    let point = |(&bytes, times): (&u64, &Distribution), level| (bytes as f64, times.at(level));
    let below = curve.range(..bytes).next_back();
    let micros = match (below, curve.range(bytes..).next()) {
        (Some(below), Some(above)) => {
            interpolate(point(below, level), point(above, level), bytes as f64)
        }
        (Some(last), None) => {
            let before = curve
                .iter()
                .nth_back(1)
                .map_or((0.0, 0.0), |known| point(known, 0.5));
            let further = interpolate(before, point(last, 0.5), bytes as f64) - last.1.at(0.5);
            last.1.at(level) + further.max(0.0)
        }
        (None, first) => first.map_or(0.0, |first| first.1.at(level)),
    };
    (1e3 * micros) as Nanos
}

pub struct Measured {
    path: PathBuf,
    messages: Curve,
    /// The curves by collective name, then by number of ranks.
    collectives: BTreeMap<String, BTreeMap<u32, Curve>>,
}

impl Measured {
    pub fn read(path: &Path) -> Result<Self, StudyError> {
        let mut calls = BTreeMap::<String, BTreeMap<u32, Curve>>::new();
        let mut tables = Report::read(path)?.tables;
        tables.retain(|table| table.name == "calls");
        for row in tables.into_iter().flat_map(|table| table.rows) {
            let row: Row = serde_json::from_value(row.into()).map_err(|cause| {
                StudyError::at(path, format!("netfold-mpibench did not write it: {cause}"))
            })?;
            let curves = calls.entry(row.call).or_default();
            let curve = curves.entry(row.ranks).or_default();
            curve.insert(row.bytes, row.quantiles_us);
        }
        let mut latencies = calls.remove(LATENCY_CALL).unwrap_or_default();
        let Some((_, messages)) = latencies.pop_last().filter(|(_, curve)| curve.len() > 1) else {
            let cause = "it needs the `latency` rows of netfold-mpibench, at two sizes or more";
            return Err(StudyError::at(path, cause));
        };
        Ok(Self {
            path: path.into(),
            messages,
            collectives: calls,
        })
    }

    /// The closest latency and bandwidth model, fitted to the medians of the smallest and the largest message.
    pub fn links(&self) -> LinkParams {
        let largest = self.messages.keys().next_back().copied().unwrap_or(0);
        let latency = time(&self.messages, 0, 0.5);
        let busy = time(&self.messages, largest, 0.5).saturating_sub(latency);
        LinkParams {
            latency,
            bandwidth: (busy > 0).then(|| (8e9 * largest as f64 / busy as f64).max(1.0) as u64),
            traffic: 0.0,
        }
    }
}

impl Network for Measured {
    fn message(&mut self, bytes: u64, random: f64) -> Result<MessageCost, StudyError> {
        let [whole, median, least] =
            [(bytes, random), (bytes, 0.5), (0, 0.5)].map(|(b, s)| time(&self.messages, b, s));
        let busy = median.saturating_sub(least).min(whole);
        Ok(MessageCost {
            overhead: 0,
            busy,
            delay: whole - busy,
        })
    }

    /// For a number of ranks that was not measured, the time is scaled as it would be on [`Self::links`].
    fn collective(
        &mut self,
        call: &CollectiveCall,
        _: bool,
        random: f64,
    ) -> Result<CollectiveCost, StudyError> {
        let name = call.collective.name();
        let curves = self.collectives.get(name).into_iter().flatten();
        let nearest = curves.min_by_key(|(ranks, _)| ranks.abs_diff(call.ranks));
        let Some((&ranks, curve)) = nearest else {
            let cause =
                format!("the program calls {name}, and this has no times for it: measure that too");
            return Err(StudyError::at(&self.path, cause));
        };
        let mut links = self.links();
        let mut modelled = |ranks| {
            let call = CollectiveCall { ranks, ..*call };
            Network::collective(&mut links, &call, false, random)
        };
        let (wanted, known) = (modelled(call.ranks)?, modelled(ranks.max(2))?);
        let time = (time(curve, call.bytes, random) as f64 * (wanted.time + 1) as f64
            / (known.time + 1) as f64) as Nanos;
        Ok(CollectiveCost {
            time,
            busy: wanted.busy.min(time),
            ..wanted
        })
    }
}
