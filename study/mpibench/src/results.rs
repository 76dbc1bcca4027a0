//! Makes distributions of the readings, and prints them in the OSU benchmarks' columns.

use std::fmt::Write as _;
use std::io::{self, Write};

use netfold_study::report::{Files, OutputFile, Plot, Shape, Table};
use netfold_study::stats::Sample;
use netfold_study::{Report, StudyError};
use serde_json::json;

use crate::calls::{Call, WINDOW};
use crate::options::Options;
use crate::timing::{Reading, partner};

pub struct Results<'a> {
    options: &'a Options,
    ranks: usize,
    files: Files,
    samples: Option<(OutputFile, String)>,
    calls: Table,
    histograms: Table,
    /// The call whose heading was printed last.
    heading: Option<Call>,
}

fn micros(from: i64, to: i64) -> f64 {
    (to - from) as f64 / 1e3
}

impl<'a> Results<'a> {
    pub fn new(options: &'a Options, ranks: usize) -> Result<Self, StudyError> {
        let samples = OutputFile::open_optional("--samples", options.samples.as_deref())?;
        let mut calls = Table::new(
            "calls",
            "µs from the first rank's entry until the last has left",
            &[
                ("call", "Call"),
                ("bytes", "Bytes"),
                ("count", "Calls"),
                ("least_us", "Least"),
                ("mean_us", "Mean"),
                ("p50_us", "Median, µs"),
                ("p90_us", "90%"),
                ("p99_us", "99%"),
                ("most_us", "Most"),
                ("clock_bound_us", "Clocks within"),
                ("megabytes", "MB/s"),
            ],
        );
        calls.plots.push(Plot {
            shape: Shape::LogLines,
            series: Some("call".into()),
            ..Plot::lines("bytes", "p50_us").with_interval("least_us", "p99_us")
        });
        let mut histograms = Table::new(
            "histograms",
            "Histograms, with eight bins an octave",
            &[
                ("call", "Call"),
                ("bytes", "Bytes"),
                ("from_us", "µs"),
                ("count", "Calls"),
            ],
        );
        histograms.is_plotted_only = true;
        histograms.plots.push(Plot {
            shape: Shape::Histogram,
            series: Some("bytes".into()),
            panels: Some("call".into()),
            ..Plot::lines("from_us", "count")
        });
        let columns = "call,bytes,rank,iteration,own_entered_ns,entered_ns,left_ns,bound_ns";
        Ok(Self {
            options,
            ranks,
            files: options.files.open()?,
            samples: samples.map(|file| (file, columns.into())),
            calls,
            histograms,
            heading: None,
        })
    }

    /// Adds the results of one call at one size. `readings` is indexed by rank, then by iteration.
    pub fn add(&mut self, call: Call, bytes: usize, readings: &[Vec<Reading>]) {
        let (iterations, name) = (readings[0].len(), call.name());
        let pairs = (0..self.ranks / 2).filter_map(|rank| {
            let peer = partner(rank, self.ranks, self.options.all_pairs)?;
            Some((&readings[rank], &readings[peer]))
        });
        let span = |iteration: usize| {
            let all = readings.iter().map(|rank| rank[iteration]);
            let first = all.clone().map(|r| r.entered).min().unwrap_or(0);
            micros(first, all.map(|r| r.left).max().unwrap_or(0))
        };
        let times = match call {
            Call::Collective(_) => Sample::new((0..iterations).map(span)),
            _ => Sample::new(pairs.clone().flat_map(|(from, to)| {
                from.iter()
                    .zip(to)
                    .map(|(sent, got)| micros(sent.entered, got.left))
            })),
        };
        let bound = readings.iter().map(|rank| rank[0].bound).max();
        let bound = micros(0, bound.unwrap_or(0));
        let megabytes = (call == Call::Bandwidth)
            .then(|| (pairs.count() * WINDOW * bytes) as f64 / times.mean());
        let [p50, p90, p99] = [0.5, 0.9, 0.99].map(|level| times.quantile(level));
        self.calls.push(json!({
            "call": name, "ranks": self.ranks, "bytes": bytes, "count": times.count(), "least_us": times.quantile(0.0), "mean_us": times.mean(),
            "p50_us": p50, "p90_us": p90, "p99_us": p99, "most_us": times.quantile(1.0), "clock_bound_us": bound, "megabytes": megabytes,
            "quantiles_us": times.distribution(),
        }));
        for (from, count) in times.histogram() {
            self.histograms
                .push(json!({ "call": name, "bytes": bytes, "from_us": from, "count": count }));
        }
        if let Some((_, text)) = &mut self.samples {
            for (rank, readings) in readings.iter().enumerate() {
                for (iteration, r) in readings.iter().enumerate() {
                    let times = format!("{},{},{},{}", r.own_entered, r.entered, r.left, r.bound);
                    write!(text, "\n{name},{bytes},{rank},{iteration},{times}").ok();
                }
            }
        }

        let duration = |r: &Reading| micros(r.entered, r.left);
        let mean = |rank: &Vec<Reading>| Sample::new(rank.iter().map(duration)).mean();
        let means = Sample::new(readings.iter().map(mean));
        let column = |heading, value: f64| (heading, format!("{value:.2}"));
        let mut columns = match (call, megabytes) {
            (_, Some(megabytes)) => vec![column("Bandwidth (MB/s)", megabytes)],
            (Call::Collective(_), _) => vec![
                column("Avg Latency(us)", means.mean()),
                column("Min Latency(us)", means.quantile(0.0)),
                column("Max Latency(us)", means.quantile(1.0)),
                ("Iterations", iterations.to_string()),
            ],
            _ => vec![column("Avg Latency(us)", times.mean())],
        };
        if megabytes.is_none() {
            columns.extend([
                column("P50 Tail Lat(us)", p50),
                column("P90 Tail Lat(us)", p90),
                column("P99 Tail Lat(us)", p99),
            ]);
        }
        columns.push(column("Clock Bound(us)", bound));
        if !self.options.json {
            // A closed pipe, as with `head`, is not a failure.
            self.print(call, bytes, &columns).ok();
        }
    }

    fn print(&mut self, call: Call, bytes: usize, columns: &[(&str, String)]) -> io::Result<()> {
        let mut out = io::stdout().lock();
        let width = |heading: &str| if heading == "Iterations" { 12 } else { 18 };
        if self.heading.replace(call) != Some(call) {
            writeln!(
                out,
                "\n# netfold-mpibench {}, {} ranks",
                call.name(),
                self.ranks
            )?;
            write!(out, "{:10}", "# Size")?;
            columns
                .iter()
                .try_for_each(|(heading, _)| write!(out, "{heading:>0$}", width(heading)))?;
            writeln!(out)?;
        }
        write!(out, "{bytes:<10}")?;
        columns
            .iter()
            .try_for_each(|(heading, value)| write!(out, " {value:>0$}", width(heading) - 1))?;
        writeln!(out)
    }

    pub fn finish(self) -> io::Result<()> {
        let mut report = Report::new(format!(
            "The times of MPI's calls, measured on {} ranks",
            self.ranks
        ));
        if self.options.all_pairs {
            report.notes.push("All pairs send at once.".into());
        }
        if let Some(bytes) = self.options.contention {
            let note = format!("Each rank sends {bytes} further bytes during each call.");
            report.notes.push(note);
        }
        report.tables = vec![self.calls, self.histograms];
        self.files.write(&report)?;
        self.samples
            .map_or(Ok(()), |(file, text)| file.write(&text))?;
        if self.options.json {
            writeln!(io::stdout(), "{}", report.to_json()).ok();
        }
        Ok(())
    }
}
