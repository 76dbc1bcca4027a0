//! Debian's HPC Challenge benchmark, as packaged.

use super::*;

#[test]
fn hpcc_succeeds_with_its_collectives_offloaded() {
    let run = Run::new("-n 4 --require-offload", "hpcc", &[]);
    let input = "/usr/share/doc/hpcc/examples/_hpccinf.txt";
    fs::copy(input, run.folder.path().join("hpccinf.txt")).expect("install the package hpcc");
    let run = run.succeed();
    eprintln!("{}", run.stderr);
    let output = fs::read_to_string(run.folder.path().join("hpccoutf.txt")).unwrap();
    assert!(output.lines().any(|line| line == "Success=1"));

    let report = run.report();
    for (call, allowed) in [
        ("bcast", &["empty"][..]),
        ("barrier", &[]),
        ("reduce", &["no_gain"]),
        ("allreduce", &[]),
    ] {
        let call = &report["calls"][call];
        assert!(call["offloaded"].as_u64() > Some(100), "{call}");
        let mut reasons = call["reasons"].as_object().unwrap().keys();
        assert!(
            reasons.all(|r| r == "single_rank" || allowed.contains(&r.as_str())),
            "{call}"
        );
    }
    assert!(run.counters("/folds")[0] >= run.offloaded() / 4);
}
