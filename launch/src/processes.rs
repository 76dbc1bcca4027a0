//! Runs `mpirun`, and sees to it that none of its descendants outlives the run.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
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
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(u8),
    /// netfold itself got this signal.
    Signalled(Signal),
    TimedOut,
}

impl Ending {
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

/// Raises this process's limit on open files, as far as the programs that it starts can bear.
pub fn allow_many_files() -> io::Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, most.min(1 << 16), most)?)
}

/// Dropping it kills every process that this one started, and every process that those did.
pub struct Supervisor {
    stops: Vec<(Signal, unix::Signal)>,
    children: unix::Signal,
    /// Children from before: a shell that became netfold may have left some, such as a `tee`.
    inherited: Vec<Pid>,
}

impl Supervisor {
    pub fn new() -> io::Result<Self> {
        // Orphans become children of this process, which can then find them.
        prctl::set_child_subreaper(true)?;
        // There is a socket for each rank, and with Unix sockets one for each of its groups.
        allow_many_files()?;

        let ignored = Process::myself()
            .and_then(|me| me.status())
            .map_err(io::Error::other)?
            .sigign;
        let under_nohup = ignored >> (Signal::SIGHUP as u32 - 1) & 1 == 1;
        let stops = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGQUIT]
            .into_iter()
            .chain((!under_nohup).then_some(Signal::SIGHUP))
            .map(|signal| Ok((signal, unix::signal(SignalKind::from_raw(signal as i32))?)));
        Ok(Self {
            stops: stops.collect::<io::Result<_>>()?,
            children: unix::signal(SignalKind::child())?,
            inherited: children(),
        })
    }

    /// Leaves the children that there are now to whoever started them.
    #[cfg(feature = "sim")]
    pub fn spare_children(&mut self) {
        self.inherited = children();
    }

    pub async fn run(
        &mut self,
        mut command: Command,
        limit: Option<Duration>,
    ) -> io::Result<Ending> {
        // SAFETY: the closure makes one system call, and touches no memory.
        unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGTERM)?)) };
        log::info!(
            "starting {} with {:?}",
            command.get_program().display(),
            command.get_args().collect::<Vec<_>>()
        );
        let pid = Pid::from_raw(command.spawn()?.id() as i32);
        let stop = std::future::poll_fn(|context| {
            let mut stops = self.stops.iter_mut();
            let got = stops.find_map(|(signal, stream)| {
                stream.poll_recv(context).is_ready().then_some(*signal)
            });
            got.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        });
        let ending = tokio::select! {
            biased;
            signal = stop => Ending::Signalled(signal),
            status = wait(pid, &mut self.children) => return status.map(Ending::Exited),
            () = sleep(limit.unwrap_or_default()), if limit.is_some() => Ending::TimedOut,
        };
        kill(pid, Signal::SIGTERM)?;
        timeout(GRACE, wait(pid, &mut self.children)).await.ok();
        Ok(ending)
    }
}

/// Reaps children until `pid` is among them, and returns its status as a shell would.
async fn wait(pid: Pid, children: &mut unix::Signal) -> io::Result<u8> {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG))? {
            WaitStatus::Exited(ended, status) if ended == pid => return Ok(status as u8),
            WaitStatus::Signaled(ended, signal, _) if ended == pid => return Ok(128 + signal as u8),
            WaitStatus::StillAlive => drop(children.recv().await),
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
        self.end_all();
    }
}

impl Supervisor {
    pub fn end_all(&self) {
        // Each generation, once killed, leaves the next to this process.
        loop {
            let mut killed = children();
            killed
                .retain(|pid| !self.inherited.contains(pid) && kill(*pid, Signal::SIGKILL).is_ok());
            if killed.is_empty() {
                return;
            }
            for pid in killed {
                waitpid(pid, None).ok();
            }
        }
    }
}
