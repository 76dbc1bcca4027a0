//! Rank 0 of `netfold exec --report`, which runs the program as a child and reads the call counters after it exits.

use std::io::{self, IsTerminal, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::Result;
use netfold_driver::{Transport, variable};
use netfold_study::report::OutputFile;
use netfold_wire::calls::COUNTS;
use netfold_wire::control::Status;
use netfold_wire::registers::{Counter, OVERRUN};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::unistd::Pid;

use crate::failure::say;
use crate::preload::cannot_run;
use crate::report::Report;

/// Runs `command`, and writes the report to `path`. The plugin writes the sum of all ranks' call counters into an
/// unnamed temporary file of this process.
pub fn run_and_report(
    mut command: Command,
    controller_status: impl Fn() -> Option<Status>,
    transport: Transport,
    path: &Path,
) -> Result<ExitCode> {
    let (file, mut total) = (OutputFile::open("--report", path)?, tempfile::tempfile()?);
    let total_path = format!("/proc/{}/fd/{}", std::process::id(), total.as_raw_fd());
    command.env(variable::TOTAL, total_path);
    let before = controller_status();
    let status =
        run_forwarding_signals(&mut command).map_err(|cause| cannot_run(&cause, &command))?;

    let mut counts = Vec::new();
    total.read_to_end(&mut counts)?;
    if counts.is_empty() {
        say("there is no report, as the program did not reach MPI_Finalize");
    } else {
        // The counters are followed by a transport's name if the plugin fell back to raw sockets.
        let suffix = counts.split_off(counts.len().min(COUNTS * size_of::<u64>()));
        let transport = String::from_utf8_lossy(&suffix)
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
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(code.unwrap_or(1) as u8))
}

/// Runs `command` and forwards this process's signals to it, once each, as if the command had been exec'd.
#[allow(unsafe_code)]
fn run_forwarding_signals(command: &mut Command) -> io::Result<ExitStatus> {
    use Signal::*;
    let signals = SigSet::from_iter([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]);
    let mask = signals.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // Launchers signal a whole process group, so the child needs its own group to get each signal only once.
    // On a terminal the child stays in this group, because only the foreground group may read the terminal.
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

/// Adds how much each card's counters grew during the run. That includes the frames of any other job.
fn add_cards(report: &mut Report, before: &Status, after: &Status) {
    for (before, after) in before.cards.iter().zip(&after.cards) {
        let growth = |name: &str| {
            let [before, after] = [before, after].map(|card| card.counters.get(name).copied());
            Some(after?.wrapping_sub(before?))
        };
        let counters = Counter::ALL
            .iter()
            .map(|&counter| Some((counter, growth(counter.name())?)));
        if let Some(counters) = counters.collect::<Option<Vec<_>>>() {
            report.add_card(&after.name, counters);
            report.add_drops(OVERRUN, growth(OVERRUN).unwrap_or(0));
        }
    }
}
