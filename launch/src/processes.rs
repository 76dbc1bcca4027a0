//! Runs `mpirun`, and ensures that none of its descendants outlives the run.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::task::Poll;
use std::time::Duration;

use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use procfs::process::{Process, all_processes};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{sleep, timeout};

/// How long `mpirun` gets to stop its ranks before all are killed.
const KILL_GRACE_PERIOD: Duration = Duration::from_secs(2);

/// How a run of `mpirun` ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExitReason {
    Exited(u8),
    /// netfold itself got this signal.
    Signalled(Signal),
    TimedOut,
}

impl ExitReason {
    pub fn status(self) -> u8 {
        match self {
            Self::Exited(status) => status,
            Self::Signalled(signal) => 128 + signal as u8,
            Self::TimedOut => {
                crate::failure::say("--timeout: the program was stopped");
                124
            }
        }
    }
}

/// Raises this process's limit on open files, but not beyond what the programs that it starts can handle.
pub fn raise_open_file_limit() -> io::Result<()> {
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(
        Resource::RLIMIT_NOFILE,
        hard_limit.min(1 << 16),
        hard_limit,
    )?)
}

/// Runs a command until it exits, times out or netfold is signalled. On drop, kills all descendants of this process.
pub struct Supervisor {
    stop_signals: Vec<(Signal, unix::Signal)>,
    sigchld: unix::Signal,
    /// Child processes that must not be killed. A shell that exec'd netfold may have left some, such as a `tee`.
    exempt: Vec<Pid>,
}

impl Supervisor {
    pub fn new() -> io::Result<Self> {
        // Orphans become children of this process, which can then find them.
        prctl::set_child_subreaper(true)?;
        // There is a socket for each rank, and with Unix sockets one for each of its groups.
        raise_open_file_limit()?;

        let ignored = Process::myself()
            .and_then(|me| me.status())
            .map_err(io::Error::other)?
            .sigign;
        let under_nohup = ignored >> (Signal::SIGHUP as u32 - 1) & 1 == 1;
        let stop_signals = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGQUIT]
            .into_iter()
            .chain((!under_nohup).then_some(Signal::SIGHUP))
            .map(|signal| Ok((signal, unix::signal(SignalKind::from_raw(signal as i32))?)));
        Ok(Self {
            stop_signals: stop_signals.collect::<io::Result<_>>()?,
            sigchld: unix::signal(SignalKind::child())?,
            exempt: children(),
        })
    }

    /// Exempts the current child processes from being killed. The code that started them must end them.
    #[cfg(feature = "sim")]
    pub fn exempt_current_children(&mut self) {
        self.exempt = children();
    }

    pub async fn run(
        &mut self,
        mut command: Command,
        limit: Option<Duration>,
    ) -> io::Result<ExitReason> {
        // SAFETY: the closure makes one system call, and touches no memory.
        unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGTERM)?)) };
        let arguments = Vec::from_iter(command.get_args());
        tracing::info!(
            "starting {} with {arguments:?}",
            command.get_program().display()
        );
        let pid = Pid::from_raw(command.spawn()?.id() as i32);
        let stop = std::future::poll_fn(|context| {
            for (signal, stream) in &mut self.stop_signals {
                if stream.poll_recv(context).is_ready() {
                    return Poll::Ready(*signal);
                }
            }
            Poll::Pending
        });
        let ending = tokio::select! {
            biased;
            signal = stop => ExitReason::Signalled(signal),
            status = wait(pid, &mut self.sigchld) => return status.map(ExitReason::Exited),
            () = sleep(limit.unwrap_or_default()), if limit.is_some() => ExitReason::TimedOut,
        };
        kill(pid, Signal::SIGTERM)?;
        timeout(KILL_GRACE_PERIOD, wait(pid, &mut self.sigchld))
            .await
            .ok();
        Ok(ending)
    }

    /// Kills and reaps all descendants, except the exempt children.
    pub fn kill_descendants(&self) {
        // This process is a subreaper, so the children of each killed process become its own for the next pass.
        loop {
            let mut killed = children();
            killed.retain(|pid| !self.exempt.contains(pid) && kill(*pid, Signal::SIGKILL).is_ok());
            if killed.is_empty() {
                return;
            }
            for pid in killed {
                waitpid(pid, None).ok();
            }
        }
    }
}

/// Reaps children until `pid` is among them, and returns its status as a shell would.
async fn wait(pid: Pid, sigchld: &mut unix::Signal) -> io::Result<u8> {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG))? {
            WaitStatus::Exited(ended, status) if ended == pid => return Ok(status as u8),
            WaitStatus::Signaled(ended, signal, _) if ended == pid => return Ok(128 + signal as u8),
            WaitStatus::StillAlive => drop(sigchld.recv().await),
            _ => {}
        }
    }
}

fn children() -> Vec<Pid> {
    let stats = all_processes()
        .into_iter()
        .flatten()
        .filter_map(|process| process.ok()?.stat().ok());
    let mine = stats.filter(|stat| stat.ppid == Pid::this().as_raw());
    mine.map(|stat| Pid::from_raw(stat.pid)).collect()
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.kill_descendants();
    }
}
