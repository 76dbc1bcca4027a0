//! Counts a program's calls.

use std::collections::BTreeMap;

use netfold_trace::{Clock, Event, Nanos};
use serde_json::json;

use crate::report::{Plot, Table};
use crate::{Program, Report, StudyError};

#[derive(Clone, Default)]
struct FunctionStats {
    calls: u64,
    time: Nanos,
    offloadable: u64,
    offloadable_time: Nanos,
    /// The size in bytes of the smallest message and of the largest.
    size_range: Option<(u64, u64)>,
    total_bytes: f64,
    messages: u64,
}

pub fn census(program: &Program) -> Result<Report, StudyError> {
    let (mut numbers, mut counts) = (BTreeMap::new(), Vec::<FunctionStats>::new());
    let (mut work, mut truncated) = (0.0, Vec::new());
    for rank in 0..program.ranks {
        let (mut functions, mut current, mut has_ended) = (Vec::new(), None, false);
        for event in program.events(rank, 0)? {
            let (bytes, offloadable) = match event? {
                Event::Function(name) => {
                    let next = numbers.len();
                    functions.push(*numbers.entry(name).or_insert(next));
                    counts.resize(numbers.len(), FunctionStats::default());
                    continue;
                }
                Event::Call {
                    function,
                    work: before,
                    took,
                } => {
                    let Some(&number) = functions.get(usize::from(function)) else {
                        let cause = format!("rank {rank}'s trace is damaged: a call has no name");
                        return Err(StudyError::at(&program.path, cause));
                    };
                    (current, work) = (Some((number, took)), work + before as f64);
                    counts[number].calls += 1;
                    counts[number].time = counts[number].time.saturating_add(took);
                    continue;
                }
                Event::Send { message, .. } | Event::Receive(message) => (message.bytes, false),
                Event::Collective { meeting: call, .. } => {
                    (call.bytes, call.offloadable && call.ranks > 1)
                }
                other => {
                    has_ended = other == Event::End;
                    continue;
                }
            };
            if let Some((number, took)) = current {
                let count = &mut counts[number];
                let (least, most) = count.size_range.unwrap_or((bytes, bytes));
                count.size_range = Some((least.min(bytes), most.max(bytes)));
                count.total_bytes += bytes as f64;
                count.messages += 1;
                if offloadable {
                    count.offloadable += 1;
                    count.offloadable_time = count.offloadable_time.saturating_add(took);
                }
            }
        }
        truncated.extend((!has_ended).then_some(rank));
    }

    let in_mpi: f64 = counts.iter().map(|count| count.time as f64).sum();
    let offloadable: f64 = counts.iter().map(|c| c.offloadable_time as f64).sum();
    let percent = |time: f64| 100.0 * time.abs() / (work + in_mpi).max(1.0);
    let ranks = f64::from(program.ranks);
    let mut report = Report::new(format!(
        "The calls of {}, on {} ranks",
        program.path.display(),
        program.ranks
    ));
    report.warn(program.truncation_warning(&truncated));
    report.notes.push(format!(
        "A rank runs for {:.3} s on average: {:.1}% in MPI, and {:.1}% in collectives of a kind that the cards do.",
        (work + in_mpi) / ranks / 1e9,
        percent(in_mpi),
        percent(offloadable)
    ));
    if program.clock == Clock::Cpu {
        report.notes.push("The ranks shared cores. Their work is CPU time, and their time in MPI includes waiting for a core.".into());
    }
    let mut table = Table::new(
        "census",
        "Calls of all ranks",
        &[
            ("function", "Function"),
            ("calls", "Calls"),
            ("offloadable", "Offloadable"),
            ("least_bytes", "Least bytes"),
            ("mean_bytes", "Mean bytes"),
            ("most_bytes", "Most bytes"),
            ("seconds", "Seconds a rank"),
            ("percent", "% of the run"),
        ],
    );
    let rows = numbers.iter().map(|(name, &index)| (name, &counts[index]));
    let mut rows = Vec::from_iter(rows.filter(|(_, count)| count.calls > 0));
    rows.sort_by_key(|(_, count)| std::cmp::Reverse((count.time, count.calls)));
    for (name, count) in rows {
        let (least, most) = count.size_range.unzip();
        let mean = least.map(|_| (count.total_bytes / count.messages as f64).round() as u64);
        table.push(json!({
            "function": format!("MPI_{name}"), "calls": count.calls, "offloadable": count.offloadable,
            "least_bytes": least, "mean_bytes": mean, "most_bytes": most,
            "seconds": count.time as f64 / ranks / 1e9, "percent": percent(count.time as f64),
        }));
    }
    table.plots.push(Plot::bars("function", "percent"));
    report.tables.push(table);
    Ok(report)
}
