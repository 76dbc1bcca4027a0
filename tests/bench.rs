//! `netfold bench`.

#![cfg(feature = "sim")]

use std::process::{Command, Output};

use serde_json::{Value, json};

fn bench(arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_netfold"));
    command
        .arg("bench")
        .args(arguments.split(' '))
        .output()
        .unwrap()
}

fn document(arguments: &str) -> Value {
    serde_json::from_slice(&bench(&format!("{arguments} --json")).stdout).unwrap()
}

#[test]
fn its_json_follows_the_contract() {
    let printed = document("bcast --sizes 8,4KiB --seed 3");
    let head = ["version", "engine", "topology", "algorithm", "seed"].map(|key| &printed[key]);
    assert_eq!(json!(head), json!([1, "rtl", "tree:8", "tree", 3]));
    let row = &printed["rows"][1];
    let fixed = ["collective", "ranks", "bytes", "floor_us", "verified"].map(|key| &row[key]);
    assert_eq!(json!(fixed), json!(["bcast", 8, 4096, 17.478, true]));
    assert!(
        row["offload_us"].as_f64() < row["host_us"].as_f64() && row["host_algorithm"].is_string()
    );
    let parts = row["breakdown_us"].as_object().unwrap().values();
    let sum: f64 = parts.map(|part| part.as_f64().unwrap()).sum();
    assert!((sum - row["offload_us"].as_f64().unwrap()).abs() < 0.003);
}

#[test]
fn the_same_seed_gives_the_same_bytes() {
    let arguments = "reduce --sizes 9000 --loop 5 --skew 9us --loss 2% --reorder 2% --json";
    let [first, again] = [(); 2].map(|()| bench(arguments));
    assert!(first.status.success() && first.stdout == again.stdout);
}

#[test]
fn each_condition_is_an_option_and_takes_effect() {
    let base = "allreduce --topology star:3 --sizes 64KiB";
    let reference = document(base);
    for (option, key, value, time) in [
        ("--link-rate 1Gbps", "link_bits_per_s", 1e9, "offload_us"),
        ("--framing 100", "framing_bytes", 100.0, "offload_us"),
        ("--cable 1us", "cable_us", 1.0, "offload_us"),
        ("--clock 50MHz", "clock_hz", 5e7, "offload_us"),
        ("--mac 2us", "mac_us", 2.0, "offload_us"),
        ("--switch 2us", "switch_us", 2.0, "host_us"),
        ("--call-cost 9us", "call_cost_us", 9.0, "offload_us"),
        ("--frame-cost 1us", "frame_cost_us", 1.0, "offload_us"),
        ("--driver-cost 1us", "driver_cost_us", 1.0, "offload_us"),
        ("--host-to-wire 3us", "host_to_wire_us", 3.0, "offload_us"),
        (
            "--clock 10MHz --port-buffer 2000",
            "port_buffer_bytes",
            2000.0,
            "overflowed",
        ),
    ] {
        let printed = document(&format!("{base} {option}"));
        assert_eq!(printed["conditions"][key].as_f64(), Some(value));
        assert!(
            printed["rows"][0][time].as_f64() > reference["rows"][0][time].as_f64(),
            "{option}"
        );
    }
}

#[test]
fn mistakes_exit_2_before_anything_runs() {
    for (arguments, words) in [
        (
            "bcast --algorithm tre",
            "choose from auto, tree, binomial, chain, doubling, adaptive, striped, all",
        ),
        (
            "bcast --topology mesh:4",
            "ring:N, torus:XxY, hypercube:D, openflow:N, fattree:K",
        ),
        ("bcast --topology ring:4 -n 5", "give 1 to 4"),
        ("bcast --link-rate 10G,fast", "give bits a second"),
        ("bcast --cable 1ns,2ns --seed 1-5000", "at most 10000 rows"),
        ("bcast --traffic 100%", "up to 99%"),
        ("bcast --sizes 256MiB --jobs 1,4", "4 GiB in all"),
        ("bcast --split", "--store"),
        ("bcast --store /dev/null/rows", "cannot keep rows"),
        (
            "bcast --store rows --pcap frames.pcapng",
            "leave out --store",
        ),
        ("scan+bcast", "time it alone"),
        ("scan --algorithm chain", "a schedule of its own"),
        (
            "bcast --schedule s.json --multicast off",
            "is for an --algorithm",
        ),
        ("bcast --multicast of", "choose from on, off"),
        ("bcast --topology ring:2,ring:1", "on ring:1: one rank"),
        ("gatherv", "choose from barrier, bcast"),
        ("allreduce --sizes 8,12", "give a multiple of 8"),
        ("bcast --sizes 0", "1 or more"),
        ("bcast --sizes 1GiB", "4 GiB in all"),
        ("bcast --root 8", "give 0 to 7"),
        ("bcast --skew 100", "with a unit"),
        ("bcast --loop 0", "1..=100000"),
        ("reduce --datatype char", "choose from i32"),
    ] {
        let output = bench(arguments);
        assert_eq!(
            (output.status.code(), output.stdout.len()),
            (Some(2), 0),
            "{arguments}"
        );
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(words),
            "{arguments}"
        );
    }
}

#[test]
fn a_sweep_has_a_row_for_each_combination_in_order() {
    let sweep = "barrier --topology ring:3,openflow:3 --algorithm chain,Doubling --multicast on,off --seed 4-5";
    let rows = document(sweep)["rows"].take();
    assert_eq!(rows.as_array().unwrap().len(), 16);
    let mut alone =
        document("barrier --topology openflow:3 --algorithm doubling --multicast off --seed 4");
    assert_eq!(rows[14], alone["rows"][0].take());

    let csv = String::from_utf8(bench(&format!("{sweep} --csv")).stdout).unwrap();
    assert_eq!(csv.lines().count(), 17);
    assert!(
        csv.lines()
            .nth(15)
            .unwrap()
            .starts_with("barrier,openflow:3,doubling,false,0.0,4,3,0,")
    );
}

#[test]
fn under_loss_the_time_grows_about_linearly_with_the_way() {
    for algorithm in ["chain", "tree"] {
        let [short, long] = [32, 128].map(|hosts| {
            let options = format!("--topology ring:{hosts} --algorithm {algorithm} --engine model");
            document(&format!(
                "allreduce {options} --sizes 8 --loop 20 --loss 5%"
            ))["rows"][0]["offload_us"]
                .as_f64()
                .unwrap()
        });
        // The way is four times as long, and so is the time-out.
        assert!(long < 12.0 * short, "{algorithm}: {short} µs, and {long}");
    }
}

#[test]
fn a_call_that_fits_at_no_size_says_how_many_ranks_it_fits() {
    let said = String::from_utf8(bench("alltoall --topology tree:4096 --sizes 8").stderr).unwrap();
    assert!(
        said.contains("no size fits on 4096 ranks: this one fits on 812"),
        "{said}"
    );
}

#[test]
fn a_plot_has_no_control_character_from_a_files_name() {
    let folder = tempfile::tempdir().unwrap();
    let [topology, plot] = ["a\u{1}b.toml", "plot.svg"].map(|name| folder.path().join(name));
    std::fs::copy("examples/ring.toml", &topology).unwrap();
    assert!(
        bench(&format!(
            "barrier --topology {} --plot {}",
            topology.display(),
            plot.display()
        ))
        .status
        .success()
    );
    assert!(
        std::fs::read_to_string(plot)
            .unwrap()
            .contains("a\u{fffd}b")
    );
}

#[test]
fn ranks_and_conditions_take_lists_and_each_row_has_all_its_settings() {
    let sweep =
        "barrier --topology ring:N -n 2,3 --link-rate 1G,10G --loss 0,1% --jobs 1,2 --engine model";
    let rows = document(sweep)["rows"].take();
    let mut alone =
        document("barrier --topology ring:3 --link-rate 1G --loss 1% --jobs 2 --engine model");
    let same = rows
        .as_array()
        .unwrap()
        .iter()
        .filter(|&row| *row == alone["rows"][0]);
    assert_eq!((rows.as_array().unwrap().len(), same.count()), (16, 1));

    let csv = String::from_utf8(bench(&format!("{sweep} --csv")).stdout).unwrap();
    let columns = Vec::from_iter(csv.lines().next().unwrap().split(','));
    let row = alone["rows"][0].take();
    let missing = row
        .as_object()
        .unwrap()
        .keys()
        .filter(|key| !columns.contains(&key.as_str()));
    assert_eq!(Vec::from_iter(missing), ["breakdown_us"]);
    let text = String::from_utf8(bench(sweep).stdout).unwrap();
    assert!(
        text.contains("\nring:3  tree      link rate 1 Gb/s   loss 1%  jobs 2 "),
        "{text}"
    );
}

#[test]
fn a_stopped_sweep_keeps_its_rows_and_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let [store, topology] = ["rows", "ring.toml"].map(|name| folder.path().join(name));
    std::fs::copy("examples/ring.toml", &topology).unwrap();
    let sweep = |seeds| {
        let (store, topology) = (store.display(), topology.display());
        format!(
            "reduce --topology {topology} --sizes 8 --skew 9us --seed {seeds} --csv --store {store}"
        )
    };
    let stored = || {
        let files = std::fs::read_dir(&store)
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path());
        Vec::from_iter(files.filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "json")
        }))
    };
    let mut command = Command::new(env!("CARGO_BIN_EXE_netfold"));
    let mut running = command
        .arg("bench")
        .args(sweep("1-10000").split(' '))
        .spawn()
        .unwrap();
    while stored().len() < 3 {
        assert!(running.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    running.kill().and_then(|()| running.wait()).unwrap();
    let (kept, seeds) = (stored(), format!("1-{}", stored().len() + 20));
    let whole = bench(sweep(&seeds).split(" --store").next().unwrap()).stdout;
    assert!(!whole.is_empty() && bench(&sweep(&seeds)).stdout == whole);

    // A row that is in the store is not measured again, until the topology's file changes.
    let text = std::fs::read_to_string(&kept[0]).unwrap();
    std::fs::write(
        &kept[0],
        text.replace("\"chosen\":\"", "\"chosen\":\"kept "),
    )
    .unwrap();
    let has_kept_row = || {
        String::from_utf8(bench(&sweep(&seeds)).stdout)
            .unwrap()
            .contains("kept ")
    };
    assert!(has_kept_row());
    std::fs::write(&kept[0], "").unwrap();
    let damaged = bench(&sweep(&seeds));
    assert!(
        damaged.status.code() == Some(2)
            && String::from_utf8_lossy(&damaged.stderr).contains("it is damaged")
    );
    std::fs::write(&topology, include_str!("../examples/star.toml")).unwrap();
    assert!(bench(&sweep(&seeds)).status.success());
}
