//! Topologies and schedules as people really save them.

use std::fs;

use netfold_planning::{Planner, Schedule, Topology};
use netfold_wire::control::FoldScope;
use tempfile::NamedTempFile;

const STAR: &str = "version = 1
host = [{ name = 'left', send_gap = '50us' },
        { name = 'right' }]
card = [{ name = 'sume' }]
link = [{ ends = ['left', 'sume:dma'] }, { ends = ['right', 'sume:1'] }]
";
const PAIR: &str = r#"{"version": 1,
"members": [{"name": "a", "host": "left", "result": "sum"},
            {"name": "b", "host": "right", "result": "sum"}],
"cells": [{"name": "sum", "card": "sume", "inputs": [{"sender": "a"}, {"sender": "b"}]}],
"forwards": [{"card": "sume", "sender": "sum", "ports": [1, 4]}]}
"#;

fn load(topology: &str, schedule: &str) -> Result<(Topology, Schedule), String> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, topology).unwrap();
    let topology =
        Topology::load(file.path().to_str().unwrap()).map_err(|error| error.to_string())?;
    fs::write(&file, schedule).unwrap();
    let schedule = Schedule::load(file.path(), &topology).map_err(|error| error.to_string())?;
    Ok((topology, schedule))
}

fn canonical(topology: &str, schedule: &str) -> String {
    let (topology, schedule) = load(topology, schedule).unwrap();
    format!("{}{}", topology.description(), schedule.to_json(&topology))
}

#[test]
fn windows_files_and_other_spellings_read_the_same() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let clean = canonical(STAR, PAIR);
    assert_eq!(canonical(&windows(STAR), &windows(PAIR)), clean);
    assert_eq!(
        canonical(
            &STAR.replace("50us", "50 μs"),
            &PAIR.replace("4]", "\"DMA\"]")
        ),
        clean
    );
}

#[test]
fn names_may_be_in_any_script() {
    let longest = "計".repeat(64);
    for name in ["узел", "क्षेत्र", "เครื่อง", "e\u{301}cole", "عقدة", &longest]
    {
        let renamed = canonical(&STAR.replace("left", name), &PAIR.replace("left", name));
        assert_eq!(renamed.replace(name, "left"), canonical(STAR, PAIR));
    }
}

#[test]
fn a_mistake_gets_its_line_and_its_fix() {
    let apart = STAR
        .replace("'sume:1'", "'far:1'")
        .replace("'sume' }", "'sume' }, { name = 'far' }");
    let deep = "[".repeat(100_000);
    for (topology, schedule, line, advice) in [
        ("", PAIR, 1, "put `version = 1`"),
        (
            &STAR.replace("send_gap", "gap"),
            PAIR,
            2,
            "expected one of `name`",
        ),
        (
            &STAR.replace("sume:1", "sume:dma"),
            PAIR,
            5,
            "keep one link",
        ),
        (
            &apart,
            PAIR,
            4,
            "which host `right` is on, to `sume`: add a link",
        ),
        (&format!("version = 1\nhost = {deep}"), PAIR, 2, "recurs"),
        (STAR, " \n", 1, "netfold plan --json"),
        (
            STAR,
            &PAIR.replace("\"inputs", "\"input"),
            4,
            "expected one of `name`",
        ),
        (
            STAR,
            &PAIR.replace("right", "rihgt"),
            3,
            "no host in this --topology named \"rihgt\"",
        ),
        (
            STAR,
            &PAIR.replace("\"name\": \"b\"", "\"name\": \"a\""),
            3,
            "rename one",
        ),
        (STAR, &PAIR.replace("right", "Right"), 3, "write `right`"),
        (STAR, &PAIR.replace("4]", "2]"), 5, "the forward of"),
        (
            STAR,
            &PAIR.replace("\"sender\": \"b\"", "\"sender\": \"a\""),
            2,
            "must feed exactly one",
        ),
        (STAR, &PAIR.replace("4]", "\"nf0\"]"), 5, "give its number"),
        (STAR, &PAIR.replace("4]", &deep), 5, ""),
    ] {
        let error = load(topology, schedule).err().unwrap();
        assert!(
            error.contains(&format!("line {line}")) && error.contains(advice),
            "{error:.300}"
        );
    }
}

#[test]
fn what_the_planner_prints_loads_again() {
    let (topology, _) = load(STAR, PAIR).unwrap();
    let printed = Planner::default()
        .plan_alone(&topology, 2, FoldScope::All)
        .unwrap()
        .schedule
        .to_json(&topology);
    assert!(canonical(STAR, &printed).ends_with(&printed));
}
