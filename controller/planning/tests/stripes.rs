//! Schedules whose rounds take several trees in turn.

use netfold_planning::algorithm::Striped;
use netfold_planning::{Planner, Schedule, Topology};
use netfold_wire::control::FoldScope;
use serde_json::{Value, json};

fn topology() -> Topology {
    Topology::load("openflow:3").unwrap()
}

/// Stripe 0 folds on the first card, and stripe 1 on the second.
fn two_stripes() -> Value {
    let all = json!([{"sender": "a"}, {"sender": "b"}, {"sender": "c"}]);
    let member = |name, host| json!({"name": name, "host": host, "result": format!("to {name}")});
    let merge = |name, host| json!({"name": format!("to {name}"), "card": host, "inputs": [{"sender": "x", "or": ["y"]}]});
    json!({
        "version": 2, "stripes": 2,
        "members": [member("a", "h0"), member("b", "h1"), member("c", "h2")],
        "cells": [
            {"name": "x", "card": "h0", "stripe": 0, "inputs": all},
            {"name": "y", "card": "h1", "stripe": 1, "inputs": all},
            merge("a", "h0"), merge("b", "h1"), merge("c", "h2"),
        ],
    })
}

fn load(file: &Value) -> Result<Schedule, String> {
    Schedule::from_json(&format!("{file:#}"), &topology()).map_err(|error| error.to_string())
}

#[test]
fn a_file_with_stripes_is_printed_back_and_serves_its_hosts_in_any_order() {
    let (schedule, topology) = (load(&two_stripes()).unwrap(), topology());
    assert_eq!((schedule.stripes(), schedule.size()), (2, 3));
    assert_eq!(
        load(&schedule.to_json(&topology).parse().unwrap()),
        Ok(schedule.clone())
    );
    let shuffled = schedule.for_hosts(&[2, 0, 1]).unwrap();
    shuffled.check(&topology, FoldScope::All).unwrap();
    for (stripe, card) in shuffled.split().iter().zip(0..) {
        assert_eq!(
            Vec::from_iter(stripe.members.iter().map(|member| member.host)),
            [2, 0, 1]
        );
        assert_eq!((stripe.cells.len(), stripe.cells[0].card), (4, card));
    }
}

#[test]
fn a_mistake_in_a_stripe_is_named_with_its_line() {
    let senders =
        |names: &[&str]| Value::from_iter(names.iter().map(|name| json!({"sender": name})));
    for (pointer, value, words) in [
        ("/version", json!(1), "stripes need \"version\": 2"),
        ("/stripes", json!(0), "give 1 to 64 `stripes`"),
        (
            "/stripes",
            Value::Null,
            "cell `y`: there is no stripe 1: give the schedule 2",
        ),
        (
            "/cells/1/stripe",
            json!(2),
            "line 19: cell `y`: there is no stripe 2: give 0 to 1",
        ),
        (
            "/cells/1/stripe",
            Value::Null,
            "`a` is a member, so give a `stripe` from 0 to 1",
        ),
        (
            "/cells/1/inputs",
            senders(&["a", "c", "b"]),
            "line 19: in stripe 1, cell `y` folds in another order than stripe 0",
        ),
        ("/stripes", json!(3), "stripe 2 has no cell"),
        (
            "/cells/1/inputs",
            senders(&["a", "b", "c", "x"]),
            "cell `y` mixes stripes 0 and 1",
        ),
        (
            "/cells/1/inputs/2",
            json!({"sender": "c", "fold": false}),
            "in stripe 1, cell `to a` is the result of `a`, but lacks the input of `c`",
        ),
        (
            "/cells/3/inputs",
            senders(&["x"]),
            "cell `to b` is a result, so give it one input, with a cell of each of the 2 stripes",
        ),
        (
            "/cells/3/inputs",
            senders(&["x", "y"]),
            "cell `to b` is a result",
        ),
        (
            "/cells/1/inputs/0",
            json!({"sender": "a", "answer": "to b"}),
            "has `to b` answer, which is not of its stripe",
        ),
    ] {
        let mut file = two_stripes();
        *file.pointer_mut(pointer).unwrap() = value;
        let error = load(&file).unwrap_err();
        assert!(error.contains(words), "{pointer}: {error}");
    }
}

#[test]
fn the_built_in_stripes_load_every_link_of_a_switch_alike() {
    let planner = Planner {
        algorithm: Some(&Striped),
        ..Planner::default()
    };
    for hosts in [2, 5, 8, 12] {
        let topology = Topology::load(&format!("openflow:{hosts}")).unwrap();
        let schedule = planner
            .plan_alone(&topology, hosts, FoldScope::All)
            .unwrap()
            .schedule;
        let mut frames = vec![0; hosts];
        for port in schedule.ports().filter(|port| !topology.is_card(port.node)) {
            frames[usize::from(port.number) - 1] += 1;
        }
        // In one turn of the stripes, a card takes the others' inputs once, and the others' results.
        assert_eq!(
            (schedule.stripes(), frames),
            (hosts, vec![2 * (hosts - 1); hosts])
        );
    }
}

#[test]
fn two_members_on_one_host_are_no_stripes() {
    let (topology, hosts) = (topology(), [0, 1, 0, 1]);
    for (algorithm, stripes) in netfold_planning::algorithm::ALL
        .iter()
        .zip([1, 1, 1, 1, 1, 2])
    {
        let planner = Planner {
            algorithm: Some(*algorithm),
            ..Planner::default()
        };
        let room = &netfold_planning::Allocator::new(&topology);
        let request = netfold_planning::PlanRequest {
            topology: &topology,
            room,
            hosts: &hosts,
            fold: FoldScope::All,
        };
        let schedule = planner.plan(request).unwrap().schedule;
        assert_eq!((schedule.stripes(), schedule.size()), (stripes, 4));
    }
}
