//! A case of `recovery.c` on the machines of `netfold sim`, in a folder of its own.

use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::testbed::Testbed;
use super::*;

const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

pub fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[track_caller]
pub fn wait_until(mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() {
        assert!(began.elapsed() < WAIT_TIMEOUT, "it never happened");
        sleep(Duration::from_millis(20));
    }
}

pub struct Job {
    launcher: Child,
    folder: TempDir,
    pub ranks: usize,
}

impl Job {
    /// Starts a rank on each of `hosts`, with the variables `settings`. Each rank leaves its process id in a file.
    pub fn start(
        testbed: &Testbed,
        hosts: impl IntoIterator<Item = usize>,
        case: &str,
        settings: &str,
    ) -> Self {
        let folder = TempDir::new_in(testbed.path("")).unwrap();
        let hosts = Vec::from_iter(hosts.into_iter().map(|host| format!("h{host}")));
        let (program, path) = (
            compile("tests/programs/recovery.c", "openmpi"),
            folder.path().display(),
        );
        let rank = format!(
            "sh -c 'cd {path}; echo $$ >pid.$OMPI_COMM_WORLD_RANK; exec {} {case}'",
            program.display()
        );
        let line = format!(
            "TMPDIR={path} exec mpirun.openmpi -host {} env {settings} netfold exec --always --report {path}/report.json -- {rank} >{path}/said 2>&1",
            hosts.join(",")
        );
        Self {
            launcher: testbed.on("controller", &line).spawn().unwrap(),
            folder,
            ranks: hosts.len(),
        }
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.path().join(file)).unwrap_or_default()
    }

    pub fn touch(&self, file: &str) {
        fs::write(self.folder.path().join(file), "").unwrap();
    }

    pub fn step(&self) -> Option<usize> {
        self.read("step.0").parse().ok()
    }

    #[track_caller]
    pub fn await_step(&self, step: usize) {
        wait_until(|| self.step() >= Some(step));
    }

    #[track_caller]
    pub fn await_steps(&self, more: usize) {
        let mut first = None;
        wait_until(|| {
            self.step()
                .is_some_and(|step| step >= *first.get_or_insert(step) + more)
        });
    }

    /// Returns whether the rank was there to get the signal.
    pub fn signal(&self, rank: usize, signal: Signal) -> bool {
        let pid = self.read(&format!("pid.{rank}")).trim().parse().ok();
        // The number may be another process's by now.
        let is_ours = |&pid: &i32| {
            fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd == self.folder.path())
        };
        pid.filter(is_ours)
            .is_some_and(|pid| kill(Pid::from_raw(pid), signal).is_ok())
    }

    pub fn signal_all(&self, signal: Signal) {
        (0..self.ranks).for_each(|rank| _ = self.signal(rank, signal));
    }

    pub fn has_succeeded(&mut self) -> Option<bool> {
        self.launcher
            .try_wait()
            .unwrap()
            .map(|status| status.success())
    }

    /// Waits for the job to end, and returns its output.
    #[track_caller]
    pub fn await_end(&mut self, succeeds: bool) -> String {
        wait_until(|| self.has_succeeded().is_some());
        assert_eq!(self.has_succeeded(), Some(succeeds));
        self.read("said")
    }

    pub fn report(&self) -> Value {
        serde_json::from_str(&self.read("report.json")).unwrap()
    }

    /// Lets the job run to its end, and returns the reasons for which Allreduces were not offloaded.
    #[track_caller]
    pub fn stop(&mut self) -> Value {
        ["go.0", "stop"]
            .into_iter()
            .for_each(|file| self.touch(file));
        self.await_end(true);
        self.report()["calls"]["allreduce"]["reasons"].take()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if self.has_succeeded().is_none() {
            self.signal_all(Signal::SIGKILL);
            kill(Pid::from_raw(self.launcher.id() as i32), Signal::SIGTERM).ok();
            self.launcher.wait().ok();
        }
        if std::thread::panicking() {
            eprintln!(
                "a job at step {:?} said: {}",
                self.step(),
                self.read("said")
            );
        }
    }
}
