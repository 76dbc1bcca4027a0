//! Counts a program's calls.

use std::collections::BTreeMap;

use netfold_trace::{Clock, Event, Nanos};
use serde_json::json;

use crate::report::{Plot, Table};
use crate::{Program, Report, StudyError};

#[derive(Clone, Default)]
struct Count {
    calls: u64,
    time: Nanos,
    offloadable: u64,
    offloadable_time: Nanos,
    /// The bytes of the smallest and of the largest message, and of all, and how many there were.
    sizes: Option<(u64, u64, f64, u64)>,
}

pub fn census(program: &Program) -> Result<Report, StudyError> {
    let (mut numbers, mut counts) = (BTreeMap::new(), Vec::<Count>::new());
    let (mut work, mut cut) = (0.0, Vec::new());
    for rank in 0..program.ranks {
        let (mut functions, mut call, mut has_ended) = (Vec::new(), None, false);
        for event in program.events(rank, 0)? {
            let (bytes, offloadable) = match event? {
                Event::Function(name) => {
                    let next = numbers.len();
                    functions.push(*numbers.entry(name).or_insert(next));
                    counts.resize(numbers.len(), Count::default());
                    continue;
                }
                Event::Call {
                    function,
                    work: before,
                    took,
                } => {
                    let unnamed = || {
                        StudyError::at(
                            &program.path,
                            format!("rank {rank}'s trace is damaged: a call has no name"),
                        )
                    };
                    let number = *functions.get(usize::from(function)).ok_or_else(unnamed)?;
                    (call, work) = (Some((number, took)), work + before as f64);
                    counts[number].calls += 1;
                    counts[number].time = counts[number].time.saturating_add(took);
                    continue;
                }
                Event::Send { message, .. } | Event::Receive(message) => (message.bytes, false),
                Event::Collective { meeting, .. } => {
                    (meeting.bytes, meeting.offloadable && meeting.ranks > 1)
                }
                other => {
                    has_ended = other == Event::End;
                    continue;
                }
            };
            if let Some((number, took)) = call {
                let count = &mut counts[number];
                let (least, most, sum, messages) = count.sizes.unwrap_or((bytes, bytes, 0.0, 0));
                count.sizes = Some((
                    least.min(bytes),
                    most.max(bytes),
                    sum + bytes as f64,
                    messages + 1,
                ));
                count.offloadable += u64::from(offloadable);
                count.offloadable_time = count
                    .offloadable_time
                    .saturating_add(took * u64::from(offloadable));
            }
        }
        cut.extend((!has_ended).then_some(rank));
    }

    let in_mpi: f64 = counts.iter().map(|count| count.time as f64).sum();
    let offloadable: f64 = counts
        .iter()
        .map(|count| count.offloadable_time as f64)
        .sum();
    let (percent, ranks) = (
        |time: f64| 100.0 * time.abs() / (work + in_mpi).max(1.0),
        f64::from(program.ranks),
    );
    let mut report = Report::new(format!(
        "The calls of {}, on {} ranks",
        program.path.display(),
        program.ranks
    ));
    report.warnings.extend(program.truncation_warning(&cut));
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
    let mut rows = Vec::from_iter(
        numbers
            .iter()
            .map(|(name, &number)| (name, &counts[number]))
            .filter(|row| row.1.calls > 0),
    );
    rows.sort_by_key(|(_, count)| std::cmp::Reverse((count.time, count.calls)));
    for (
        name,
        Count {
            calls,
            time,
            offloadable,
            sizes,
            ..
        },
    ) in rows
    {
        table.push(json!({
            "function": format!("MPI_{name}"), "calls": calls, "offloadable": offloadable,
            "least_bytes": sizes.map(|s| s.0), "mean_bytes": sizes.map(|s| (s.2 / s.3 as f64).round() as u64), "most_bytes": sizes.map(|s| s.1),
            "seconds": *time as f64 / ranks / 1e9, "percent": percent(*time as f64),
        }));
    }
    table.plots.push(Plot::bars("function", "percent"));
    report.tables.push(table);
    Ok(report)
}
