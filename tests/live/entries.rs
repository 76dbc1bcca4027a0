//! The ways in which programs enter MPI.

use super::*;

fn offloaded(run: &Finished) -> Value {
    let calls = &run.report()["calls"];
    json!(["barrier", "bcast", "reduce", "allreduce"].map(|call| &calls[call]["offloaded"]))
}

#[test]
fn fortran_by_each_binding() {
    for mpi in MPIS {
        let run = Run::new("-n 3", compile("tests/programs/bindings.f90", mpi), &[]).succeed();
        assert_eq!(offloaded(&run), json!([9, 3, 3, 9]), "{mpi}");
        assert_eq!(run.counters("/folds"), [14]);
    }
}

#[test]
fn cpp_with_its_own_types() {
    for mpi in MPIS {
        let run = Run::new("-n 3", compile("tests/programs/bindings.cpp", mpi), &[]).succeed();
        assert_eq!(run.counters("/folds"), [2]);
    }
}

#[test]
fn an_unknown_mpi_is_left_alone_with_one_line() {
    let source = "tests/programs/unknown_mpi.c";
    let run = Run::new("-n 2", "env", &["./program"])
        .building("libother.so", "cc", source, "-DLIBRARY -shared -fPIC")
        .building("program", "cc", source, "./libother.so")
        .succeed();
    assert_eq!(
        run.stderr
            .matches("libother.so (Other 2.5) is neither")
            .count(),
        1
    );
    assert_eq!(run.counters("/received"), [0]);
}

#[test]
fn large_counts_mix_with_ordinary_ones() {
    let run = case("arguments large_counts", "mpich", "").succeed();
    assert_eq!(offloaded(&run), json!([0, 4, 4, 4]));
    assert_eq!(run.counters("/folds"), [6]);
}

/// Debian's mpi4py, which loads Open MPI with `dlopen`.
#[test]
fn python() {
    let script = "
from array import array
from mpi4py import MPI
world = MPI.COMM_WORLD
values = array('d', [world.rank, 1])
world.Allreduce(MPI.IN_PLACE, values)
assert list(values) == [3, 3]
assert world.bcast({'from': world.rank}, root=2) == {'from': 2}
";
    let run = Run::new("-n 3 --mpi openmpi", "/usr/bin/python3", &["-c", script]).succeed();
    assert_eq!(offloaded(&run), json!([0, 6, 0, 3]));
    assert_eq!(run.counters("/folds"), [3]);
}

#[test]
fn another_wrapper_works_before_or_after_the_plugin() {
    for mpi in MPIS {
        let cases = compile("tests/programs/cases.c", mpi);
        for (order, seen) in [
            ("./profiler.so:$LD_PRELOAD", 4),
            ("$LD_PRELOAD:./profiler.so", 2),
        ] {
            let line = format!("LD_PRELOAD={order} exec \"$0\" profiled");
            let run = Run::new(
                "-n 2 --always",
                "sh",
                &["-c", &line, cases.to_str().unwrap()],
            );
            let run = run.building(
                "profiler.so",
                &format!("mpicc.{mpi}"),
                "tests/programs/profiler.c",
                "-shared -fPIC",
            );
            let run = run.succeed();
            let counts =
                ["init", "allreduce", "finalize"].map(|name| run.stdout.matches(name).count());
            assert_eq!(counts, [2, seen, 2], "{mpi} {order}");
            let once =
                json!({"offloaded": 2, "fallback": 2, "reasons": {"unsupported_datatype": 2}});
            assert_eq!(run.report()["calls"]["allreduce"], once);
            assert_eq!(run.counters("/folds"), [1]);
        }
    }
}
