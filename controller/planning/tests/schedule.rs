//! The checker, and planning around other groups.

use std::collections::HashSet;

use netfold_planning::algorithm::{Doubling, Tree};
use netfold_planning::{Allocator, PlanRequest, Planner, Schedule, Topology};
use netfold_wire::control::{FoldScope, WindowWidth};
use serde_json::{Value, json};

/// A doubling on a square. Cells 0 to 3 take the members in, 4 to 7 are the first step, and 8 to 11
/// the second.
fn doubling() -> (Topology, Value) {
    let topology = Topology::load("hypercube:2").unwrap();
    let planner = Planner {
        algorithm: Some(&Doubling),
        ..Planner::default()
    };
    let text = planner
        .plan_alone(&topology, 4, FoldScope::All)
        .unwrap()
        .schedule
        .to_json(&topology);
    (topology, serde_json::from_str(&text).unwrap())
}

fn senders(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"sender": name})).collect()
}

#[track_caller]
fn assert_refused(topology: &Topology, schedule: &Value, words: &str) {
    let error = Schedule::from_json(&schedule.to_string(), topology)
        .unwrap_err()
        .to_string();
    assert!(error.contains(words), "{error}");
}

#[test]
fn a_wrong_cell_is_refused_by_name() {
    for (pointer, value, words) in [
        ("/version", json!(3), "reads version 1 to 2"),
        (
            "/cells/4/card",
            json!("c9"),
            "cell `cell4`: there is no card or host",
        ),
        ("/cells/4/name", json!("cell5"), "`cell5` is named twice"),
        (
            "/members/1/host",
            json!("h0"),
            "member `member1`: its host has a member already",
        ),
        (
            "/members/1/result",
            json!("member0"),
            "its result must be a cell",
        ),
        ("/cells/4/inputs", json!([]), "cell `cell4` has 0 inputs"),
        (
            "/cells/4/inputs",
            senders(&["cell0"; 5]),
            "cell `cell4` has 5 inputs",
        ),
        (
            "/cells/4/inputs",
            senders(&["cell0", "member1"]),
            "member `member1` feeds 2 cells",
        ),
        (
            "/cells/4/inputs",
            senders(&["cell0", "cell8"]),
            "waits for itself",
        ),
        (
            "/cells/8/inputs",
            senders(&["cell4", "cell6", "cell0"]),
            "cell `cell8` folds member `member0` twice",
        ),
        (
            "/cells/4/inputs",
            senders(&["cell0"]),
            "cell `cell8` is the result of `member0`, but lacks the input of `member1`",
        ),
        (
            "/cells/9/inputs",
            senders(&["cell5", "cell2", "cell3"]),
            "cell `cell9` is the result of `member1`, but folds in another order",
        ),
        (
            "/cells/8/inputs/1",
            json!({"sender": "cell6", "or": ["cell2"]}),
            "takes `cell6` or `cell2`, which may differ",
        ),
        (
            "/cells/8/inputs/1/answer",
            json!("cell6"),
            "has `cell6` answer, which is not a cell of its card",
        ),
        (
            "/cells/8/inputs/1/answer",
            Value::Null,
            "if `cell4` is lost on its way to c2, nothing that `member2` can resend",
        ),
        (
            "/members/1/result",
            json!("cell8"),
            "cell `cell9` feeds no cell",
        ),
    ] {
        let (topology, mut schedule) = doubling();
        schedule["forwards"] = Value::Null;
        Schedule::from_json(&schedule.to_string(), &topology).unwrap();
        *schedule.pointer_mut(pointer).unwrap() = value;
        assert_refused(&topology, &schedule, words);
    }
}

#[test]
fn a_wrong_forward_is_refused_by_name() {
    for (card, sender, ports, words) in [
        (
            "c1",
            "cell0",
            [0],
            "the forward of `cell0` on c1 makes a loop: c0 has that frame already",
        ),
        ("c1", "cell0", [3], "names port 3, which has no cable"),
        (
            "c3",
            "cell0",
            [0],
            "the forward of `cell0` on c3 is never reached",
        ),
        ("c0", "cell0", [1], "is given twice"),
        (
            "c1",
            "cell0",
            [4],
            "is forwarded to host h1, whose result it is not",
        ),
        (
            "c0",
            "member0",
            [4],
            "takes member `member0` straight to a host",
        ),
    ] {
        let (topology, mut schedule) = doubling();
        let forward = json!({"card": card, "sender": sender, "ports": ports});
        schedule["forwards"].as_array_mut().unwrap().push(forward);
        assert_refused(&topology, &schedule, words);
    }
    for (index, words) in [
        (0, "cell `cell5` never gets `cell0`"),
        (8, "no forward takes cell `cell8` to host h0"),
    ] {
        let (topology, mut schedule) = doubling();
        schedule["forwards"].as_array_mut().unwrap().remove(index);
        assert_refused(&topology, &schedule, words);
    }
}

#[test]
fn more_cells_than_a_card_holds_are_refused() {
    let cell = |n: usize| json!({"name": format!("x{}", n + 1), "card": "h0", "inputs": senders(&[&format!("x{n}")])});
    let schedule = |cells: usize| {
        let members = [json!({"name": "x0", "host": "h0", "result": format!("x{cells}")})];
        json!({"version": 1, "members": members, "cells": Value::from_iter((0..cells).map(cell))})
    };
    let topology = Topology::load("star:1").unwrap();
    Schedule::from_json(&format!("\u{feff}{}", schedule(64)), &topology).unwrap();
    assert_refused(
        &topology,
        &schedule(65),
        "card c0 has too few slots for all that is on it, up to cell `x65`",
    );
}

#[test]
fn a_schedule_serves_its_hosts_in_any_order() {
    let (topology, json) = doubling();
    let schedule = Schedule::from_json(&json.to_string(), &topology).unwrap();
    let shuffled = schedule.for_hosts(&[2, 0, 3, 1]).unwrap();
    assert_eq!(shuffled.members[0], schedule.members[2]);
    shuffled.check(&topology, FoldScope::All).unwrap();
    assert!(
        [&[0, 1, 2][..], &[0, 1, 2, 2], &[0, 1, 2, 3, 3]]
            .iter()
            .all(|hosts| schedule.for_hosts(hosts).is_none())
    );
}

/// Places trees on all hosts, one after another, for as long as they fit.
fn trees(name: &str, avoid_full: bool) -> (Topology, Vec<Schedule>) {
    let topology = Topology::load(name).unwrap();
    let (mut allocator, hosts) = (
        Allocator::new(&topology),
        Vec::from_iter(0..topology.hosts().len()),
    );
    let planner = Planner {
        algorithm: Some(&Tree),
        ..Planner::default()
    };
    let place = || {
        let request = PlanRequest {
            topology: &topology,
            room: &allocator,
            hosts: &hosts,
            fold: FoldScope::All,
        };
        let plan = if avoid_full {
            planner.plan_around_full_cards(request)
        } else {
            planner.plan(request).ok()
        };
        let schedule = plan.unwrap().schedule;
        schedule.check(&topology, FoldScope::All).unwrap();
        allocator
            .allocate(&schedule, 0, WindowWidth::Narrow)
            .ok()
            .map(|_| schedule)
    };
    let schedules = Vec::from_iter(std::iter::from_fn(place));
    (topology, schedules)
}

#[test]
fn groups_spread_over_cards_and_links() {
    for name in ["torus:4x4", "openflow:16", "fattree:4"] {
        let (topology, schedules) = trees(name, false);
        let mut cells = [0; 16];
        (schedules[..8].iter().flat_map(|schedule| &schedule.cells))
            .for_each(|cell| cells[cell.card] += 1);
        let mean = cells.iter().sum::<usize>() / 16;
        assert!(
            cells.iter().all(|&count| count > 0 && count <= 2 * mean),
            "{name}: {cells:?}"
        );
        let forwards = schedules[..8]
            .iter()
            .flat_map(|schedule| &schedule.forwards);
        let used = HashSet::<_>::from_iter(
            forwards.flat_map(|f| f.ports.iter().map(|&port| (f.node, port))),
        );
        let ports: usize = (0..topology.nodes())
            .map(|node| topology.cables(node).len())
            .sum();
        assert!(
            10 * used.len() >= 9 * ports,
            "{name}: {} of {ports}",
            used.len()
        );
        assert!(schedules.len() > 64, "{name}");
    }
}

#[test]
fn a_tree_keeps_off_cards_that_are_full() {
    let [plain, avoid_full] = [false, true].map(|avoid_full| trees("ring:6", avoid_full).1.len());
    assert!(avoid_full > plain, "{avoid_full} {plain}");
}
