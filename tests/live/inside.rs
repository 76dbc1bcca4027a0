//! Captures, timelines and waveforms, against the cards' counters and each other.

use super::newcomer::{shell, succeed};
use super::*;

const RECORD: &str = "--pcap frames.pcapng --timeline timeline.json";

/// Runs tshark, and returns a line for each frame that passes the filter.
fn tshark(folder: &Path, filter: &str, fields: &str) -> Vec<String> {
    let fields = String::from_iter(fields.split(' ').map(|field| format!(" -e {field}")));
    let line = format!(
        "netfold dissector >netfold.lua && HOME=$PWD tshark -n -X lua_script:netfold.lua -r frames.pcapng \
        -Y '{filter}' -T fields -E separator=/s {fields} 2>errors || {{ cat errors; false; }}"
    );
    succeed(folder, &line).lines().map(Into::into).collect()
}

fn events(folder: &Path, phase: &str, process: u64) -> Vec<Value> {
    let whole: Value =
        serde_json::from_slice(&fs::read(folder.join("timeline.json")).unwrap()).unwrap();
    let all = whole["traceEvents"].as_array().unwrap().iter();
    all.filter(|event| event["ph"] == phase && event["pid"] == process)
        .cloned()
        .collect()
}

/// The times in picoseconds at which a one-bit signal rises.
fn rises(vcd: &str, signal: &str) -> Vec<u64> {
    let declared = vcd
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace()));
    let words = { declared }
        .find(|words| words.get(4) == Some(&signal))
        .unwrap();
    let (high, mut time) = (format!("1{}", words[3]), 0);
    let times = vcd.lines().filter_map(|line| {
        time = line
            .strip_prefix('#')
            .map_or(time, |now| now.parse().unwrap());
        (line == high).then_some(time)
    });
    times.collect()
}

#[test]
fn the_three_records_of_a_bench_agree_and_change_nothing() {
    let folder = TempDir::new().unwrap();
    let (folder, bench) = (
        folder.path(),
        "netfold bench allreduce --topology tree:5 --sizes 16 --op max --datatype i32 --json",
    );
    let printed = succeed(
        folder,
        &format!("{bench} {RECORD} --waveform card.vcd --waveform-card C1"),
    );
    assert_eq!(printed, succeed(folder, bench));
    let row = &serde_json::from_str::<Value>(&printed).unwrap()["rows"][0];

    let frames = tshark(
        folder,
        "netfold && !_ws.expert",
        "netfold.op netfold.element netfold.length netfold.round netfold.marked",
    );
    assert_eq!(frames, ["3 0 16 4294967255 0"; 12]);
    // The send call for a host's first frame ends after 2.252 µs. The frame is on the wire 2 µs later, as 126 bytes.
    let first = tshark(
        folder,
        "frame.interface_name matches \"^h0 >\"",
        "frame.time_epoch",
    );
    assert_eq!(first, ["0.000004378"]);
    assert_eq!(events(folder, "X", 2).len(), 12);
    let calls = events(folder, "X", 1)
        .into_iter()
        .map(|call| call["ts"].as_f64().unwrap() + call["dur"].as_f64().unwrap());
    assert!((calls.fold(0.0, f64::max) - row["offload_us"].as_f64().unwrap()).abs() < 0.002);
    assert_eq!(
        [events(folder, "b", 1).len(), events(folder, "e", 1).len()],
        [5, 5]
    );

    let folds = events(folder, "e", 3);
    assert_eq!(row["folds"], folds.len());
    let on_card = folds
        .iter()
        .filter(|fold| fold["name"].as_str().unwrap().starts_with("c1 "));
    let fold = on_card.clone().next_back().unwrap();
    let sender = fold["name"].as_str().unwrap().rsplit(' ').next().unwrap();
    assert!(
        !tshark(
            folder,
            &format!("netfold.sender == {sender} && frame.interface_name matches \"^c1:\""),
            "frame.number"
        )
        .is_empty()
    );
    let complete = rises(
        &fs::read_to_string(folder.join("card.vcd")).unwrap(),
        "complete_o",
    );
    let edges = on_card.map(|fold| (fold["ts"].as_f64().unwrap() * 1e6).round() as u64 - 2500);
    assert_eq!(complete, Vec::from_iter(edges));
}

#[test]
fn the_timeline_calls_cells_as_their_schedule_does() {
    let folder = TempDir::new().unwrap();
    let run = |line: &str| succeed(folder.path(), line);
    run("netfold plan --topology star:2 --json | sed s/cell0/mine/ > mine.json");
    let pi = compile("examples/pi.c", "openmpi");
    for (command, program) in [("bench barrier", ""), ("run", pi.to_str().unwrap())] {
        run(&format!(
            "netfold {command} --topology star:2 --schedule mine.json {RECORD} {program}"
        ));
        let name = events(folder.path(), "e", 3)[0]["name"].to_string();
        assert!(name.starts_with("\"c0 mine, sender "), "{name}");
    }
}

#[test]
fn rows_follow_each_other_in_order_of_time() {
    let folder = TempDir::new().unwrap();
    let printed = succeed(
        folder.path(),
        &format!(
            "netfold bench MPI_Bcast --topology openflow:3 --sizes '4 KiB,8' --reorder 20% --json {RECORD}"
        ),
    );
    let times = tshark(folder.path(), "netfold", "frame.time_epoch");
    assert!(
        times.is_sorted() && times.last().unwrap().starts_with("0.0001"),
        "{times:?}"
    );
    let rows = serde_json::from_str::<Value>(&printed).unwrap()["rows"].take();
    let folds = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["folds"].as_u64().unwrap());
    assert_eq!(
        folds.sum::<u64>(),
        events(folder.path(), "e", 3).len() as u64
    );
}

#[test]
fn the_dissector_finds_the_damage_that_the_card_counts() {
    let options = format!("--topology star:4 --corrupt 5% {RECORD}");
    let run = Run::new(
        &options,
        compile("examples/allreduce_loop.c", "openmpi"),
        &[],
    )
    .succeed();
    let (folder, inward) = (run.folder.path(), "frame.interface_name contains \"> c0\"");
    let count = |filter: &str| {
        tshark(folder, &format!("{inward} && {filter}"), "frame.number").len() as u64
    };
    assert_eq!([count("frame")], *run.counters("/received"));
    // The dissector and the card may judge a frame differently if its IP header is damaged too.
    let (damaged, counted) = (count("netfold.bad_crc"), run.counters("/drops/crc")[0]);
    assert!(
        counted > 50 && damaged.abs_diff(counted) < counted / 8,
        "{damaged} {counted}"
    );
    assert_eq!(
        [events(folder, "e", 3).len() as u64],
        *run.counters("/folds")
    );
}

#[test]
fn the_dissector_reads_frames_of_both_versions() {
    let folder = TempDir::new().unwrap();
    // A Barrier's round 7 from sender 5, in version 1 and in version 2 of the frame format.
    let datagrams = [
        "01 00 00 00 00 00 01 00 00 00 00 00 00 00 07 00 00 00 05 00 00 00 20 0b 57 c0",
        "02 00 00 00 00 00 01 00 00 00 00 00 00 00 07 00 00 00 05 00 00 00 fc 38 69 24 00 00",
    ];
    let dump = datagrams.map(|bytes| format!("0000 {bytes}\n")).concat();
    fs::write(folder.path().join("dump"), dump).unwrap();
    succeed(
        folder.path(),
        "text2pcap -q -u 20038,20038 dump frames.pcapng",
    );
    let fields = "netfold.version netfold.round netfold.sender";
    assert_eq!(
        tshark(
            folder.path(),
            "!netfold.bad_crc && !netfold.malformed",
            fields
        ),
        ["1 7 5", "2 7 5"]
    );
}

#[test]
fn a_run_that_is_stopped_leaves_whole_records() {
    let run = case(
        "cases hang",
        "openmpi",
        &format!("--timeout 6s {RECORD} --waveform card.vcd"),
    )
    .finish()
    .with_status(124);
    let (folder, folds) = (run.folder.path(), run.counters("/folds")[0] as usize);
    assert_eq!(
        rises(
            &fs::read_to_string(folder.join("card.vcd")).unwrap(),
            "complete_o"
        )
        .len(),
        folds
    );
    assert_eq!(events(folder, "e", 3).len(), folds);
    assert!(tshark(folder, "netfold", "frame.number").len() >= 8 * folds);
}

#[test]
fn a_record_that_cannot_be_made_is_named_and_spares_the_old_file() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("old"), "kept").unwrap();
    for (options, status, words) in [
        ("--sizes 8,16 --waveform old", 2, "one row"),
        (
            "--sizes 8 --waveform old --waveform-card c9",
            2,
            "no card \"c9\"",
        ),
        ("--sizes 8 --waveform a.fst", 2, "ends in .vcd"),
        ("--sizes 8 --pcap old --timeline ./old", 2, "two results"),
        (
            "--sizes 8 --pcap old --timeline absent/file",
            2,
            "cannot write it",
        ),
        ("--sizes 8 --pcap /dev/full", 125, "cannot write /dev/full"),
    ] {
        let (ended, said) = shell(folder.path(), &format!("netfold bench bcast {options}"));
        assert!(
            ended == Some(status) && said.contains(words),
            "{options}: {ended:?} {said}"
        );
        assert_eq!(succeed(folder.path(), "cat *"), "kept");
    }
}
