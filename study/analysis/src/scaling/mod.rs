//! Derives a model from traces of one program at several numbers of ranks.
//!
//! The model has the calls of the largest trace. Its work follows Amdahl's law, and each size gets the power of the
//! number of ranks that fits all the traces best.

mod summary;

use std::fmt::Write;

use statrs::statistics::Statistics;

use self::summary::{Summary, Volume};
use crate::model::{MAX_DIMENSIONS, VERSION, neighbours};
use crate::{Program, StudyError};

/// Beyond this, a normal distribution would often give a negative time.
const MAX_SPREAD: f64 = 0.5;
/// Counts of calls that differ by no more than this share are taken to be the same.
const COUNT_TOLERANCE: f64 = 0.1;

pub struct DerivedModel {
    /// The text of a model file.
    pub text: String,
    /// What the traces show that a model cannot say.
    pub warnings: Vec<String>,
}

/// A step of the model that communicates, and how often a rank takes it in the whole run.
struct Exchange {
    keys: String,
    count: u64,
}

/// The exponent of the power law that fits pairs of ranks and amounts best. `None` without two numbers of ranks.
fn exponent(points: impl Iterator<Item = (u32, f64)>) -> Option<f64> {
    let logs = points
        .filter(|point| point.1 > 0.0)
        .map(|(ranks, amount)| (f64::from(ranks).ln(), amount.ln()));
    let (xs, ys): (Vec<f64>, Vec<f64>) = logs.unzip();
    let slope =
        || (xs.iter().covariance(ys.iter()) / xs.iter().variance() * 1000.0).round() / 1000.0 + 0.0;
    xs.iter().any(|&x| x != xs[0]).then(slope)
}

fn size_keys(volume: Volume, scale: Option<f64>) -> String {
    let scale = scale
        .filter(|&scale| scale != 0.0)
        .map(|scale| format!("scale = {scale}\n"));
    format!(
        "bytes = {:.0}\n{}",
        volume.mean_size(),
        scale.unwrap_or_default()
    )
}

fn mean_neighbours(ranks: u32, dimensions: u32) -> f64 {
    (0..ranks)
        .map(|rank| neighbours(rank, ranks, dimensions).len() as f64)
        .mean()
}

/// Each exchange becomes a halo, on the grid whose ranks have most nearly as many neighbours as an exchange has
/// messages. The halos move as many bytes as the messages did.
fn halo(traces: &[Summary], largest: &Summary) -> Exchange {
    let traces = Vec::from_iter(traces.iter().filter(|trace| trace.exchanges > 0.0));
    let misfit = |dimensions| {
        let misfit = |trace: &&Summary| {
            (mean_neighbours(trace.ranks, dimensions) - trace.messages.count / trace.exchanges)
                .abs()
        };
        (1000.0 * traces.iter().map(misfit).sum::<f64>()).round() as u64
    };
    let dimensions = (1..=MAX_DIMENSIONS)
        .min_by_key(|&dimensions| misfit(dimensions))
        .unwrap_or(1);
    let volume = |trace: &Summary| Volume {
        count: largest.exchanges * mean_neighbours(trace.ranks, dimensions),
        bytes: trace.messages.bytes,
    };
    let scale = exponent(
        traces
            .iter()
            .map(|trace| (trace.ranks, volume(trace).mean_size())),
    );
    Exchange {
        keys: format!(
            "do = \"halo\"\ndimensions = {dimensions}\n{}",
            size_keys(volume(largest), scale)
        ),
        count: largest.exchanges.round() as u64,
    }
}

/// The parts of the largest trace's work, each as its share and its scale: one that the ranks share out, and one that
/// each has in full. Work that grows with the ranks, or shrinks faster than that, is one part with a power of its own.
fn work_parts(traces: &[Summary], largest: &Summary) -> Vec<(f64, f64)> {
    let inverses = Vec::from_iter(traces.iter().map(|trace| 1.0 / f64::from(trace.ranks)));
    let works = Vec::from_iter(traces.iter().map(|trace| trace.work));
    let slope = inverses.iter().covariance(works.iter()) / inverses.iter().variance();
    let fixed = works.iter().mean() - slope * inverses.iter().mean();
    match fixed / (fixed + slope / f64::from(largest.ranks)) {
        share @ 0.01..0.99 if slope > 0.0 => vec![(1.0 - share, -1.0), (share, 0.0)],
        _ => vec![(
            1.0,
            exponent(traces.iter().map(|trace| (trace.ranks, trace.work))).unwrap_or(0.0),
        )],
    }
}

fn collective(traces: &[Summary], kind: (&'static str, bool), volume: Volume) -> Exchange {
    let volume_in =
        |trace: &Summary, kind| trace.collectives.get(&kind).copied().unwrap_or_default();
    let alike = traces
        .iter()
        .map(|trace| (trace.ranks, volume_in(trace, kind)));
    let alike = alike.filter(|(_, other)| (0.5..=2.0).contains(&(other.count / volume.count)));
    // Calls that cross the size of a frame between two traces are fitted together with all others of their collective.
    let of_any_size = |trace: &Summary| {
        let mut all = volume_in(trace, (kind.0, false));
        all.add(volume_in(trace, (kind.0, true)));
        (trace.ranks, all.mean_size())
    };
    let scale = exponent(alike.map(|(ranks, other)| (ranks, other.mean_size())))
        .or_else(|| exponent(traces.iter().map(of_any_size)));
    let size = (kind.0 != "barrier").then(|| size_keys(volume, scale));
    Exchange {
        keys: format!("do = \"{}\"\n{}", kind.0, size.unwrap_or_default()),
        count: volume.count.round() as u64,
    }
}

/// Adds steps, each taken in every so many repeats, that are taken as often as the exchange to within 1%.
fn write_steps(text: &mut String, exchange: &Exchange, repeat: u64) {
    let mut left = exchange.count;
    while 100 * left > exchange.count {
        let every = repeat.div_ceil(left);
        let line = (every > 1).then(|| format!("every = {every}\n"));
        write!(
            text,
            "\n[[step]]\n{}{}",
            exchange.keys,
            line.unwrap_or_default()
        )
        .ok();
        left -= repeat.div_ceil(every);
    }
}

fn warnings(traces: &[Summary], largest: &Summary) -> Vec<String> {
    let calls = |trace: &Summary| {
        trace
            .collectives
            .values()
            .map(|volume| volume.count)
            .sum::<f64>()
            + 0.0
    };
    let most = calls(largest);
    let differs = traces
        .iter()
        .find(|trace| (calls(trace) - most).abs() > COUNT_TOLERANCE * most);
    let differs = differs.map(|trace| {
        format!(
            "a rank makes {:.0} collective calls with -n {} and {most:.0} with -n {}: the model makes {most:.0} on any number",
            calls(trace), trace.ranks, largest.ranks
        )
    });
    let unlike = (largest.unlike_the_model > COUNT_TOLERANCE * most).then(|| {
        format!(
            "{:.0}% of the collective calls are on some of the ranks, or cannot be offloaded: the model offloads them on all ranks",
            100.0 * largest.unlike_the_model / most
        )
    });
    let at_once = largest.messages.count / largest.exchanges;
    let scattered = (at_once > f64::from(2 * MAX_DIMENSIONS)).then(|| {
        format!("a rank sends {at_once:.0} messages at once: the model sends as many bytes in fewer, to its neighbours on a grid")
    });
    [differs, unlike, scattered].into_iter().flatten().collect()
}

pub fn derive(programs: &[Program]) -> Result<DerivedModel, StudyError> {
    let mut counts = Vec::from_iter(programs.iter().map(|program| program.ranks));
    counts.sort_unstable();
    counts.dedup();
    if counts.len() < 2 {
        return Err(StudyError(
            "give traces of one program on at least two different numbers of ranks".into(),
        ));
    }
    let mut traces = programs
        .iter()
        .map(Summary::new)
        .collect::<Result<Vec<_>, _>>()?;
    traces.sort_by_key(|trace| trace.ranks);
    let largest = &traces[traces.len() - 1];
    let halo = halo(&traces, largest);
    let collectives = largest
        .collectives
        .iter()
        .map(|(&kind, &volume)| collective(&traces, kind, volume));
    let collectives = Vec::from_iter(collectives);
    let repeat = collectives
        .iter()
        .map(|exchange| exchange.count)
        .fold(halo.count.max(1), u64::max);

    let counts = Vec::from_iter(counts.iter().map(u32::to_string)).join(", ");
    let mut text = format!(
        "# From traces on {counts} ranks.\nversion = {VERSION}\nranks = {}\nrepeat = {repeat}\n",
        largest.ranks
    );
    write_steps(&mut text, &halo, repeat);
    let parts = work_parts(&traces, largest);
    // The parts vary independently, so each must vary more than their sum does.
    let length = parts.iter().map(|part| part.0 * part.0).sum::<f64>().sqrt();
    let spread = 100.0 * (largest.spread(repeat as f64) / length).min(MAX_SPREAD);
    for (share, scale) in parts {
        let time = share * largest.work / repeat as f64 / 1e3;
        write!(text, "\n[[step]]\ndo = \"compute\"\ntime = \"{time:.3}us\"\nscale = {scale}\nspread = \"{spread:.1}%\"\n").ok();
    }
    collectives
        .iter()
        .for_each(|exchange| write_steps(&mut text, exchange, repeat));
    Ok(DerivedModel {
        text,
        warnings: warnings(&traces, largest),
    })
}
