//! `netfold run`, with real MPI programs.

#![cfg(feature = "sim")]

mod algorithms;
mod arguments;
mod attached;
mod awkward;
mod bad_links;
mod communicators;
mod contract;
mod coverage;
mod early;
mod entries;
mod hpcc;
mod inside;
mod installations;
mod job;
mod newcomer;
mod nonblocking;
mod random;
mod recovery;
mod rehearsal;
mod sharing;
mod soak;
mod studies;
mod table;
mod testbed;
mod timed;
mod transparency;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{LazyLock, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;

const MPIS: [&str; 2] = ["openmpi", "mpich"];
const NETFOLD: &str = env!("CARGO_BIN_EXE_netfold");

/// Compiles a C, C++ or Fortran file, once.
fn compile(source: &str, mpi: &str) -> PathBuf {
    static BUILT: LazyLock<Mutex<HashMap<String, PathBuf>>> = LazyLock::new(Mutex::default);
    let name = format!("{}.{mpi}", source.replace('/', "-"));
    let build = |name: &String| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let fresh = path.with_extension(std::process::id().to_string());
        let compiler = match source.rsplit('.').next() {
            Some("c") => "mpicc",
            Some("cpp") => "mpicxx",
            _ => "mpif90",
        };
        let status = Command::new(format!("{compiler}.{mpi}"))
            .args(["-O2", "-Wall", "-Werror", source, "-o"])
            .arg(&fresh)
            .status()
            .unwrap_or_else(|_| panic!("install the package lib{mpi}-dev"));
        assert!(status.success());
        fs::rename(fresh, &path).unwrap();
        path
    };
    BUILT
        .lock()
        .unwrap()
        .entry(name)
        .or_insert_with_key(build)
        .clone()
}

/// Runs a compiler, or another tool that must succeed.
#[track_caller]
fn build(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// A run of the test case `name`, given as `PROGRAM NAME`, on four ranks unless `options` say otherwise.
fn case(name: &str, mpi: &str, options: &str) -> Run {
    let (program, name) = name.split_once(' ').unwrap();
    let ranks = if options.contains("-n ") { "" } else { "-n 4" };
    let program = compile(&format!("tests/programs/{program}.c"), mpi);
    Run::new(&format!("{ranks} {options}"), program, &[name])
}

fn on_both(name: &str, options: &str) -> [Finished; 2] {
    MPIS.map(|mpi| case(name, mpi, &format!("--timeout 2m {options}")).succeed())
}

/// One run, with a working folder and a temporary folder of its own.
struct Run {
    command: Command,
    folder: TempDir,
}

struct Finished {
    status: Option<i32>,
    stdout: String,
    stderr: String,
    folder: TempDir,
}

impl Run {
    fn new(options: &str, program: impl AsRef<Path>, arguments: &[&str]) -> Self {
        Self::through(&[NETFOLD], options, program.as_ref(), arguments)
    }

    /// `start` is the command line to run in place of `netfold`.
    fn through(start: &[&str], options: &str, program: &Path, arguments: &[&str]) -> Self {
        Self::of("run", start, options, program, arguments)
    }

    fn of(verb: &str, start: &[&str], options: &str, program: &Path, arguments: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("tmp")).unwrap();
        let mut command = Command::new(start[0]);
        command
            .args(&start[1..])
            .arg(verb)
            .args(options.split_whitespace());
        for (option, value) in [("--timeout", "10m"), ("--report", "report.json")] {
            if !options.contains(option) {
                command.args([option, value]);
            }
        }
        command.arg("--").arg(program).args(arguments);
        command
            .current_dir(&folder)
            .env("TMPDIR", folder.path().join("tmp"));
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        Self { command, folder }
    }

    /// Compiles `source` into the run's folder as `name`.
    fn building(self, name: &str, compiler: &str, source: &str, options: &str) -> Self {
        let source = std::path::absolute(source).unwrap();
        build(
            Command::new(compiler)
                .arg(source)
                .args(["-o", name])
                .args(options.split_whitespace())
                .current_dir(&self.folder),
        );
        self
    }

    fn finish(mut self) -> Finished {
        let output = self.command.output().unwrap();
        Finished::new(output, self.folder)
    }

    fn succeed(self) -> Finished {
        self.finish().with_status(0)
    }
}

impl Finished {
    /// Every run of every test must leave no process and no temporary file.
    fn new(output: Output, folder: TempDir) -> Self {
        let left = Vec::from_iter(fs::read_dir(folder.path().join("tmp")).unwrap());
        assert!(left.is_empty(), "files were left: {left:?}");
        for process in procfs::process::all_processes().unwrap().flatten() {
            let ours = process.cwd().is_ok_and(|cwd| cwd == folder.path());
            assert!(!ours, "a process was left: {:?}", process.cmdline());
        }
        Self {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
            folder,
        }
    }

    #[track_caller]
    fn with_status(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    fn saying(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "{}", self.stderr);
        self
    }

    fn report(&self) -> Value {
        serde_json::from_slice(&fs::read(self.folder.path().join("report.json")).unwrap()).unwrap()
    }

    fn offloaded(&self) -> u64 {
        let report = self.report();
        let calls = report["calls"].as_object().unwrap().values();
        calls.map(|call| call["offloaded"].as_u64().unwrap()).sum()
    }

    /// How many calls were not offloaded, by reason.
    fn reasons(&self) -> Value {
        let mut sums = HashMap::<String, u64>::new();
        for call in self.report()["calls"].as_object().unwrap().values() {
            for (reason, count) in call["reasons"].as_object().unwrap() {
                *sums.entry(reason.clone()).or_default() += count.as_u64().unwrap();
            }
        }
        json!(sums)
    }

    /// One counter of each card, by its JSON pointer.
    fn counters(&self, pointer: &str) -> Vec<u64> {
        let report = self.report();
        let cards = report["cards"].as_array().unwrap().iter();
        cards
            .map(|card| card.pointer(pointer).unwrap().as_u64().unwrap())
            .collect()
    }
}
