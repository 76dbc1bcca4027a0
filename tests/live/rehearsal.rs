//! A testbed's own commands, on the machines of `netfold sim`.
//!
//! Most jobs use Open MPI. Over TCP here, Debian's MPICH often hangs in `MPI_Finalize`, plugin or no plugin.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;

const HOSTS: [&str; 4] = ["h0", "h1", "h2", "h3"];

struct Testbed {
    folder: TempDir,
    /// The first is `netfold sim`.
    daemons: Vec<(Child, BufReader<ChildStderr>)>,
}

impl Testbed {
    fn new(options: &str) -> Self {
        let mut testbed = Self {
            folder: TempDir::new().unwrap(),
            daemons: Vec::new(),
        };
        fs::copy("examples/ring.toml", testbed.path("ring.toml")).unwrap();
        let mut sim = testbed.command(NETFOLD);
        sim.args(["sim", "--dir", "lab"])
            .args(options.split_whitespace());
        testbed.start(sim, "boards are up");
        testbed
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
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

    fn on(&self, machine: &str, line: &str) -> Command {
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

    fn daemon(&mut self, machine: &str, line: &str) {
        self.start(
            self.on(machine, &format!("exec env {line} --listen 0.0.0.0")),
            "listening",
        );
    }

    fn agents(&mut self, cards: &[&str], hosts: &[&str]) {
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

    /// Both streams, from a command on the controller's machine.
    #[track_caller]
    fn run(&self, line: &str, status: i32) -> String {
        let output = self
            .on("controller", &format!("timeout 120 {line}"))
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(status), "{line}: {said}");
        said
    }

    /// Runs `random.c` after `exec`, and returns what it said and its report.
    fn random(&self, hosts: &[&str], exec: &str) -> (String, Value) {
        let (program, hosts) = (
            compile("tests/programs/random.c", "openmpi"),
            hosts.join(","),
        );
        let line = format!(
            "mpirun.openmpi -host {hosts} {exec} --always --report {hosts}.json -- {}",
            program.display()
        );
        let said = self.run(&format!("{line} 1 100000"), 0);
        let expected = said.lines().filter_map(|line| {
            line.split_once(' ')
                .filter(|(_, rounds)| rounds.parse::<u64>().is_ok())?
                .0
                .parse::<u64>()
                .ok()
        });
        let report = self.report(&format!("{hosts}.json"));
        let calls = report["calls"].as_object().unwrap().values();
        assert_eq!(
            calls
                .map(|call| call["offloaded"].as_u64().unwrap())
                .sum::<u64>(),
            expected.sum::<u64>(),
            "{said}"
        );
        let total = |counter| {
            report["cards"]
                .as_array()
                .unwrap()
                .iter()
                .map(|card| card[counter].as_u64().unwrap())
                .sum::<u64>()
        };
        assert!(total("folds") > 1000, "{report}");
        assert!(
            total("switched") > 50,
            "MPI's own messages cross the cards: {report}"
        );
        (said, report)
    }

    fn report(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    /// Ends the rehearsal, and returns how many frames the DMA drivers discarded.
    fn end(mut self) -> u64 {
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
fn assert_says(said: &str, words: &str) {
    assert!(said.contains(words), "{said}");
}

#[test]
fn a_job_that_ends_or_is_killed_gives_its_room_to_the_next() {
    let mut testbed = Testbed::new("--topology star:2");
    testbed.agents(&["c0"], &[]);
    testbed.daemon("controller", "netfold controller");
    for mpi in MPIS {
        let program = compile("tests/programs/cases.c", mpi);
        for (name, succeeds) in [("one_sum", true), ("die", false), ("wrap", true)] {
            let rank = format!(
                "netfold exec --report {mpi}.json -- {} {name}",
                program.display()
            );
            let mut job = testbed.on("controller", &format!("mpirun.openmpi -host h0,h1 {rank}"));
            if mpi == "mpich" {
                // Its ranks take themselves to be on one machine, and so do without TCP.
                job = testbed.command("mpirun.mpich");
                job.args(["-launcher", "fork", "-n", "2", "sh", "-c"]);
                job.arg(format!(
                    "UCX_TLS=sysv,self exec sh lab/ssh h$PMI_RANK exec {rank}"
                ));
            }
            let output = job.output().unwrap();
            assert_eq!(
                output.status.success(),
                succeeds,
                "{mpi} {name}: {output:?}"
            );
            assert_says(
                &testbed.run("netfold status --json", 0),
                "\"free_slots\": 512",
            );
        }
        let report = testbed.report(&format!("{mpi}.json"));
        // The group is set up twice, each time with a trial round.
        assert_eq!(report["cards"][0]["folds"], 300 + 2);
    }
}

#[test]
fn jobs_run_over_raw_sockets_and_udp_and_two_at_once() {
    let mut testbed = Testbed::new("--topology star:4 --flaky-registers 0.02");
    let shim = testbed.path("shim.so");
    let built = Command::new("cc")
        .args(["-shared", "-fPIC", "tests/programs/driver_shim.c", "-o"])
        .arg(&shim)
        .status();
    assert!(built.unwrap().success());
    let kernel = format!("LD_PRELOAD={} BOARD=lab/boards/c0", shim.display());
    testbed.daemon(
        "c0",
        &format!("{kernel} netfold agent --card c0 --device nf0"),
    );
    testbed.daemon("controller", "netfold controller");

    assert_eq!(testbed.random(&HOSTS, "netfold exec").1["transport"], "raw");
    let (said, report) = testbed.random(&HOSTS, "setpriv --bounding-set=-net_raw netfold exec");
    assert_says(&said, "h3: raw sockets are refused, so using UDP");
    assert_eq!(report["transport"], "udp");
    std::thread::scope(|scope| {
        scope.spawn(|| testbed.random(&HOSTS[1..], "netfold exec --transport udp"));
        testbed.random(&HOSTS[..3], "netfold exec");
    });

    let status: Value = serde_json::from_str(&testbed.run("netfold status --json", 0)).unwrap();
    let left = json!([
        status["version"],
        status["groups"],
        status["cards"][0]["free_slots"]
    ]);
    assert_eq!(left, json!([1, [], 512]));
    assert_says(
        &testbed.run("netfold doctor", 1),
        "a controller or a doctor is using it",
    );
    assert_says(
        &testbed.run("env -u NETFOLD_SECRET_FILE netfold status", 125),
        "it wants the secret",
    );
    testbed.end();
}

#[test]
fn ranks_agree_where_their_settings_differ() {
    let mut testbed = Testbed::new("--topology star:2");
    testbed.agents(&["c0"], &[]);
    let pi = compile("examples/pi.c", "openmpi");
    let reasons = |testbed: &Testbed, setting: &str| {
        let exec = format!("netfold exec --report r.json {}", pi.display());
        let said = testbed.run(
            &format!("mpirun.openmpi -host h0 {exec} : -host h1 env {setting} {exec}"),
            0,
        );
        assert_says(&said, "pi is about 3.1415926536");
        let report = testbed.report("r.json");
        json!(["barrier", "bcast", "allreduce"].map(|call| &report["calls"][call]["reasons"]))
    };
    let all = |reason: &str| json!([{reason: 2}, {reason: 2}, {reason: 2}]);
    testbed.daemon("controller", "netfold controller");
    assert_eq!(
        reasons(&testbed, "NETFOLD_CONTROLLER=./absent"),
        all("setup_failed")
    );
    assert_eq!(
        reasons(&testbed, "NETFOLD_INTERFACE=mgmt"),
        all("setup_failed")
    );
    assert_eq!(
        reasons(&testbed, "NETFOLD_OFF= NETFOLD_HOST=H1.example"),
        json!([{}, {}, {}])
    );
    assert_eq!(
        reasons(&testbed, "NETFOLD_OFF=yes NETFOLD_SECRET_FILE=absent"),
        all("switched_off")
    );
    assert_eq!(
        reasons(&testbed, "NETFOLD_HOST=stranger"),
        all("setup_failed")
    );
    assert_eq!(
        reasons(&testbed, "NETFOLD_MIN_SIZE=8B"),
        json!([{}, {"below_min_size": 2}, {}])
    );
    assert_eq!(
        reasons(&testbed, "NETFOLD_MAX_SIZE=4"),
        json!([{}, {}, {"above_max_size": 2}])
    );
}

#[test]
fn pacing_keeps_a_dma_driver_from_discarding_frames() {
    let [paced, unpaced] = ["", "--send-gap 0"].map(|option| {
        let mut testbed = Testbed::new("--topology ring.toml --dma sume");
        testbed.agents(&["ash-nf", "birch-nf", "cedar-nf", "elm-nf"], &[]);
        testbed.daemon("controller", "netfold controller");
        let report = testbed
            .random(
                &["ash", "birch", "cedar"],
                &format!("netfold exec {option}"),
            )
            .1;
        assert_eq!(report["engine"], "rtl");
        testbed.end()
    });
    eprintln!("frames discarded: {paced} with pacing, {unpaced} without");
    assert!(paced * 10 < unpaced, "{paced} against {unpaced}");
}

#[test]
fn the_doctor_finds_the_cabling_and_names_a_swapped_cable() {
    let mut testbed = Testbed::new("--topology tree:5");
    testbed.agents(&["c0", "c1"], &["h0", "h1", "h2", "h3", "h4"]);
    let said = testbed.run("netfold doctor", 0);
    assert_eq!(
        said.matches("a test collective crossed it").count(),
        6,
        "{said}"
    );

    testbed.run(
        "netfold doctor --agent h0,h1,h2,h3,h4,c0,c1 --write found.toml",
        0,
    );
    let plan = |topology| testbed.run(&format!("netfold plan --json --topology {topology}"), 0);
    assert_eq!(plan("found.toml"), plan("tree:5"));

    let found = fs::read_to_string(testbed.path("found.toml")).unwrap();
    let swapped = found
        .replace("c1:0", "?")
        .replace("c1:1", "c1:0")
        .replace('?', "c1:1");
    fs::write(testbed.path("swapped.toml"), swapped).unwrap();
    let said = testbed.run("netfold doctor --topology swapped.toml", 1);
    assert_says(
        &said,
        "swapped cable: h0 should lead to c1:1, but leads to c1:0",
    );
    assert_says(&said, "2 faults");

    fs::write(testbed.path("wrong.toml"), found.replacen("nf0", "mgmt", 1)).unwrap();
    assert_says(
        &testbed.run("netfold doctor --topology wrong.toml", 1),
        "h0: the topology has the wrong interface",
    );
    let said = testbed.run("netfold doctor --agent h0,h0 --write broken.toml", 1);
    assert_says(&said, "another agent has --host h0 too");
    assert_says(&said, "no probe from h0 reaches a card");
    assert!(!testbed.path("broken.toml").exists());
}

#[test]
fn the_doctor_names_a_dead_link_a_wrong_bitstream_and_an_absent_agent() {
    let mut testbed = Testbed::new("--topology ring.toml --cut ash-nf:1 --stock cedar-nf");
    testbed.agents(
        &["ash-nf", "birch-nf", "cedar-nf"],
        &["ash", "birch", "cedar", "elm"],
    );
    let said = testbed.run("netfold doctor", 1);
    assert_says(
        &said,
        "dead link: no probe crosses between ash-nf:1 and birch-nf:0",
    );
    assert_says(&said, "card cedar-nf: wrong bitstream: its ID is 0x1da02");
    assert_says(&said, "card elm-nf: no agent answers at 10.77.0.9:20039");
    assert_says(&said, "ash - ash-nf:dma: a test collective crossed it");
    assert_says(&said, "3 faults");
    assert_says(
        &testbed.run("netfold controller", 125),
        "card cedar-nf: wrong bitstream",
    );
}

#[test]
fn a_rank_that_reports_still_gets_its_signals() {
    let folder = TempDir::new().unwrap();
    let script = "trap 'exit 7' USR1; kill -USR1 $PPID; for _ in $(seq 600); do sleep 0.1; done";
    let mut exec = Command::new(NETFOLD);
    exec.args([
        "exec",
        "--controller",
        "./absent",
        "--report",
        "r.json",
        "sh",
        "-c",
        script,
    ]);
    exec.current_dir(&folder)
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    assert_eq!(exec.output().unwrap().status.code(), Some(7));
}
