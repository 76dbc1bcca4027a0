//! How programs are built, started and debugged.

use super::*;

const SOURCE: &str = "tests/programs/transparency.c";

#[test]
fn a_static_mpi_is_refused_even_behind_a_script() {
    let flags = "-s -I/usr/include/x86_64-linux-gnu/mpich -l:libmpich.a -lucp -lucs -lhwloc -lm";
    let run = Run::new("-n 2", "./pi", &[]).building("pi", "cc", "examples/pi.c", flags);
    let run = run
        .finish()
        .with_status(2)
        .saying("linked statically with MPI");
    let line = format!("exec {}/pi", run.folder.path().display());
    for verb in ["run", "profile"] {
        let run = Run::of(
            verb,
            &[NETFOLD],
            "-n 2 --mpi mpich",
            "sh".as_ref(),
            &["-c", &line],
        )
        .finish();
        assert_ne!(run.saying("linked statically with MPI").status, Some(0));
    }
}

#[test]
fn several_programs_make_one_job() {
    let programs = MPIS.map(|mpi| compile(SOURCE, mpi).display().to_string());
    let second = |program| ["program_number", ":", "-np", "3", program, "program_number"];
    for program in &programs {
        let run = Run::new("-n 1", program, &second(program)).succeed();
        assert!(
            run.stdout.contains("rank 0 of 4: program 0, sum 3")
                && run.stdout.contains("rank 3 of 4: program 1")
        );
        assert_eq!((run.offloaded(), run.counters("/folds")), (4, vec![1]));
    }
    let refused = |words: &[&str]| Run::new("", &programs[0], words).finish().with_status(2);
    refused(&second(&programs[1])).saying("build them with one MPI");
    refused(&[":", "-n", "2"]).saying("a program is missing");
    refused(&[":", "./absent"]).saying("no such program");
    refused(&[":", "-host", "h", "true"]).saying("-host: a program can have");
}

#[test]
fn buffers_on_a_stand_in_gpu_mix_with_the_hosts() {
    for (mpi, vendor) in MPIS.into_iter().zip(["CUDA", "HIP"]) {
        let (compiler, source) = (format!("mpicc.{mpi}"), "tests/programs/gpu.c");
        let run = Run::new(
            &format!("-n 4 --always --mpi {mpi}"),
            "./program",
            &["mixed"],
        )
        .building(
            "libgpu.so",
            &compiler,
            source,
            &format!("-DLIBRARY -D{vendor} -shared -fPIC"),
        )
        .building("program", &compiler, source, "./libgpu.so")
        .succeed();
        assert_eq!(run.offloaded(), 20);
        assert!(run.counters("/folds")[0] >= 5);
    }
}

/// The MPI library has reports of its own, in whose stacks netfold is only a caller. So a stack counts by its first frame
/// outside the C library and the checker.
fn assert_no_report(log: &str) {
    let (ours, libraries) = (
        ["libnetfold-", " tidy"],
        [
            "libmpi",
            "libopen",
            "pmix",
            "mca_",
            "libevent",
            "hwloc",
            "???",
            "unknown module",
        ],
    );
    let has = |frame: &str, names: &[&str]| names.iter().any(|name| frame.contains(name));
    for stack in log.replace("   at 0x", "#0 ").split("#0 ").skip(1) {
        let culprit = stack
            .lines()
            .find(|frame| has(frame, &ours) || has(frame, &libraries));
        assert!(!culprit.is_some_and(|frame| has(frame, &ours)), "{stack}");
    }
}

/// Each rank has a log of its own, so that their lines do not mix.
fn logs(run: &Finished) -> String {
    let files = fs::read_dir(&run.folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let logs = files.filter(|path| path.file_stem().unwrap() == "log");
    logs.map(|path| fs::read_to_string(path).unwrap()).collect()
}

#[test]
fn sanitizers_report_nothing_of_netfolds() {
    for sanitizer in ["address", "thread"] {
        for (verb, options) in [("run", "-n 2 --always"), ("emulate", "-n 2 --latency 1us")] {
            let mut run = Run::of(verb, &[NETFOLD], options, "./program".as_ref(), &["tidy"])
                .building(
                    "program",
                    "mpicc.openmpi",
                    SOURCE,
                    &format!("-g -fsanitize={sanitizer}"),
                );
            run.command
                .env("LSAN_OPTIONS", "exitcode=0:log_path=log")
                .env("TSAN_OPTIONS", "exitcode=0:log_path=log");
            let run = run.succeed();
            assert_no_report(&logs(&run));
            assert!(verb != "run" || run.offloaded() == 18);
        }
    }
}

#[test]
fn valgrind_reports_nothing_of_netfolds() {
    let program = compile(SOURCE, "openmpi");
    for tool in ["--leak-check=full", "--tool=helgrind"] {
        let words = [
            "-q",
            "--log-file=log.%p",
            tool,
            program.to_str().unwrap(),
            "tidy",
        ];
        let run = Run::new("-n 2 --always", "valgrind", &words).succeed();
        assert_no_report(&logs(&run));
        assert_eq!(run.offloaded(), 18);
    }
}

/// The wheel is built for the newest MPIs, and calls each function that it finds.
#[test]
fn the_wheel_of_mpi4py_works_with_buffers_and_objects() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mpi4py-wheel");
    let mpich = folder.join("libmpi.so.12");
    if !mpich.exists() {
        build(Command::new("python3").args(["-m", "venv"]).arg(&folder));
        build(Command::new(folder.join("bin/pip")).args([
            "install",
            "--only-binary=:all:",
            "mpi4py==4.1.2",
        ]));
        // Debian has another name for the library that the wheel wants.
        std::os::unix::fs::symlink("/usr/lib/x86_64-linux-gnu/libmpich.so.12", &mpich).unwrap();
    }
    let script = "
from array import array
from mpi4py import MPI
world = MPI.COMM_WORLD
values, everyone = array('d', [1]), array('d', [0] * 3)
world.Allreduce(MPI.IN_PLACE, values)
world.Iallgather(values, everyone).Wait()
assert list(everyone) == [3, 3, 3]
assert world.gather({world.rank}, root=1) == ([{0}, {1}, {2}] if world.rank == 1 else None)
";
    for (mpi, library) in MPIS.into_iter().zip(["libmpi.so.40", "libmpi.so.12"]) {
        let mut run = Run::new(
            &format!("-n 3 --always --mpi {mpi}"),
            folder.join("bin/python"),
            &["-c", script],
        );
        run.command
            .env("MPI4PY_LIBMPI", library)
            .env("LD_LIBRARY_PATH", &folder);
        let run = run.succeed();
        assert_eq!((run.offloaded(), run.counters("/folds")), (12, vec![4]));
    }
}

#[test]
fn folds_and_starts_stay_within_their_memory() {
    let program = compile("tests/programs/coverage.c", "openmpi");
    let words = [
        "-q",
        "--undef-value-errors=no",
        program.to_str().unwrap(),
        "edges",
    ];
    let run = Run::new("-n 2 --always", "valgrind", &words).succeed();
    assert!(!run.stderr.contains("Invalid "), "{}", run.stderr);
    assert_eq!(run.offloaded(), 4);
}
