//! Exit statuses, standard streams, reports and clean-up. `Finished` checks that nothing is left behind.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, geteuid};

use super::*;

const PI: &str = "pi is about 3.1415926536, from 1000000 steps on 8 ranks\n";

#[test]
fn the_example_runs_and_is_reported() {
    for mpi in MPIS {
        let run = Run::new("-n 8 --require-offload", compile("examples/pi.c", mpi), &[]);
        fs::write(run.folder.path().join("report.json"), [b'x'; 99_999]).unwrap();
        let run = run
            .succeed()
            .saying("8 ranks on tree:8, 4 simulated cards, raw sockets");
        assert_eq!(run.stdout, PI);
        let report = run.report();
        let head = ["version", "engine", "transport"].map(|key| report[key].clone());
        assert_eq!(head, [json!(1), json!("rtl"), json!("raw")]);
        let all = json!({"offloaded": 8, "fallback": 0, "reasons": {}});
        let calls = json!({"bcast": all, "barrier": all, "reduce": all, "allreduce": all});
        assert_eq!(report["calls"], calls);
        assert_eq!(report["cards"][0]["name"], "c0");
        assert_eq!(run.counters("/folds"), [4; 4]);
    }
}

#[test]
fn it_needs_no_root() {
    const NOBODY: u32 = 65534;
    for mpi in MPIS {
        let mut run = Run::through(
            &["env", "./netfold"],
            "-n 8 --transport raw",
            "./pi".as_ref(),
            &[],
        );
        for (from, to) in [
            (NETFOLD.into(), "netfold"),
            (compile("examples/pi.c", mpi), "pi"),
        ] {
            // A copy made by this process could be open in a child that another test is starting.
            let copied = Command::new("cp")
                .arg(from)
                .arg(run.folder.path().join(to))
                .status();
            assert!(copied.unwrap().success());
        }
        if geteuid().is_root() {
            for name in ["", "tmp"] {
                chown(run.folder.path().join(name), Some(NOBODY), Some(NOBODY)).unwrap();
            }
            run.command
                .uid(NOBODY)
                .gid(NOBODY)
                .env("HOME", "/nonexistent");
        }
        let run = run.succeed();
        assert_eq!((run.stdout.as_str(), run.offloaded()), (PI, 32));
    }
}

#[test]
fn where_namespaces_are_forbidden_it_uses_unix_sockets() {
    let forbid = "echo 0 >/proc/sys/user/max_net_namespaces && exec \"$@\"";
    let start = ["unshare", "-Ur", "sh", "-c", forbid, "sh", NETFOLD];
    let pi = compile("examples/pi.c", "openmpi");
    let run = Run::through(&start, "-n 8", &pi, &[])
        .succeed()
        .saying("cards, Unix sockets");
    assert_eq!((run.stdout.as_str(), run.offloaded()), (PI, 32));
    let insisted = Run::through(&start, "-n 8 --transport raw", &pi, &[]).finish();
    insisted.with_status(125).saying("use --transport unix");
}

#[test]
fn a_program_without_mpi_gets_its_arguments_and_gives_its_status() {
    for mpi in MPIS {
        let options = format!("-n 1 --mpi {mpi}");
        let run = Run::new(&options, "echo", &["a b", ":", "-n", "$HOME"]).succeed();
        assert_eq!(run.stdout, "a b : -n $HOME\n");
        let required = format!("{options} --require-offload");
        Run::new(&required, "sh", &["-c", "exit 7"])
            .finish()
            .with_status(7);
        Run::new(&required, "true", &[])
            .finish()
            .with_status(125)
            .saying("no call was offloaded");
    }
}

#[test]
fn a_timeout_stops_everything_and_still_reports() {
    for mpi in MPIS {
        let run = case("cases hang", mpi, "--timeout 6s")
            .finish()
            .with_status(124);
        assert_eq!(run.report()["engine"], "rtl");
    }
}

#[test]
fn a_crashing_rank_ends_the_run() {
    for mpi in MPIS {
        let run = case("cases crash", mpi, "").finish();
        assert!(
            !matches!(run.status, None | Some(0 | 124 | 125)),
            "{}",
            run.stderr
        );
        assert_eq!(run.counters("/folds"), [1]);
    }
}

#[test]
fn a_signal_stops_everything() {
    for (mpi, signal) in MPIS
        .into_iter()
        .flat_map(|m| [(m, Signal::SIGINT), (m, Signal::SIGTERM)])
    {
        let Run {
            mut command,
            folder,
        } = case("cases hang", mpi, "");
        command
            .process_group(0)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        assert_eq!(line, "going\n");
        // Ctrl-C goes to the whole process group.
        let pid = Pid::from_raw(child.id() as i32);
        (if signal == Signal::SIGINT {
            killpg(pid, signal)
        } else {
            kill(pid, signal)
        })
        .unwrap();
        Finished::new(child.wait_with_output().unwrap(), folder).with_status(128 + signal as i32);
    }
}

#[test]
fn mistakes_exit_2_and_name_the_mend() {
    let pi = compile("examples/pi.c", "openmpi");
    for (options, words) in [
        ("-n 0", "from 1 to 256"),
        ("--topology tree:300", "at most 256 ranks"),
        ("--topology star:5", "tree:N takes more"),
        ("--topology absent.toml", "absent.toml: cannot read"),
        ("--loss 5", "from 0 to 1"),
        ("--timeout soon", "such as 90s"),
        ("--mpi mpich", "is linked with openmpi"),
        ("--report absent/report.json", "cannot write it"),
    ] {
        Run::new(options, &pi, &[])
            .finish()
            .with_status(2)
            .saying(words);
    }
    Run::new("", "./absent", &[])
        .finish()
        .with_status(2)
        .saying("no such program");
}

#[test]
fn a_missing_mpirun_names_its_package() {
    for (mpi, package) in MPIS.into_iter().zip(["`openmpi-bin`", "`mpich`"]) {
        let mut run = Run::new(&format!("--mpi {mpi}"), "/bin/true", &[]);
        run.command.env("PATH", "/nonexistent");
        run.finish().with_status(125).saying(package);
    }
}

#[test]
fn a_wrapped_program_gets_its_own_mpirun_or_an_error() {
    for (mpi, other) in [("mpich", "openmpi"), ("openmpi", "mpich")] {
        let pi = compile("examples/pi.c", mpi);
        let arguments = ["A=1", pi.to_str().unwrap()];
        assert_eq!(Run::new("-np 8", "env", &arguments).succeed().stdout, PI);
        let run = Run::new(&format!("-n 2 --mpi {other}"), "env", &arguments).finish();
        assert_eq!(
            run.with_status(125)
                .saying("name its MPI with --mpi")
                .stdout,
            ""
        );
    }
}
