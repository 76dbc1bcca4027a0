//! Predicts a program's run time, with and without offload.

use serde_json::json;

use crate::replay::{Outcome, replay};
use crate::report::{Plot, Table};
use crate::stats::Sample;
use crate::{Network, Program, Report, StudyError};

/// Replays the programs in turn, `runs` times in all, on each of `networks`: first without offload, then with it.
pub fn predict(
    programs: &[Program],
    networks: [&mut dyn Network; 2],
    runs: u64,
    seed: u64,
) -> Result<Report, StudyError> {
    let mut networks = networks;
    predict_by(programs, runs, |program, offloads, run| {
        replay(
            program,
            networks[usize::from(offloads)],
            seed.wrapping_add(run),
        )
    })
}

/// As [`predict`], by any `replay` of a program: with offload or without, and with the number of the run.
pub fn predict_by(
    programs: &[Program],
    runs: u64,
    mut replay: impl FnMut(&Program, bool, u64) -> Result<Outcome, StudyError>,
) -> Result<Report, StudyError> {
    let first = &programs[0];
    if let Some(other) = programs.iter().find(|other| other.ranks != first.ranks) {
        let cause = format!(
            "it has {} ranks, and the first has {}",
            other.ranks, first.ranks
        );
        return Err(StudyError::at(&other.path, cause));
    }
    let mut report = Report::new(format!(
        "The predicted run time of {}, on {} ranks",
        first.path.display(),
        first.ranks
    ));
    let mut table = Table::new(
        "prediction",
        "Seconds from MPI_Init to MPI_Finalize",
        &[
            ("case", ""),
            ("seconds", "Median, s"),
            ("low", "5%"),
            ("high", "95%"),
            ("work", "Work"),
            ("messages", "Messages"),
            ("collectives", "Collectives"),
            ("offloaded", "Calls offloaded"),
            ("speed_up", "Speed-up"),
        ],
    );
    let mut baseline = None;
    let cases = ["without offload", "with offload"];
    let runs = runs.next_multiple_of(programs.len() as u64);
    for (case, offloads) in cases.into_iter().zip([false, true]) {
        let mut outcomes = Vec::new();
        for (program, run) in programs.iter().cycle().zip(0..runs) {
            let outcome = replay(program, offloads, run)?;
            outcome.warn(program, &mut report);
            outcomes.push(outcome);
        }
        let seconds = |part: fn(&Outcome) -> u64| {
            Sample::new(outcomes.iter().map(|outcome| part(outcome) as f64 / 1e9))
        };
        let time = seconds(|outcome| outcome.time);
        let baseline = *baseline.get_or_insert(time.median());
        table.push(json!({
            "case": case, "seconds": time.median(), "low": time.quantile(0.05), "high": time.quantile(0.95),
            "work": seconds(|o| o.work).median(), "messages": seconds(|o| o.messages).median(),
            "collectives": seconds(|o| o.collectives).median(), "offloaded": outcomes[0].offloaded,
            "speed_up": if time.median() > 0.0 { baseline / time.median() } else { 1.0 }, "calls": outcomes[0].calls,
        }));
    }
    if programs.len() == 1 && first.path.is_dir() {
        report.notes.push("One trace cannot show how the program's own work varies. Give several for an interval that covers that.".into());
    }
    let plot = Plot::bars("case", "seconds").with_interval("low", "high");
    table.plots.push(plot);
    report.tables.push(table);
    Ok(report)
}
