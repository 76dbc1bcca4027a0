//! The rank that reports: it runs the program as a child, and outlives it to read the counts.

use std::io::{self, IsTerminal, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::Result;
use netfold_driver::{Transport, variable};
use netfold_study::report::OutputFile;
use netfold_wire::control::Status;
use netfold_wire::registers::Counter;
use netfold_wire::tally::COUNTS;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::unistd::Pid;

use crate::failure::say;
use crate::preload::cannot_run;
use crate::report::Report;

/// The plugin leaves the sum of all ranks' counts in a nameless file of this process's.
pub fn run_and_report(
    mut command: Command,
    controller_status: impl Fn() -> Option<Status>,
    transport: Transport,
    path: &Path,
) -> Result<ExitCode> {
    let (file, mut total) = (OutputFile::open("--report", path)?, tempfile::tempfile()?);
    command.env(
        variable::TOTAL,
        format!("/proc/{}/fd/{}", std::process::id(), total.as_raw_fd()),
    );
    let before = controller_status();
    let status = run_passing_signals(&mut command).map_err(|cause| cannot_run(&cause, &command))?;

    let mut counts = Vec::new();
    total.read_to_end(&mut counts)?;
    if counts.is_empty() {
        say("there is no report, as the program did not reach MPI_Finalize");
    } else {
        let changed = counts.split_off(counts.len().min(COUNTS * size_of::<u64>()));
        let transport = String::from_utf8_lossy(&changed)
            .parse()
            .unwrap_or(transport);
        let statuses = before.zip(controller_status());
        let simulated = statuses.as_ref().is_some_and(|(_, after)| after.simulated);
        let mut report = Report::new(simulated, transport, &[counts]);
        match statuses {
            Some((before, after)) => add_cards(&mut report, &before, &after),
            None => say("the cards' counters are left out, as the controller did not give them"),
        }
        say(report.summary("this job"));
        file.write(&report.to_json())?;
    }
    Ok(ExitCode::from(
        status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .unwrap_or(1) as u8,
    ))
}

/// The program gets this process's signals, once each, as if it had taken its place.
#[allow(unsafe_code)]
fn run_passing_signals(command: &mut Command) -> io::Result<ExitStatus> {
    use Signal::*;
    let signals = SigSet::from_iter([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]);
    let mask = signals.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // Launchers signal a whole process group. Only the foreground one may read a terminal.
    if !io::stdin().is_terminal() {
        command.process_group(0);
    }
    let prepare = move || Ok(mask.thread_set_mask().and(prctl::set_pdeathsig(SIGKILL))?);
    // SAFETY: the closure makes two system calls, and allocates nothing.
    let mut child = unsafe { command.pre_exec(prepare) }.spawn()?;
    loop {
        match signals.wait()? {
            SIGCHLD => {
                if let Some(status) = child.try_wait()? {
                    return Ok(status);
                }
            }
            signal => kill(Pid::from_raw(child.id() as i32), signal)?,
        }
    }
}

/// What each card counted meanwhile, for this job and for any other.
fn add_cards(report: &mut Report, before: &Status, after: &Status) {
    for (before, after) in before.cards.iter().zip(&after.cards) {
        let grown = |&counter: &Counter| {
            let [before, after] =
                [before, after].map(|card| card.counters.get(counter.name()).copied());
            Some((counter, after?.wrapping_sub(before?)))
        };
        if let Some(counters) = Counter::ALL.iter().map(grown).collect::<Option<Vec<_>>>() {
            report.add_card(&after.name, counters);
        }
    }
}
