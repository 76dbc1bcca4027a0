//! A network that is known by the distributions that `netfold-mpibench` measured on it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use netfold_trace::{CollectiveCall, DataFlow, LinkParams, Nanos};
use serde::Deserialize;

use crate::stats::{Distribution, between};
use crate::{CollectiveCost, MessageCost, Network, Report, StudyError};

const MESSAGES: &str = "latency";

#[derive(Deserialize)]
struct Row {
    call: String,
    ranks: u32,
    bytes: u64,
    quantiles_us: Distribution,
}

/// By size.
type Curve = BTreeMap<u64, Distribution>;

/// Linear in the size, and past the largest too.
fn time(curve: &Curve, bytes: u64, share: f64) -> Nanos {
    let point = |(&bytes, times): (&u64, &Distribution), share| (bytes as f64, times.at(share));
    let micros = match (
        curve.range(..bytes).next_back(),
        curve.range(bytes..).next(),
    ) {
        (Some(below), Some(above)) => {
            between(point(below, share), point(above, share), bytes as f64)
        }
        (Some(last), None) => {
            let before = curve
                .iter()
                .nth_back(1)
                .map_or((0.0, 0.0), |known| point(known, 0.5));
            let further = between(before, point(last, 0.5), bytes as f64) - last.1.at(0.5);
            last.1.at(share) + further.max(0.0)
        }
        (None, first) => first.map_or(0.0, |first| first.1.at(share)),
    };
    (1e3 * micros) as Nanos
}

pub struct Measured {
    path: PathBuf,
    messages: Curve,
    /// By name and ranks.
    collectives: BTreeMap<String, BTreeMap<u32, Curve>>,
}

impl Measured {
    pub fn read(path: &Path) -> Result<Self, StudyError> {
        let mut calls = BTreeMap::<String, BTreeMap<u32, Curve>>::new();
        let tables = Report::read(path)?
            .tables
            .into_iter()
            .filter(|table| table.name == "calls");
        for row in tables.flat_map(|table| table.rows) {
            let row: Row = serde_json::from_value(row.into()).map_err(|cause| {
                StudyError::at(path, format!("netfold-mpibench did not write it: {cause}"))
            })?;
            calls
                .entry(row.call)
                .or_default()
                .entry(row.ranks)
                .or_default()
                .insert(row.bytes, row.quantiles_us);
        }
        let messages = calls
            .remove(MESSAGES)
            .and_then(|mut curves| curves.pop_last())
            .map(|last| last.1);
        let messages = messages.filter(|curve| curve.len() > 1).ok_or_else(|| {
            StudyError::at(
                path,
                "it needs the `latency` rows of netfold-mpibench, at two sizes or more",
            )
        })?;
        Ok(Self {
            path: path.into(),
            messages,
            collectives: calls,
        })
    }

    /// The nearest such network, by the medians of the smallest message and the largest.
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
    fn message(&mut self, bytes: u64, draw: f64) -> Result<MessageCost, StudyError> {
        let [whole, median, least] =
            [(bytes, draw), (bytes, 0.5), (0, 0.5)].map(|(b, s)| time(&self.messages, b, s));
        let busy = median.saturating_sub(least).min(whole);
        Ok(MessageCost {
            overhead: 0,
            busy,
            delay: whole - busy,
        })
    }

    /// Another number of ranks than was measured scales the time as it would on [`Self::links`].
    fn collective(
        &mut self,
        meeting: &CollectiveCall,
        _: bool,
        draw: f64,
    ) -> Result<CollectiveCost, StudyError> {
        let name = meeting.collective.name();
        let curves = self.collectives.get(name).into_iter().flatten();
        let (&ranks, curve) = curves
            .min_by_key(|(ranks, _)| ranks.abs_diff(meeting.ranks))
            .ok_or_else(|| {
                StudyError::at(
                    &self.path,
                    format!(
                        "the program calls {name}, and this has no times for it: measure that too"
                    ),
                )
            })?;
        let mut links = self.links();
        let mut modelled = |ranks| {
            Network::collective(
                &mut links,
                &CollectiveCall { ranks, ..*meeting },
                false,
                draw,
            )
        };
        let (wanted, known) = (modelled(meeting.ranks)?, modelled(ranks.max(2))?);
        let time = (time(curve, meeting.bytes, draw) as f64 * (wanted.time + 1) as f64
            / (known.time + 1) as f64) as Nanos;
        Ok(CollectiveCost {
            flow: DataFlow::of(meeting.collective),
            time,
            overhead: 0,
            busy: wanted.busy.min(time),
            is_offloaded: false,
        })
    }
}
