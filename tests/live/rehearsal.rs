//! A testbed's own commands, on the machines of `netfold sim`.
//!
//! Most jobs use Open MPI. Over TCP here, Debian's MPICH often hangs in `MPI_Finalize`, plugin or no plugin.

use super::testbed::{Testbed, assert_says};
use super::*;

const HOSTS: [&str; 4] = ["h0", "h1", "h2", "h3"];

#[test]
fn a_job_that_ends_or_is_killed_gives_its_room_to_the_next() {
    let mut testbed = Testbed::new("--topology star:2");
    testbed.agents(&["c0"], &[]);
    testbed.daemon("controller", "netfold controller");
    for mpi in MPIS {
        let program = compile("tests/programs/cases.c", mpi);
        for (name, succeeds) in [("one_sum", true), ("die", false), ("wrap", true)] {
            let rank = format!(
                "netfold exec --always --report {mpi}.json -- {} {name}",
                program.display()
            );
            let mut job = testbed.on("controller", &format!("mpirun.openmpi -host h0,h1 {rank}"));
            if mpi == "mpich" {
                // MPICH's ranks believe that they are on one machine, and so use no TCP.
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
        // Setting the group up takes two trial rounds.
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

    let report = testbed.random(&HOSTS, "netfold exec --transport raw").1;
    assert_eq!(report["transport"], "raw");
    let report = testbed
        .random(&HOSTS, "setpriv --bounding-set=-net_raw netfold exec")
        .1;
    assert_eq!(report["transport"], "udp");
    std::thread::scope(|scope| {
        scope.spawn(|| testbed.random_beside_another(&HOSTS[1..], "netfold exec --transport raw"));
        testbed.random_beside_another(&HOSTS[..3], "netfold exec");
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
fn udp_is_the_default_and_a_host_that_filters_it_changes_to_raw_sockets() {
    let mut testbed = Testbed::new("--topology star:2");
    testbed.agents(&["c0"], &[]);
    testbed.daemon("controller", "netfold controller");
    let pi = compile("examples/pi.c", "openmpi");
    let run = |exec: &str| {
        let line = format!(
            "mpirun.openmpi -host h0,h1 {exec} --always --report r.json {}",
            pi.display()
        );
        let said = testbed.run(&line, 0);
        assert_says(&said, "pi is about 3.1415926536");
        let report = testbed.report("r.json");
        let folded = report["cards"][0]["folds"].as_u64() > Some(4);
        let offloaded = &report["calls"]["allreduce"]["offloaded"];
        (said, json!([report["transport"], offloaded, folded]))
    };
    let (said, outcome) = run("netfold exec");
    assert_eq!(outcome, json!(["udp", 2, true]));
    assert!(!said.contains("UDP did not work"), "{said}");

    let filter =
        "echo 1 > /proc/sys/net/ipv4/conf/all/rp_filter && ip route add blackhole 10.79.0.1";
    assert!(testbed.on("h0", filter).status().unwrap().success());
    let (said, outcome) = run("netfold exec");
    assert_eq!(outcome, json!(["raw", 2, true]));
    assert_says(&said, "h0: UDP did not work");
    for exec in [
        "netfold exec --transport udp",
        "setpriv --bounding-set=-net_raw netfold exec",
    ] {
        let (said, outcome) = run(exec);
        assert_eq!(outcome, json!(["udp", 0, false]));
        assert_says(&said, "reverse-path filter");
    }
}

#[test]
fn ranks_agree_where_their_settings_differ() {
    let mut testbed = Testbed::new("--topology star:2");
    testbed.agents(&["c0"], &[]);
    let pi = compile("examples/pi.c", "openmpi");
    let reasons = |testbed: &Testbed, setting: &str| {
        let exec = format!("netfold exec --always --report r.json {}", pi.display());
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

#[test]
fn a_tuned_table_takes_the_place_of_the_estimate() {
    let mut testbed = Testbed::new("--topology star:3");
    testbed.agents(&["c0"], &[]);
    testbed.daemon("controller", "netfold controller");
    let mpirun = "mpirun.openmpi -host h0,h1,h2";
    let said = testbed.run(
        &format!("{mpirun} netfold tune --max-size 512 --iterations 2"),
        0,
    );
    assert_says(&said, "22 of 22: exscan on 2 hosts");
    assert_says(&said, "at which simulated cards beat Open MPI");
    let status: Value = serde_json::from_str(&testbed.run("netfold status --json", 0)).unwrap();
    let mut table = testbed.report("tuning.json");
    assert_eq!(
        json!([table["version"], table["simulated"]]),
        json!([1, true])
    );
    let rows = table["rows"].as_array_mut().unwrap();
    assert!(status["cards"][0]["counters"]["folds"].as_u64() > Some(8 * rows.len() as u64));
    assert_says(
        &testbed.run("mpirun.openmpi -host h0:2 netfold tune -o no.json", 2),
        "one rank on each",
    );

    // The estimate offloads both calls. These times say that only the Bcast gains.
    for row in rows {
        assert!(row["offload_us"].as_f64() > Some(0.0) && row["host_us"].as_f64() > Some(0.0));
        let offload_us = if row["collective"] == "bcast" { 1 } else { 3 };
        (row["offload_us"], row["host_us"]) = (json!(offload_us), json!(2));
    }
    fs::write(testbed.path("edited.json"), table.to_string()).unwrap();
    testbed.kill("controller");
    testbed.daemon("controller", "netfold controller --tuning edited.json");
    let pi = compile("examples/pi.c", "openmpi");
    testbed.run(
        &format!("{mpirun} netfold exec --report r.json {}", pi.display()),
        0,
    );
    let calls = &testbed.report("r.json")["calls"];
    assert_eq!(
        json!([calls["bcast"]["offloaded"], calls["allreduce"]["reasons"]]),
        json!([3, {"no_gain": 3}])
    );
    testbed.end();
}

#[test]
fn direct_copies_arrive_over_udp() {
    let mut testbed = Testbed::new("--topology star:4");
    testbed.agents(&["c0"], &[]);
    testbed.daemon("controller", "netfold controller");
    let early = compile("tests/programs/early.c", "openmpi");
    let rank = format!(
        "netfold exec --transport udp --report r.json {} late_bystander",
        early.display()
    );
    testbed.run(
        &format!("timeout 60 mpirun.openmpi -host h0,h1,h2,h3 {rank}"),
        0,
    );
    assert_eq!(testbed.report("r.json")["cards"][0]["forwarded"], 4);
    testbed.end();
}

#[test]
fn the_self_test_passes_a_stand_in_board_and_spares_one_in_use() {
    let mut testbed = Testbed::new("--topology ring:2 --dma sume");
    let line = "sh lab/ssh h0 netfold selftest --device lab/boards/c0";
    let said = testbed.run(line, 0);
    for words in [
        "which is this netfold's",
        "ok       ALU 3",
        "ok       port 3",
        "0 faults",
        "--clock 200MHz",
    ] {
        assert_says(&said, words);
    }
    testbed.agents(&["c0", "c1"], &[]);
    testbed.daemon("controller", "netfold controller");
    assert_says(&testbed.run(line, 125), "add --force");
}
