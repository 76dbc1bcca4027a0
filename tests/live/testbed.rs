//! The machines of `netfold sim`, with daemons on them.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;

pub struct Testbed {
    folder: TempDir,
    /// The first daemon is `netfold sim`.
    daemons: Vec<(Child, BufReader<ChildStderr>)>,
    /// For each machine, its latest daemon's index in `daemons` and that daemon's command.
    latest: HashMap<String, (usize, String)>,
}

impl Testbed {
    pub fn new(options: &str) -> Self {
        let mut testbed = Self {
            folder: TempDir::new().unwrap(),
            daemons: Vec::new(),
            latest: HashMap::new(),
        };
        fs::copy("examples/ring.toml", testbed.path("ring.toml")).unwrap();
        let mut sim = testbed.command(NETFOLD);
        sim.args(["sim", "--dir", "lab"])
            .args(options.split_whitespace());
        testbed.start(sim, "boards are up");
        testbed
    }

    /// With an agent for each card, and a controller.
    pub fn running(topology: &str, cards: usize) -> Self {
        let mut testbed = Self::new(&format!("--topology {topology}"));
        (0..cards).for_each(|card| testbed.agents(&[&format!("c{card}")], &[]));
        testbed.daemon("controller", "netfold controller");
        testbed
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.run("netfold status --json", 0)).unwrap()
    }

    #[track_caller]
    pub fn await_room(&self) {
        let is_empty = |card: &Value| card["free_slots"] == 512;
        super::job::wait_until(|| {
            self.status()["cards"]
                .as_array()
                .unwrap()
                .iter()
                .all(is_empty)
        });
    }

    /// Has the kernel stop or resume a machine's daemon.
    pub fn signal(&self, machine: &str, signal: Signal) {
        kill(Pid::from_raw(self.pid(machine)), signal).unwrap();
    }

    /// Ends a machine's daemon, and returns what it has logged since it began to listen.
    pub fn log(&mut self, machine: &str) -> String {
        self.kill(machine);
        std::io::read_to_string(&mut self.daemons[self.latest[machine].0].1).unwrap()
    }

    pub fn sim_pid(&self) -> i32 {
        self.daemons[0].0.id() as i32
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let (mut command, path) = (
            Command::new(program.as_ref()),
            std::env::var("PATH").unwrap(),
        );
        command.env(
            "PATH",
            format!("{}:{path}", Path::new(NETFOLD).parent().unwrap().display()),
        );
        command
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            .env("TMPDIR", self.folder.path());
        command.current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    pub fn on(&self, machine: &str, line: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["lab/ssh", machine, line]);
        command
    }

    fn start(&mut self, mut command: Command, ready: &str) {
        let mut child = command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut stderr, mut said) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !said.contains(ready) && stderr.read_line(&mut said).unwrap() > 0 {}
        self.daemons.push((child, stderr));
        assert!(said.contains(ready), "{command:?}: {said}");
    }

    pub fn daemon(&mut self, machine: &str, line: &str) {
        self.latest
            .insert(machine.into(), (self.daemons.len(), line.into()));
        self.start(
            self.on(machine, &format!("exec env {line} --listen 0.0.0.0")),
            "listening",
        );
    }

    pub fn pid(&self, machine: &str) -> i32 {
        self.daemons[self.latest[machine].0].0.id() as i32
    }

    pub fn kill(&mut self, machine: &str) {
        let (daemon, _) = &mut self.daemons[self.latest[machine].0];
        daemon.kill().and_then(|()| daemon.wait()).unwrap();
    }

    pub fn restart(&mut self, machine: &str, meanwhile: impl FnOnce()) {
        self.kill(machine);
        meanwhile();
        self.daemon(machine, &self.latest[machine].1.clone());
    }

    pub fn agents(&mut self, cards: &[&str], hosts: &[&str]) {
        for card in cards {
            self.daemon(
                card,
                &format!("netfold agent --card {card} --device lab/boards/{card}"),
            );
        }
        for host in hosts {
            self.daemon(host, &format!("netfold agent --host {host}"));
        }
    }

    /// Runs a command on the controller's machine, and returns its standard output and standard error.
    #[track_caller]
    pub fn run(&self, line: &str, status: i32) -> String {
        let output = self
            .on("controller", &format!("timeout 120 {line}"))
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(status), "{line}: {said}");
        said
    }

    /// Runs `random.c` after `exec`, and returns what it said and its report.
    pub fn random(&self, hosts: &[&str], exec: &str) -> (String, Value) {
        self.random_excusing(hosts, exec, &[])
    }

    /// Like `random`, but another job may evict an idle communicator's group, so a few calls may fall back.
    pub fn random_beside_another(&self, hosts: &[&str], exec: &str) {
        self.random_excusing(hosts, exec, &["no_room", "not_set_up"]);
    }

    fn random_excusing(&self, hosts: &[&str], exec: &str, reasons: &[&str]) -> (String, Value) {
        let (program, hosts) = (
            compile("tests/programs/random.c", "openmpi"),
            hosts.join(","),
        );
        // Two launchers that start at once race to make Open MPI's session folder, so each has its own.
        let line = format!(
            "env TMPDIR=$(mktemp -d) mpirun.openmpi -host {hosts} {exec} --always --report {hosts}.json -- {}",
            program.display()
        );
        let said = self.run(&format!("{line} 1 100000 {}", random::one_call_in()), 0);
        let expected = said.lines().filter_map(|line| {
            line.split_once(' ')
                .filter(|(_, rounds)| rounds.parse::<u64>().is_ok())?
                .0
                .parse::<u64>()
                .ok()
        });
        let report = self.report(&format!("{hosts}.json"));
        let calls = report["calls"].as_object().unwrap().values();
        let excused = |call: &Value| {
            reasons
                .iter()
                .filter_map(|reason| call["reasons"][reason].as_u64())
                .sum::<u64>()
        };
        let excused: u64 = calls.clone().map(excused).sum();
        let offloaded: u64 = calls.map(|call| call["offloaded"].as_u64().unwrap()).sum();
        assert_eq!(offloaded + excused, expected.sum::<u64>(), "{said}");
        assert!(offloaded > 4 * excused, "{said}");
        let total = |counter| {
            report["cards"]
                .as_array()
                .unwrap()
                .iter()
                .map(|card| card[counter].as_u64().unwrap())
                .sum::<u64>()
        };
        assert!(total("folds") > 1000, "{report}");
        let topology = fs::read_to_string(self.path("lab/topology.toml")).unwrap();
        match topology.contains("openflow = false") {
            true => assert_eq!(
                total("switched"),
                0,
                "MPI's own messages stay on the switch"
            ),
            false => assert!(
                total("switched") > 50,
                "MPI's own messages cross the cards: {report}"
            ),
        }
        (said, report)
    }

    pub fn report(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    /// Ends the rehearsal, and returns how many frames the DMA drivers discarded.
    pub fn end(mut self) -> u64 {
        let (sim, stderr) = &mut self.daemons[0];
        kill(Pid::from_raw(sim.id() as i32), Signal::SIGTERM).unwrap();
        let mut said = String::new();
        stderr.read_to_string(&mut said).unwrap();
        assert!(sim.wait().unwrap().success() && !self.path("lab").exists());
        said.split(' ').nth(1).unwrap().parse().unwrap()
    }
}

impl Drop for Testbed {
    fn drop(&mut self) {
        for (child, _) in &mut self.daemons {
            child.kill().ok();
            child.wait().ok();
        }
    }
}

#[track_caller]
pub fn assert_says(said: &str, words: &str) {
    assert!(said.contains(words), "{said}");
}
